"""How a run tells the server what it had to load, so that later runs find it loaded.

A lesson is code or the name of a file, never a variable or a result.
"""

import contextlib
import io
import marshal
import os
from collections.abc import Callable
from typing import Any

Learner = Callable[..., None]

_learners: dict[str, Learner] = {}
_notes: int | None = None


def learner(function: Learner) -> Learner:
    _learners[function.__name__] = function
    return function


def take_notes_in(descriptor: int) -> None:
    global _notes
    _notes = descriptor


def note(function: Learner, *arguments: Any) -> None:
    """Have the server call a `@learner` once this run has ended."""
    if _notes is not None:
        with contextlib.suppress(OSError, ValueError):
            os.write(_notes, marshal.dumps((function.__name__, arguments)))


def learn(notes: bytes) -> None:
    reader = io.BytesIO(notes)
    while reader.tell() < len(notes):
        try:
            name, arguments = marshal.load(reader)
        except (EOFError, ValueError, TypeError):
            return
        with contextlib.suppress(Exception):  # Then the next run loads it by itself again.
            _learners[name](*arguments)
