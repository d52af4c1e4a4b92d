"""The one event loop of async lifespans, and of all the coroutines that may use what those made.

It is not the operator's loop, so code that blocks it holds up no watch, probe or Lease.
"""

import asyncio
import contextvars
import functools
import threading
import traceback
import weakref
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from watchkeeper.backends.python import watchdog
from watchkeeper.backends.python.threads import DaemonExecutor, Job, OnUnfinished

users: set[object] = set()  # The async lifespans that have started. While there is one, handlers run here.


@dataclass(eq=False)
class _Offspring:
    """What one job has started."""

    on_unfinished: OnUnfinished | None
    tasks: weakref.WeakSet[asyncio.Task[Any]] = field(default_factory=weakref.WeakSet)
    threads: set[futures.Future[Any]] = field(default_factory=set)


_offspring: contextvars.ContextVar[_Offspring | None] = contextvars.ContextVar("offspring", default=None)


class SharedJob(Job):
    """The tasks that it leaves behind go on, since they may be those of a pool that it has used."""

    def __init__(self, function: Callable[[], Any], on_unfinished: OnUnfinished) -> None:
        super().__init__(function, on_unfinished)
        _loop().call_soon_threadsafe(self._begin, context=self._context)

    def stack(self) -> traceback.StackSummary:
        is_running = self._task is not None and asyncio.current_task(_loop()) is self._task
        return super().stack() if is_running else traceback.StackSummary()

    def _begin(self) -> None:
        self._thread = threading.get_ident()
        _offspring.set(offspring := _Offspring(self._on_unfinished))
        self._task = asyncio.Task(_awaited(self._function))
        del self._function, self._on_unfinished
        self._task.add_done_callback(functools.partial(self._end, offspring))
        if self._cancelled:
            self._task.cancel()

    def _end(self, offspring: _Offspring, task: asyncio.Task[Any]) -> None:
        report, offspring.on_unfinished = offspring.on_unfinished, None
        if report and not all(each.done() or each.cancelling() for each in offspring.tasks):
            report(False)
        if self._cancelled and (blocked := [each for each in offspring.threads.copy() if not each.done()]):
            again = functools.partial(_loop().call_soon_threadsafe, self._end, offspring, task)
            blocked[0].add_done_callback(lambda _: again())
        elif error := asyncio.CancelledError() if task.cancelled() else task.exception():
            self.finished.set_exception(error)
        else:
            self.finished.set_result(task.result())


class _Task(asyncio.Task[Any]):
    def __init__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> None:
        super().__init__(coroutine, loop=loop, **options)
        self.offspring = _offspring.get()
        if self.offspring:
            self.offspring.tasks.add(self)


class _Executor(DaemonExecutor):
    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> futures.Future[Any]:
        finished = super().submit(function, *args, **kwargs)
        if offspring := _offspring.get():
            offspring.threads.add(finished)
            finished.add_done_callback(offspring.threads.discard)
        return finished


async def _awaited(function: Callable[[], Any]) -> Any:
    return await function()


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    task = context.get("future")
    if isinstance(task, _Task) and task.offspring and task.offspring.on_unfinished:
        task.offspring.on_unfinished(True)
    loop.default_exception_handler(context)


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_task_factory(_Task)
    loop.set_default_executor(_Executor())
    loop.set_exception_handler(_report)
    threading.Thread(target=_serve, args=[loop], name="handler-loop", daemon=True).start()
    return loop


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    with watchdog.watching(loop):
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # Either ends the task that raised it, and no more.
                loop.run_forever()
