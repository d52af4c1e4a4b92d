"""What a migration did and found, and how that is printed."""

import difflib
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

# Each place under these two calls for a step of its own, so their lists are never cut short.
BY_HAND, KINDS = "To do by hand", "Kinds"

_WIDTH = 110
_MOST_PLACES = 5


@dataclass(frozen=True)
class Edit:
    path: str
    line: int
    reason: str
    diff: Sequence[str]  # Each line starts with `-` or `+`.


@dataclass(frozen=True)
class Note:
    topic: str
    path: str  # It is empty for a note about a file that the project lacks.
    line: int
    advice: str
    quote: str = ""


@dataclass
class Report:
    edits: list[Edit] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


def changes(before: str, after: str) -> tuple[int, int, list[str]]:
    """Return the line of the first change in each text, and the lines that went and came."""
    old, new = before.splitlines(), after.splitlines()
    blocks = [each for each in _blocks(old, new) if each[0] != "equal"]
    diff = [
        line
        for _, start, end, new_start, new_end in blocks
        for line in (
            *(f"- {each}" for each in old[start:end]),
            *(f"+ {each}" for each in new[new_start:new_end]),
        )
    ]
    return (blocks[0][1] + 1, blocks[0][3] + 1, diff) if blocks else (1, 1, [])


def moved(line: int, before: str, after: str) -> int:
    """Return where a line of one text is in another version of it."""
    if before != after:
        for _, start, end, new_start, new_end in _blocks(before.splitlines(), after.splitlines()):
            if start < line <= end:
                return max(1, min(new_start + line - start, max(new_end, new_start + 1)))
    return max(1, min(line, len(after.splitlines())))


def _blocks(old: list[str], new: list[str]) -> Sequence[tuple[str, int, int, int, int]]:
    return difflib.SequenceMatcher(None, old, new).get_opcodes()


def lines(report: Report, *, is_check: bool, every_place: bool) -> Iterator[str]:
    if report.edits:
        yield "Edits to make" if is_check else "Edits made"
    for edit in report.edits:
        yield _wrapped(f"{edit.path}:{edit.line}: {edit.reason}")
        yield from (f"      {line}".rstrip() for line in edit.diff if line[2:].strip())
    topics: dict[str, dict[str, list[Note]]] = {BY_HAND: {}}
    for note in dict.fromkeys(report.notes):
        topics.setdefault(note.topic, {}).setdefault(note.advice, []).append(note)
    is_first = not report.edits
    for topic, groups in topics.items():
        if groups:
            yield topic if is_first else f"\n{topic}"
            is_first = False
        for advice, notes in groups.items():
            yield _wrapped(advice)
            yield from _places(notes, every_place, None if topic in (BY_HAND, KINDS) else _MOST_PLACES)
    yield ("" if is_first else "\n") + _summary(len(report.edits), len(topics[BY_HAND]), is_check)


def _places(notes: Sequence[Note], every_place: bool, most: int | None) -> Iterator[str]:
    """Unless all are wanted, places with the same words share a line, and a long list is cut short."""
    alike: dict[Note | str, list[Note]] = {}
    for note in notes:
        if note.path:
            alike.setdefault(note.quote if note.quote and not every_place else note, []).append(note)
    groups = list(alike.values())
    shown = groups if every_place or not most or len(groups) <= most + 1 else groups[:most]
    for first, *rest in shown:
        more = f" (and {_counted(len(rest), 'more place')})" if rest else ""
        yield f"      {first.path}:{first.line}: {first.quote}".removesuffix(": ") + more
    if left := sum(map(len, groups[len(shown) :])):
        yield f"      and {left} more, which --all lists"


def _summary(edits: int, by_hand: int, is_check: bool) -> str:
    rest = f" {_counted(by_hand, 'thing')} to do by hand." if by_hand else ""
    if not edits:
        return f"Nothing to edit.{rest}"
    if is_check:
        return f"{_counted(edits, 'edit')} to make; run `operator migrate`.{rest}"
    return f"{_counted(edits, 'edit')} made.{rest} Next: `operator test`."


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _wrapped(text: str) -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent="  ",
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )
