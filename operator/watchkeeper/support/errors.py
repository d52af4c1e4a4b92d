"""The error that is shown to a person without a traceback, and what its messages have in common."""

import difflib
from collections.abc import Iterable, Sequence

_LONGEST_WORD = 80  # The search for a near word takes quadratic time.


class UserError(Exception):
    """Something that the user can mend. The message names the cause and the fix."""


def correction(word: str, known: Iterable[str]) -> str | None:
    """Return the fix for a misspelt word, if one of the known words is near it."""
    spellings = {candidate.lower(): candidate for candidate in known}
    close = difflib.get_close_matches(word[:_LONGEST_WORD].lower(), spellings, n=1)
    return f"did you mean {spellings[close[0]]!r}?" if close else None


def abridged(lines: Sequence[str], most: int) -> list[str]:
    return [*lines[:most], f"and {len(lines) - most} more"] if len(lines) > most else list(lines)
