"""Wait on conditions. A check fails by raising, or by returning False or another empty value but None."""

import inspect
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

DEFAULT_TIMEOUT = 60.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.03, 0.4


def eventually(check: Callable[[], T], timeout: float = DEFAULT_TIMEOUT) -> T:
    """Call `check` until it passes and return its result. At the deadline, raise its last failure.

    A lambda that returns None has failed; a function that only asserts, and so returns None, has passed.
    """
    __tracebackhide__ = True
    _refuse_async(check)
    deadline, pause = time.monotonic() + timeout, _FIRST_PAUSE
    while True:
        try:
            return _passed(check)
        except Exception as failure:
            if time.monotonic() >= deadline:
                failure.add_note(f"It was still so after {timeout:g} s.")
                raise
        time.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_PAUSE)


def consistently(check: Callable[[], T], seconds: float = 2.0) -> T:
    """Call `check` for that long. Raise its first failure, or return its last result."""
    __tracebackhide__ = True
    _refuse_async(check)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        _passed(check)
        time.sleep(min(_LONGEST_PAUSE, seconds / 5))
    return _passed(check)


def _passed(check: Callable[[], T]) -> T:
    __tracebackhide__ = True
    result = check()
    name = getattr(check, "__name__", "the check")
    if not result and (result is not None or name == "<lambda>"):
        raise AssertionError(f"{name} returned {result!r}")
    return result


def _refuse_async(check: Callable[[], object]) -> None:
    if inspect.iscoroutinefunction(check):  # Its coroutine would count as a pass without ever running.
        raise TypeError("the check must be a plain function, not an async one")
