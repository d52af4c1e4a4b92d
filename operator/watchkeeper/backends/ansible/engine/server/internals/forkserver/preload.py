"""How a run asks the server to load what it had to load itself, so that later runs inherit it.

A request holds code, the name of a file or the addresses of pages, never a variable or a result.
"""

import contextlib
import io
import marshal
import os
from collections.abc import Callable
from typing import Any

_Handler = Callable[..., Any]

_handlers: dict[str, _Handler] = {}
descriptor: int | None = None  # Where a run writes its requests. The server has none.


def handler(function: _Handler) -> _Handler:
    _handlers[function.__name__] = function
    return function


def request(function: _Handler, *arguments: object) -> None:
    """Have the server call a `@handler` once this run has ended."""
    if descriptor is not None:
        with contextlib.suppress(OSError, ValueError):
            os.write(descriptor, marshal.dumps((function.__name__, arguments)))  # type: ignore[arg-type]


def handle(requests: bytes) -> None:
    reader = io.BytesIO(requests)
    with contextlib.suppress(EOFError, ValueError, TypeError):  # The end, or a request that was cut short.
        while True:
            name, arguments = marshal.load(reader)
            with contextlib.suppress(Exception):  # Then the next run loads it by itself again.
                _handlers[name](*arguments)
