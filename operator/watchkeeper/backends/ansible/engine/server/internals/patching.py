"""Replacing parts of Ansible."""

import sys
from collections.abc import Callable
from functools import update_wrapper
from typing import Any

from ansible.release import __version__

# 2.19 rewrote templating and how modules' arguments and results travel.
HAS_DATA_TAGS = not __version__.startswith("2.18.")

Function = Callable[..., Any]


def around(owner: Any, name: str) -> Callable[[Function], Function]:
    """Put a function in the place of `owner.name`. It gets the original, then the original's arguments."""
    original = getattr(owner, name)

    def install(replacement: Function) -> Function:
        def patched(*args: Any, **kwargs: Any) -> Any:
            return replacement(original, *args, **kwargs)

        setattr(owner, name, update_wrapper(patched, original))
        return replacement

    return install


def replace_everywhere(original: Function, replacement: Function) -> None:
    """Replace a function in each of Ansible's modules that has imported it by name."""
    for name, module in list(sys.modules.items()):
        if name.startswith("ansible.") and vars(module).get(original.__name__) is original:
            setattr(module, original.__name__, replacement)


def twin(original: Any) -> Any:
    """A shallow copy that no method of the object has a say in."""
    copy = object.__new__(type(original))
    copy.__dict__.update(original.__dict__)
    return copy


def plain(text: str) -> str:
    """Text without the marks that Ansible puts on it, which `str()` can keep."""
    return "".join((text, ""))
