"""Names a function that blocks an event loop."""

import asyncio
import functools
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import structlog

from watchkeeper.support.logs.tracebacks import is_authors

log = structlog.get_logger("python")

# Looks are counted, and not seconds, so that a process which was suspended blames nobody.
_LOOK_SECONDS = 0.25
_LOOKS = 4
_QUIET_SECONDS = 600.0


@dataclass(eq=False)
class _Watched:
    loop: asyncio.AbstractEventLoop
    thread: int
    unanswered: int = 0  # The looks since the loop was asked to answer.

    def answer(self) -> None:
        self.unanswered = 0


_watched: set[_Watched] = set()
_quiet_until: dict[str, float] = {}  # By handler.


@contextmanager
def watching(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """Watch the loop while this thread runs it."""
    _start()
    _watched.add(watched := _Watched(loop, threading.get_ident()))
    try:
        yield
    finally:
        _watched.discard(watched)


@functools.cache
def _start() -> None:
    threading.Thread(target=_look_for_ever, name="handler-watchdog", daemon=True).start()


def _look_for_ever() -> None:
    while True:
        time.sleep(_LOOK_SECONDS)
        for watched in _watched.copy():
            _look_at(watched)


def _look_at(watched: _Watched) -> None:
    watched.unanswered += 1
    if watched.unanswered == 1:
        with suppress(RuntimeError):  # The loop has been closed.
            watched.loop.call_soon_threadsafe(watched.answer)
    elif watched.unanswered > _LOOKS and (top := sys._current_frames().get(watched.thread)):
        stack = list(filter(is_authors, traceback.extract_stack(top)))
        if stack:
            outer, inner = stack[0], stack[-1]
            _warn(f"{Path(outer.filename).stem}:{outer.name}", f"{inner.filename}:{inner.lineno}")


def _warn(handler: str, line: str) -> None:
    now = time.monotonic()
    if now >= _quiet_until.get(handler, now):
        _quiet_until[handler] = now + _QUIET_SECONDS
        blocked = f"{handler} has blocked the event loop for {_LOOKS * _LOOK_SECONDS:g} s"
        log.warning(f"{blocked}; use asyncio.to_thread() there, or make it a plain function", at=line)
