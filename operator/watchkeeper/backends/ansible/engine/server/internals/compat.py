"""Helpers for handling Ansible's objects in every supported release."""

from collections.abc import Callable
from typing import Any

from ansible.release import __version__

# 2.19 rewrote templating and how modules' arguments and results travel.
HAS_DATA_TAGS = not __version__.startswith("2.18.")

Function = Callable[..., Any]


def shallow_copy(original: Any) -> Any:
    """Unlike `copy.copy`, this calls none of the object's methods."""
    copy = object.__new__(type(original))
    copy.__dict__.update(original.__dict__)
    return copy


def untagged(text: str) -> str:
    """Text without the tags that Ansible puts on it, which `str()` can keep."""
    return "".join((text, ""))
