"""Calls the project's daemons, for the controller's supervisor."""

import asyncio
import copy
import functools
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import structlog

from watchkeeper.api.access import Access, R
from watchkeeper.backends.python import threads
from watchkeeper.backends.python.calling import Invocation, is_async, name_of
from watchkeeper.backends.python.importing import users_line
from watchkeeper.backends.python.program import Function
from watchkeeper.controller.executor import Daemon, DaemonRun
from watchkeeper.kube.objects import Ref

log = structlog.get_logger("python")

_STOPPING_SECONDS = 1.0


class DaemonCalls:
    """Remembers each call until its thread has returned, which may be long after it was stopped."""

    def __init__(self) -> None:
        self._calls: dict[Ref | None, dict[str, Invocation]] = {}

    def of_process(self, function: Callable[..., Any]) -> Daemon:
        def arguments(run: DaemonRun, call: Invocation) -> tuple[object, ...]:
            return ()

        return Daemon(name_of(function), functools.partial(self._call, function, "", arguments))

    def of_resource(self, function: Function, step: str, variables: Mapping[str, Any]) -> Daemon:
        def arguments(run: DaemonRun, call: Invocation) -> tuple[object, ...]:
            resource = function.resource_class(run.resource or {})
            resource.vars = copy.deepcopy(variables)
            resource._record_event = functools.partial(call.call_soon, run.record_event)
            return (resource,)

        return Daemon(name_of(function.call), functools.partial(self._call, function.call, step, arguments))

    async def straggler(self, ref: Ref, folder: Path) -> str | None:
        """Give the resource's stopped daemons a moment, and then describe one that goes on regardless."""
        for name, call in list(self._calls.get(ref, {}).items()):
            if job := call.blocked_job:
                with suppress(TimeoutError):
                    await asyncio.wait_for(threads.wait(job), _STOPPING_SECONDS)
            if job := call.blocked_job:
                line = users_line(job.stack(), folder)
                return f"The daemon {name} has not stopped yet{f', at {line}' if line else ''}"
        return None

    async def _call(
        self,
        function: Callable[..., Any],
        step: str,
        arguments: Callable[[DaemonRun, Invocation], tuple[object, ...]],
        run: DaemonRun,
    ) -> None:
        ref = Ref.of(run.resource) if run.resource else None
        name = f"{step}{'/' if step else ''}{function.__module__}:{function.__qualname__}"
        if (earlier := self._calls.get(ref, {}).get(name)) and (job := earlier.blocked_job):
            await threads.wait(job)
        channel = functools.partial(_in_own_session, run)
        call = Invocation(channel, ref.namespace if ref else "", on_shared_loop=is_async(function))
        self._calls.setdefault(ref, {})[name] = call
        try:
            await call.run(lambda: function(*arguments(run, call), call.client_for(function)))
        finally:
            if job := call.blocked_job:
                log.warning(
                    f"The daemon {name} has not stopped; pause with client.sleep(), which is cut short"
                )
                loop = asyncio.get_running_loop()
                job.finished.add_done_callback(lambda _: _soon(loop, self._forget, ref, name, call))
            else:
                self._forget(ref, name, call)

    def _forget(self, ref: Ref | None, name: str, call: Invocation) -> None:
        if (calls := self._calls.get(ref, {})).get(name) is call:
            del calls[name]
            if not calls:
                del self._calls[ref]


async def _in_own_session(run: DaemonRun, work: Callable[[Access], Awaitable[R]]) -> R:
    async with run.open_session() as session:
        return await work(Access(session, session.client, request_run=run.request_run))


def _soon(loop: asyncio.AbstractEventLoop, callback: Callable[..., None], *args: object) -> None:
    with suppress(RuntimeError):  # The operator has stopped.
        loop.call_soon_threadsafe(callback, *args)
