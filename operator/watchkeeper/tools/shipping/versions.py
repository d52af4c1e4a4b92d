"""The semantic versions of charts and bundles."""

import re

from watchkeeper.support.errors import UserError

_SEMVER = re.compile(r"(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(-[a-z0-9]+([.-][a-z0-9]+)*)?", re.ASCII)


def is_version(text: str) -> bool:
    return bool(_SEMVER.fullmatch(text.removeprefix("v")))


def checked_version(text: str) -> str:
    """Return the version with no `v` before it."""
    if not is_version(text):
        raise UserError(f"{text!r} is not a semantic version; give one such as 0.1.0 or 1.0.0-rc.1")
    return text.removeprefix("v")


def precedence(version: str) -> tuple[object, ...]:
    """Return a key that sorts as SemVer does, so that 1.0.0-rc.2 is after rc.1 and before 1.0.0."""
    numbers, _, label = version.removeprefix("v").partition("+")[0].partition("-")
    return _parts(numbers), not label, _parts(label)


def _parts(text: str) -> list[tuple[bool, int, str]]:
    return [(False, int(part), "") if part.isdecimal() else (True, 0, part) for part in text.split(".")]
