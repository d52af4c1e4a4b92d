"""Background tasks that are kept from the garbage collector, and whose crashes are logged."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

import structlog

from watchkeeper.support.errors import UserError

log = structlog.get_logger("tasks")


OnCrash = Callable[[str], None]  # It is called with the task's name.


class Tasks:
    """Unlike a TaskGroup's, these tasks outlive the caller's scope.

    A crash is logged. Tasks that the process cannot do without have the `on_crash` of `supervised`.
    """

    def __init__(self, on_crash: OnCrash | None = None) -> None:
        self.on_crash = on_crash
        self._running: set[asyncio.Task[None]] = set()

    def spawn(self, work: Coroutine[Any, Any, None], name: str) -> asyncio.Task[None]:
        # A fresh context keeps a task that is started during a run from logging as that run.
        task = asyncio.create_task(work, name=name, context=contextvars.Context())
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    async def wait(self, timeout: float) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=timeout)

    async def close(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        try:
            task.result()
        except BaseException as error:
            if task.cancelled() and task.cancelling():  # Any other CancelledError is a crash.
                return
            log.error("A background task crashed", task=task.get_name(), exc_info=error)
            if self.on_crash:
                self.on_crash(task.get_name())


@asynccontextmanager
async def supervised() -> AsyncIterator[OnCrash]:
    """Yield a callback that interrupts the block, which then raises UserError."""
    crashed: list[str] = []
    inside = True

    def on_crash(name: str) -> None:
        if inside and not crashed:
            crashed.append(name)
            log.error(f"Stopping, because the operator cannot work without its task {name!r}")
            interruption.reschedule(0)

    try:
        async with asyncio.timeout(None) as interruption:
            yield on_crash
    except TimeoutError:
        if not crashed:
            raise
    finally:
        inside = False
    if crashed:
        raise UserError(
            f"the task {crashed[0]!r} crashed; start the operator again, and report the log above"
        )
