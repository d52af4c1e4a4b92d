"""Tells whether two resources' data is the same apart from who they are. No I/O.

One resource can't show whether the `web` in its data is its name or just a word. So each word keeps all its
readings, and only a comparison with another resource rules some out.
"""

import functools
import hashlib
import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

NAME, NAMESPACE, UID = "<name>", "<namespace>", "<uid>"

_WORD = re.compile(r"[A-Za-z0-9.-]+")  # A name lies within one word, and has no effect on what parts them.
_PARTS = re.compile(r"([.-])")
_MOST_READINGS = 64  # They double with each mention, as of `a` in `a.a.a.a`.


class Identity(NamedTuple):
    name: str
    namespace: str
    uid: str


class Pattern:
    """JSON-like data, which narrows to what it has in common with each pattern that it absorbs."""

    def __init__(self, data: Any, identity: Identity) -> None:
        self._data = data
        self._words: list[frozenset[str]] = []
        known = [(text, mark) for text, mark in zip(identity, (NAME, NAMESPACE, UID), strict=True) if text]

        def blank(found: re.Match[str]) -> str:
            word = found[0]
            mentioned = [each for each in known if each[0] in word]
            self._words.append(_readings(word, mentioned) if mentioned else _as_written(word))
            return "w"

        self.shape = hashlib.sha256(json.dumps(_with_words(data, blank, _as_pairs)).encode()).digest()

    def conflict(self, other: "Pattern", first: int = 0) -> int | None:
        """Return the place of a word that tells it from a pattern of its shape, trying `first` first."""
        ours, theirs = self._words, other._words
        if first < len(ours) and ours[first].isdisjoint(theirs[first]):
            return first
        return next((place for place, word in enumerate(ours) if word.isdisjoint(theirs[place])), None)

    def fits(self, other: "Pattern") -> bool:
        return self.shape == other.shape and self.conflict(other) is None

    def absorb(self, other: "Pattern") -> None:
        """`other` must fit."""
        for place, word in enumerate(self._words):
            if len(word) > 1:
                self._words[place] = word & other._words[place]

    def common(self) -> Any:
        """Return the data, with a mark such as `<name>` only where the resources differ."""
        words, previous = iter(self._words), ""

        def chosen(found: re.Match[str]) -> str:
            nonlocal previous
            readings, is_namespace, previous = next(words), previous == "namespace", found[0]
            if found[0] in readings:
                return found[0]
            if is_namespace and NAMESPACE in readings:  # Tenants are often named like their namespaces.
                return NAMESPACE
            return min(readings, key=lambda each: (each.count("<"), NAMESPACE in each, each))

        return _with_words(self._data, chosen, dict)


def _with_words(data: Any, replacement: Callable[[re.Match[str]], str], as_map: Callable[[Any], Any]) -> Any:
    """Replace each word of each text and key."""

    def walk(value: Any) -> Any:
        if isinstance(value, str):
            return _WORD.sub(replacement, value)
        if isinstance(value, dict):
            return as_map([(walk(key), walk(item)) for key, item in value.items()])
        return [walk(item) for item in value] if isinstance(value, list | tuple) else value

    return walk(data)


def _as_pairs(pairs: Any) -> Any:
    """Keys with their words blanked would overwrite each other in a map."""
    return {"pairs": pairs}


@functools.lru_cache(maxsize=4096)
def _as_written(word: str) -> frozenset[str]:
    return frozenset((word,))


def _readings(word: str, mentioned: list[tuple[str, str]]) -> frozenset[str]:
    """A mention begins and ends at a dot, a dash or an end of the word, so `web` is not in `webhook`."""
    parts = _PARTS.split(word)
    marks = [(_PARTS.split(text), mark) for text, mark in mentioned]
    tails = {len(parts): [""]}
    for start in reversed(range(len(parts))):
        found = [parts[start] + tail for tail in tails[start + 1]]
        for wanted, mark in marks:
            if parts[start : start + len(wanted)] == wanted:
                found += [mark + tail for tail in tails[start + len(wanted)]]
        # The first reading is the word as written, and the last has the most marks.
        tails[start] = found if len(found) <= _MOST_READINGS else [*found[: _MOST_READINGS - 1], found[-1]]
    return frozenset(tails[0])
