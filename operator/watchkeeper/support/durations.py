"""Go's duration syntax, which upstream's flags, keys and annotations use."""

import functools
import re

_UNITS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_TERM = re.compile(rf"([0-9]+\.?[0-9]*|\.[0-9]+)({'|'.join(_UNITS)})")
_DURATION = re.compile(rf"\+?(?:{_TERM.pattern})+")
_LONGEST = 2**63 / 1e9  # Go counts nanoseconds in 64 bits.


@functools.lru_cache(maxsize=64)  # An annotation is read on every run.
def parse_duration(text: str) -> float:
    """Return the seconds in text such as `1m30s`, or raise ValueError with the fix."""
    stripped = text.strip()
    if stripped == "0":
        return 0.0
    if not _DURATION.fullmatch(stripped):
        raise ValueError(f"{text!r} is not a duration; give a number and a unit, such as 30s, 1m30s or 10h")
    seconds = sum(float(number) * _UNITS[unit] for number, unit in _TERM.findall(stripped))
    if seconds > _LONGEST:
        raise ValueError(f"{text!r} is too long a duration; give less than 290 years")
    return seconds


def format_duration(seconds: float) -> str:
    if 0 < seconds < 1:
        return f"{round(seconds * 1000)}ms"
    minutes, rest = divmod(round(seconds, 1), 60)
    hours, minutes = divmod(minutes, 60)
    terms = ((hours, "h"), (minutes, "m"), (round(rest, 1), "s"))
    return "".join(f"{amount:g}{unit}" for amount, unit in terms if amount) or "0s"
