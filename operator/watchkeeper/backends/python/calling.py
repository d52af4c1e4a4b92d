"""Calls a user's function with a client, and cuts the client off when the call ends or is given up."""

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Callable
from concurrent import futures
from contextlib import suppress
from typing import Any, TypeVar

from watchkeeper.api.blocking_client import Client
from watchkeeper.api.client import AsyncClient
from watchkeeper.backends.python import threads
from watchkeeper.kube import client as kube

R = TypeVar("R")

_CLEAN_UP_SECONDS = 1.0
_ENDED = "this run has ended, and its client with it"


class Exited(Exception):
    """The function raised what is no Exception, such as SystemExit. That ends its call, not the process."""


def is_async(function: Callable[..., Any]) -> bool:
    candidates = function, inspect.unwrap(function), type(function).__call__
    return any(map(inspect.iscoroutinefunction, candidates))


def result_of(job: threads.Job) -> Any:
    error = job.finished.exception()
    # StopIteration can't pass through a coroutine.
    if error is not None and (not isinstance(error, Exception) or isinstance(error, StopIteration)):
        raise Exited(f"the function raised {error!r}") from error
    return job.finished.result()


class Call:
    """One call of a user's code. Make it on the operator's loop."""

    def __init__(self, api: kube.Client, namespace: str) -> None:
        self.job: threads.Job | None = None
        self._api = api
        self._namespace = namespace
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._requests: set[futures.Future[Any]] = set()
        self._ended = False

    def client_for(self, function: Callable[..., Any]) -> AsyncClient | Client:
        if is_async(function):
            return AsyncClient(self._awaiting, self._namespace)
        return Client(AsyncClient(self._blocking, self._namespace))

    def soon(self, callback: Callable[..., None], *args: object) -> None:
        """From any thread, have the operator's loop call something, unless the call has ended."""
        if not self._ended:
            self._loop.call_soon_threadsafe(callback, *args, context=self._context)

    async def run(self, function: Callable[[], Any]) -> Any:
        """Call `function` in a thread, awaiting its result if need be. After a cancel, `job` may live on."""
        self.job = job = threads.start(function)
        try:
            await threads.wait(job)
        except asyncio.CancelledError:
            job.cancel()
            self._end()
            with suppress(TimeoutError):
                await asyncio.wait_for(threads.wait(job), _CLEAN_UP_SECONDS)
            raise
        self._end()
        return result_of(job)

    def _end(self) -> None:
        self._ended = True
        for request in self._requests.copy():
            request.cancel()

    def _submit(self, work: Callable[[kube.Client], Awaitable[R]]) -> futures.Future[R]:
        async def send() -> R:
            if self._ended:
                raise asyncio.CancelledError
            return await work(self._api)

        if self._ended:  # Not an Exception, so that a loop which retries on errors ends too.
            raise asyncio.CancelledError(_ENDED)
        request = asyncio.run_coroutine_threadsafe(send(), self._loop)
        self._requests.add(request)
        request.add_done_callback(self._requests.discard)
        return request

    async def _awaiting(self, work: Callable[[kube.Client], Awaitable[R]]) -> R:
        return await asyncio.wrap_future(self._submit(work))

    async def _blocking(self, work: Callable[[kube.Client], Awaitable[R]]) -> R:
        try:
            return self._submit(work).result()
        except futures.CancelledError:
            raise asyncio.CancelledError(_ENDED) from None
