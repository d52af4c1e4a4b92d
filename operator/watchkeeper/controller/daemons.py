"""Supervises daemons: those of each resource of an entry, or those of the process."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

import structlog

from watchkeeper.controller.executor import Daemon, DaemonRun, EventType
from watchkeeper.controller.runtime import Runtime
from watchkeeper.kube.objects import SECRET, Obj, Ref
from watchkeeper.kube.transport import Request, Response
from watchkeeper.proxy.masking import Masker
from watchkeeper.proxy.ownership import Owner, Policy
from watchkeeper.proxy.session import Session
from watchkeeper.proxy.target import may_change_state
from watchkeeper.support import logs
from watchkeeper.support.backoff import backoff
from watchkeeper.support.metrics import counter

log = structlog.get_logger("controller")

_CRASHES = counter("watchkeeper_daemon_failures", "Times that a daemon raised an exception.", ["daemon"])
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 60.0  # A daemon that has lasted this long starts its back-off afresh.


class _Started(NamedTuple):
    subject: object
    tasks: list[asyncio.Task[None]]


class Supervisor:
    """Keeps daemons by their resource, with None for the process."""

    def __init__(self, runtime: Runtime, get: Callable[[Ref], Obj | None] = lambda _: None) -> None:
        self._runtime = runtime
        self._get = get
        self._started: dict[Ref | None, _Started] = {}
        self._is_closed = False

    def is_outdated(self, ref: Ref | None, subject: object) -> bool:
        return ref in self._started and self._started[ref].subject != subject

    def start(self, ref: Ref | None, subject: object, daemons: Sequence[Daemon], policy: Policy) -> None:
        """Start them unless that has been done. One that has returned stays ended until it is stopped."""
        if ref not in self._started and not self._is_closed:
            spawn = self._runtime.tasks.spawn
            tasks = [spawn(self._supervise(each, ref, policy), f"daemon {each.name}") for each in daemons]
            self._started[ref] = _Started(subject, tasks)

    def stop(self, ref: Ref | None) -> list[asyncio.Task[None]]:
        """Return the tasks, which end within moments."""
        tasks = self._started.pop(ref, _Started(None, [])).tasks
        for task in tasks:
            task.cancel()
        return tasks

    def stop_all(self, which: Callable[[Ref], bool]) -> None:
        for ref in filter(which, [ref for ref in self._started if ref]):
            self.stop(ref)

    async def close(self) -> None:
        self._is_closed = True
        if tasks := [task for ref in list(self._started) for task in self.stop(ref)]:
            await asyncio.wait(tasks)

    async def _supervise(self, daemon: Daemon, ref: Ref | None, policy: Policy) -> None:
        failures = 0
        if ref:
            structlog.contextvars.bind_contextvars(kind=ref.gvk.kind, namespace=ref.namespace, name=ref.name)
        while (resource := self._get(ref) if ref else None) or not ref:
            started, mask = time.monotonic(), Masker()
            if resource and ref and ref.gvk == SECRET:
                mask.learn(resource)
            run = self._run_for(resource, policy, mask)
            with logs.masked_by(mask):
                try:
                    await daemon.call(run)
                    return
                except Exception as error:
                    _CRASHES.labels(daemon.name).inc()
                    log.exception(f"The daemon {daemon.name} raised an exception, and is started again")
                    message = f"The daemon {daemon.name} raised {type(error).__name__}: {error}"
                    run.record_event("Warning", "DaemonFailed", message)
            failures = 1 if time.monotonic() - started > _LONGEST_PAUSE_SECONDS else failures + 1
            await asyncio.sleep(backoff(failures, first=_FIRST_PAUSE_SECONDS, longest=_LONGEST_PAUSE_SECONDS))

    def _run_for(self, resource: Obj | None, policy: Policy, mask: Masker) -> DaemonRun:
        runtime, owner = self._runtime, Owner.of(resource) if resource else None

        def fence(request: Request) -> Response | None:
            holds = runtime.authority.holds(owner.ref) if owner else runtime.authority.holds_any()
            if may_change_state(request) and not holds:
                return Response.refusal(503, "this replica no longer holds the lease")
            return None

        @asynccontextmanager
        async def open_session() -> AsyncIterator[Session]:
            async with runtime.proxy.session(owner, policy, gate=fence) as session:
                session.ledger.mask = mask
                yield session

        def record_event(type_: EventType, reason: str, message: str) -> None:
            if owner and (about := self._get(owner.ref)):
                runtime.events.record(about, type_, reason, mask(message))

        return DaemonRun(resource, open_session, runtime.request_run, record_event)
