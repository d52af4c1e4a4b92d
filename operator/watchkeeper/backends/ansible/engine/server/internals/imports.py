"""Imports in the server the libraries that runs turn out to need."""

import builtins
import contextlib
import importlib
import re
import sys
from itertools import islice

from . import lessons

# Only what is known to do nothing as it is imported, and is not edited along with a role.
_SHARED = re.compile(
    r"(ansible|jinja2|jmespath|kubernetes|encodings|multiprocessing|urllib3)(\.|$)"
    r"|ansible_collections\.(ansible\.builtin|kubernetes\.core|operator_sdk\.util)(\.|$)"
    r"|ansible_collections\.community\.general\.plugins\.filter"
)

_tried: set[str] = set()
_already_loaded = 0


def mark() -> None:
    """Take what is loaded by now as known to the server."""
    global _already_loaded
    _already_loaded = len(sys.modules)


def note_new() -> None:
    new = islice(reversed(sys.modules), max(0, len(sys.modules) - _already_loaded))
    if names := [name for name in new if _SHARED.match(name) and name not in _tried]:
        lessons.note(load_libraries, names[::-1])


@lessons.learner
def load_libraries(names: list[str]) -> None:
    for name in names:
        _tried.add(name)
        with contextlib.suppress(Exception):  # A role's own plugins are named as if they were Ansible's.
            if not _would_hide_a_name(name):
                importlib.import_module(name)


def _would_hide_a_name(name: str) -> bool:
    """Importing `a.b` sets `b` in `a`. Ansible's plugin loader does not, so its packages don't expect it.

    The lookup `list` would take the place of Python's `list` in the base class of all lookups.
    """
    package, _, child = name.rpartition(".")
    return bool(package) and (hasattr(builtins, child) or child in vars(importlib.import_module(package)))
