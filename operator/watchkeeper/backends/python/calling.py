"""Calls a user's function with a client, and disables the client when the call ends or is cancelled."""

import asyncio
import contextvars
import inspect
import queue
import types
import weakref
from collections.abc import Awaitable, Callable
from concurrent import futures
from contextlib import suppress
from typing import Any, TypeVar

from watchkeeper.api.access import Access, Channel
from watchkeeper.api.blocking_client import Client
from watchkeeper.api.client import AsyncClient
from watchkeeper.backends.python import shared_loop, threads
from watchkeeper.kube.errors import ApiError, UnknownKind

R = TypeVar("R")

_CLEAN_UP_SECONDS = 1.0
_ENDED = "this run has ended, and its client with it"


class Exited(Exception):
    """The function raised SystemExit or the like, which ends its call and not the process."""


def is_async(function: Callable[..., Any]) -> bool:
    if type(function) is types.FunctionType and not function.__dict__:  # Nothing wraps or marks it.
        return bool(function.__code__.co_flags & inspect.CO_COROUTINE)
    candidates = function, inspect.unwrap(function), type(function).__call__
    return any(map(inspect.iscoroutinefunction, candidates))


def needs_shared_loop(function: Callable[..., Any]) -> bool:
    """Tell whether a handler may await what an async lifespan has made. Otherwise it has a loop to itself."""
    return bool(shared_loop.users) and is_async(function)


def name_of(function: Callable[..., Any]) -> str:
    return f"{getattr(function, '__name__', type(function).__name__)}()"


def result_of(job: threads.Job) -> Any:
    error = job.finished.exception()
    # StopIteration can't pass through a coroutine.
    if error is not None and (not isinstance(error, Exception) or isinstance(error, StopIteration)):
        raise Exited(f"the function raised {error!r}") from error
    return job.finished.result()


class Invocation:
    """One call of a user's code. Create it on the operator's event loop."""

    def __init__(self, channel: Channel, namespace: str, *, on_shared_loop: bool = False) -> None:
        self._start = shared_loop.SharedJob if on_shared_loop else threads.start
        self._job: threads.Job | None = None
        self.doubt: str | None = None  # Why the function may have done less than it meant to.
        self._clients: weakref.WeakSet[AsyncClient] = weakref.WeakSet()
        self._channel = channel
        self._namespace = namespace
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._requests: set[futures.Future[Any] | asyncio.Task[Any]] = set()
        self._ended = False

    @property
    def blocked_job(self) -> threads.Job | None:
        """Return the job if it has outlived `run`."""
        return self._job if self._job and not self._job.finished.done() else None

    def client_for(self, function: Callable[..., Any]) -> AsyncClient | Client:
        awaits = is_async(function)
        client = AsyncClient(self._awaiting if awaits else self._blocking, self._namespace)
        self._clients.add(client)
        return client if awaits else Client(client)

    def call_soon(self, callback: Callable[..., None], *args: object) -> None:
        """From any thread, have the operator's loop call something, unless the call has ended."""
        if not self._ended:
            self._loop.call_soon_threadsafe(callback, *args, context=self._context)

    async def run(self, function: Callable[[], Any]) -> Any:
        """Call `function` in a thread, awaiting its result if need be."""
        others = threads.ThreadWatch()
        self._job = job = self._start(function, self._task_unfinished)
        try:
            await threads.wait(job)
        except asyncio.CancelledError:
            job.cancel()
            self._end()
            with suppress(TimeoutError):
                await asyncio.wait_for(threads.wait(job), _CLEAN_UP_SECONDS)
                self._job = None  # Its exception leads back here, and the cycle would keep all that it read.
            raise
        if others.any_crashed:
            self.doubt = "a thread raised an exception while the handler ran"
        elif self._requests or (self._clients and others.any_left_running):
            self.doubt = "the handler returned while a thread or task of it still had the client"
        self._end()
        return result_of(job)

    def _task_unfinished(self, crashed: bool) -> None:
        if crashed:
            self.doubt = "a task of the handler raised an exception, and nothing awaited it"
        elif self._clients:  # A library's task, which has no client, cannot have wanted an object.
            self.doubt = "the handler returned while a task of it was still running"

    def _end(self) -> None:
        self._ended = True
        for request in self._requests.copy():
            request.cancel()

    async def _send(self, work: Callable[[Access], Awaitable[R]]) -> R:
        if self._ended:
            raise asyncio.CancelledError
        try:
            return await self._channel(work)
        except Exception as error:
            # The ledger has the API server's refusals, but no call that failed before it was sent.
            is_refusal = isinstance(error, ApiError) and error.status < 500
            if not is_refusal and not isinstance(error, UnknownKind):
                self.doubt = f"the handler went on after a call raised {type(error).__name__}"
            raise

    def _refuse_if_ended(self) -> None:
        if self._ended:  # This is not an Exception, so it also ends a loop that retries on errors.
            raise asyncio.CancelledError(_ENDED)

    async def _awaiting(self, work: Callable[[Access], Awaitable[R]]) -> R:
        self._refuse_if_ended()
        request = asyncio.run_coroutine_threadsafe(self._send(work), self._loop)
        self._requests.add(request)
        request.add_done_callback(self._requests.discard)
        return await asyncio.wrap_future(request)

    async def _blocking(self, work: Callable[[Access], Awaitable[R]]) -> R:
        """A blocked caller cannot cancel, so a queue will do, which costs far less than chained futures."""
        self._refuse_if_ended()
        finished: queue.SimpleQueue[asyncio.Task[R]] = queue.SimpleQueue()

        def start() -> None:
            request = self._loop.create_task(self._send(work))
            self._requests.add(request)
            request.add_done_callback(finish)

        def finish(request: asyncio.Task[R]) -> None:
            self._requests.discard(request)
            finished.put(request)

        self._loop.call_soon_threadsafe(start)
        try:
            return finished.get().result()
        except asyncio.CancelledError:
            raise asyncio.CancelledError(_ENDED) from None
