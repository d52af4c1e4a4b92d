"""Starts and ends the lifespans that the project declares."""

import asyncio
import inspect
import traceback
from concurrent import futures
from contextlib import asynccontextmanager, contextmanager, suppress

import structlog

from watchkeeper.api.process import Declared, declared
from watchkeeper.backends.python import shared_loop, threads
from watchkeeper.backends.python.calling import name_of
from watchkeeper.support.errors import UserError

log = structlog.get_logger("python")

_ENDING_SECONDS = 3.0  # For each.


class _Open:
    """One job enters and leaves the generator, since task groups and some pools insist on that."""

    def __init__(self, declaration: Declared) -> None:
        self.name = name_of(declaration.function)
        self._declaration = declaration
        self._started: futures.Future[None] = futures.Future()
        self._leave: futures.Future[None] = futures.Future()
        for each in (self._started, self._leave):
            each.set_running_or_notify_cancel()  # A waiter that gives up must not mark it as done.
        if inspect.isasyncgenfunction(declaration.function):
            shared_loop.users.add(self)
            self.job: threads.Job = shared_loop.SharedJob(self._hold_async, lambda _: None)
        else:
            self.job = threads.start(self._hold)
        self.job.finished.add_done_callback(self._ended)

    async def started(self) -> None:
        await asyncio.wrap_future(self._started)
        if self.job.finished.done() and (error := self.job.finished.exception()):
            cause = traceback.format_exception_only(error)[-1].strip()
            raise UserError(f"the lifespan {self.name} did not start: {cause}")

    async def close(self) -> None:
        self._leave.set_result(None)
        try:
            await asyncio.wait_for(threads.wait(self.job), _ENDING_SECONDS)
        except TimeoutError:
            log.warning(f"The lifespan {self.name} has not ended in {_ENDING_SECONDS:g} s, and is given up")
            self.job.cancel()
        shared_loop.users.discard(self)

    def _hold(self) -> None:
        with contextmanager(self._declaration.function)() as value:
            self._publish(value)
            self._leave.result()

    async def _hold_async(self) -> None:
        async with asynccontextmanager(self._declaration.function)() as value:
            self._publish(value)
            await asyncio.wrap_future(self._leave)

    def _publish(self, value: object) -> None:
        assert self._declaration.lifespan
        self._declaration.lifespan.value = value
        self._started.set_result(None)

    def _ended(self, finished: futures.Future[None]) -> None:
        if (error := finished.exception()) and not isinstance(error, asyncio.CancelledError):
            log.error(f"The lifespan {self.name} raised an exception", exc_info=error)
        with suppress(futures.InvalidStateError):
            self._started.set_result(None)


class Lifespans:
    def __init__(self) -> None:
        self._open: dict[Declared, _Open] = {}

    @property
    def problem(self) -> str | None:
        """An async lifespan ends early if a task of its task group crashes."""
        ended = (each.name for each in self._open.values() if each.job.finished.done())
        return next((f"the lifespan {name} has ended" for name in ended), None)

    async def start_new(self) -> None:
        """Start those that have been imported since the last call, in order. Raises UserError."""
        for declaration in (each for each in declared("lifespan") if each not in self._open):
            self._open[declaration] = _Open(declaration)
            try:
                await self._open[declaration].started()
            except UserError:
                await self._open.pop(declaration).close()
                raise

    async def close(self, *, only_outdated: bool = False) -> None:
        kept = declared("lifespan") if only_outdated else ()
        for declaration in [each for each in reversed(self._open) if each not in kept]:
            await self._open.pop(declaration).close()
