"""Finds any of a growing set of strings, in time that is linear in the text and in the strings."""

from collections.abc import Iterable, Iterator

from ahocorasick_rs import BytesAhoCorasick, Implementation

Span = tuple[int, int]

# An automaton takes about 50 bytes for each of its own, so it holds only the middle of each string.
SHORTEST = 8
# A longer string is found piece by piece, which bounds the work of checking one hit.
_LONGEST = 256
_WINDOW = 1 << 16  # Bounds the list of hits.


class TextIndex:
    def __init__(self) -> None:
        self._pieces: set[bytes] = set()
        self._lengths: dict[bytes, tuple[int, ...]] = {}  # Of the pieces with each middle, longest first.
        self._automata: list[tuple[list[bytes], BytesAhoCorasick]] = []

    def add(self, strings: Iterable[bytes]) -> None:
        """Strings under SHORTEST bytes are left out."""
        middles = []
        for piece in _pieces(strings):
            if piece in self._pieces:
                continue
            self._pieces.add(piece)
            start = (len(piece) - SHORTEST) // 2
            middle = piece[start : start + SHORTEST]
            if (lengths := self._lengths.get(middle)) is None:
                middles.append(middle)
                self._lengths[middle] = (len(piece),)
            elif len(piece) not in lengths:
                self._lengths[middle] = tuple(sorted((*lengths, len(piece)), reverse=True))
        if middles:
            # An automaton cannot grow. Merging those of like size keeps both them and rebuilds few.
            while self._automata and len(self._automata[-1][0]) <= 2 * len(middles):
                middles += self._automata.pop()[0]
            automaton = BytesAhoCorasick(middles, implementation=Implementation.ContiguousNFA)
            self._automata.append((middles, automaton))

    def find(self, text: bytes) -> Iterator[Span]:
        """Yield where the strings are, overlaps included, in no order."""
        for offset in range(0, len(text), _WINDOW):
            window = text[offset : offset + _WINDOW + SHORTEST - 1]
            for middles, automaton in self._automata:
                for number, at, _ in automaton.find_matches_as_indexes(window, overlapping=True):
                    for length in self._lengths[middles[number]]:
                        start = offset + at - (length - SHORTEST) // 2
                        piece = text[start : start + length] if start >= 0 else b""
                        if len(piece) == length and piece in self._pieces:
                            yield start, start + length
                            break  # The shorter ones lie inside it.


def _pieces(strings: Iterable[bytes]) -> Iterator[bytes]:
    for string in strings:
        if len(string) > _LONGEST:
            for start in range(0, len(string) - _LONGEST, _LONGEST):
                yield string[start : start + _LONGEST]
        if len(string) >= SHORTEST:
            yield string[-_LONGEST:]
