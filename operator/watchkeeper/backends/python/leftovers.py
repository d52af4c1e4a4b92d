"""Notices threads that may have had more to do when their handler returned."""

import threading
from collections.abc import Callable

_OUR_THREADS = ("handler", "asyncio")


class _CrashCounter:
    def __init__(self, report: Callable[[threading.ExceptHookArgs], object]) -> None:
        self.count = 0
        self._report = report

    def __call__(self, crash: threading.ExceptHookArgs) -> None:
        self.count += 1
        self._report(crash)


class ThreadWatch:
    """Python doesn't record who started a thread, so those of other handlers at the same time count too."""

    def __init__(self) -> None:
        hook = threading.excepthook  # A library may have set its own since the last run.
        self._crashes = threading.excepthook = (
            hook if isinstance(hook, _CrashCounter) else _CrashCounter(hook)
        )
        self._crashes_before = self._crashes.count
        self._before = set(threading.enumerate())

    @property
    def any_crashed(self) -> bool:
        return self._crashes.count != self._crashes_before

    @property
    def any_left_running(self) -> bool:
        return any(
            thread not in self._before and not thread.name.startswith(_OUR_THREADS)
            for thread in threading.enumerate()
        )
