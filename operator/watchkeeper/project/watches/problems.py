"""Collects what is wrong with one file, so that all of it is reported together."""

from collections.abc import Iterable, Sequence
from typing import NoReturn

from watchkeeper.support.errors import UserError

_MOST_SHOWN = 50
_LONGEST_QUOTE = 80


class Problems:
    def __init__(self, file_name: str) -> None:
        self._file_name = file_name
        # These are ordered sets, so that a mistake in an anchor that is used twice is reported once.
        self._errors: dict[tuple[int, str], None] = {}
        self._warnings: dict[tuple[int, str], None] = {}

    def location(self, line: int) -> str:
        return f"{self._file_name}:{line}"

    def error(self, line: int, message: str) -> None:
        self._errors[line, message] = None

    def warn(self, line: int, message: str) -> None:
        self._warnings[line, message] = None

    @property
    def crowded(self) -> bool:
        """Whether further warnings are unlikely to be shown, and so not worth a search for hints."""
        return len(self._warnings) > _MOST_SHOWN

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(self._lines(self._warnings))

    def stop(self, line: int, message: str) -> NoReturn:
        """Report an error past which the file can't be read."""
        self.error(line, message)
        raise self.report()

    def raise_errors(self) -> None:
        if self._errors:
            raise self.report()

    def raise_any(self) -> None:
        """For files of tests, in which a key that is ignored would let a check pass."""
        if self._errors or self._warnings:
            raise self.report()

    def report(self) -> UserError:
        # A warning often explains an error: a misspelt `playbok` is why the entry has nothing to run.
        lines = self._lines(self._errors) + self._lines(self._warnings, "warning: ")
        return UserError("\n".join(lines))

    def _lines(self, found: Iterable[tuple[int, str]], prefix: str = "") -> list[str]:
        ordered = sorted(found, key=lambda problem: problem[0])
        lines = [f"{self.location(line)}: {prefix}{message}" for line, message in ordered[:_MOST_SHOWN]]
        if len(ordered) > _MOST_SHOWN:
            lines.append(f"{self._file_name}: and {len(ordered) - _MOST_SHOWN} more")
        return lines


def quote(text: str) -> str:
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")


def either(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} or {words[-1]}"
