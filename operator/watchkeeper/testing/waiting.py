"""Wait on conditions. A check fails by raising, or by returning None, False or another empty value."""

import dis
import functools
import inspect
import itertools
import time
from collections.abc import Callable
from typing import TypeVar

from watchkeeper.kube.waiting import Poll

T = TypeVar("T")

DEFAULT_TIMEOUT = 60.0
_LONGEST_PAUSE = 0.4


def eventually(check: Callable[[], T], timeout: float = DEFAULT_TIMEOUT) -> T:
    """Call `check` until it passes and return its result. At the deadline, raise its last failure.

    None is a failure, unless the check only asserts: it is a `def` in which no `return` has a value.
    """
    __tracebackhide__ = True
    _refuse_async(check)
    poll = Poll(timeout, _LONGEST_PAUSE)
    while True:
        try:
            return _passed(check)
        except Exception as failure:
            if not poll.again_blocking():
                failure.add_note(f"It was still so after {timeout:g} s.")
                raise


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
    if not result and not (result is None and _only_asserts(_function_of(check))):
        raise AssertionError(f"{getattr(_function_of(check), '__name__', 'the check')} returned {result!r}")
    return result


def _function_of(check: Callable[..., object]) -> Callable[..., object]:
    """Look through partials, decorators, methods and callable objects."""
    check = inspect.unwrap(check)
    if isinstance(check, functools.partial):
        return _function_of(check.func)
    if inspect.ismethod(check):
        return _function_of(check.__func__)
    return _function_of(check.__call__) if inspect.isfunction(type(check).__call__) else check


def _only_asserts(function: Callable[..., object]) -> bool:
    """The bytecode is read, because a function from a prompt or from `exec` has no source."""
    if not inspect.isfunction(function) or function.__name__ == "<lambda>":
        return False
    for before, step in itertools.pairwise(dis.get_instructions(function)):
        if step.opname == "RETURN_CONST" and step.argval is not None:
            return False
        gives_none = before.opname == "LOAD_CONST" and before.argval is None and not step.is_jump_target
        if step.opname == "RETURN_VALUE" and not gives_none:
            return False
    return True


def _refuse_async(check: Callable[[], object]) -> None:
    if inspect.iscoroutinefunction(_function_of(check)):  # Its coroutine would pass without ever running.
        raise TypeError("the check must be a plain function, not an async one")
