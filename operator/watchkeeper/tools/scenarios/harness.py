"""Observes the operator under test, and acts on its sandbox as an administrator."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from watchkeeper.controller.runtime import FinishedRun
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import CRD, NAMESPACE, Obj, Ref
from watchkeeper.kube.waiting import Poll
from watchkeeper.manager.manager import Manager
from watchkeeper.proxy.ledger import Action, Ledger, Sighting
from watchkeeper.proxy.masking import Masker
from watchkeeper.proxy.session import Session
from watchkeeper.support.durations import format_duration
from watchkeeper.tools.plan.differences import learn_secrets
from watchkeeper.tools.plan.workloads import WORKLOADS, finished_status

T = TypeVar("T")

_LONGEST_PAUSE = 0.25


class Failure(Exception):
    """A check has failed."""


class NotYet(Failure):
    """A check fails now, but the operator may still be on its way."""


class _CombinedMasker(Masker):
    def __init__(self, sessions: Collection[Session]) -> None:
        super().__init__()
        self._sessions = sessions

    def __call__(self, text: str) -> str:
        for session in self._sessions:
            text = session.ledger.mask(text)
        return super().__call__(text)


class Harness:
    """A case is one scenario, or one group of samples."""

    def __init__(self, manager: Manager, client: Client, timeout: float) -> None:
        self.manager = manager
        self.client = client
        self.timeout = timeout
        # Each run's and webhook's session, with what it wrote. A ledger forgets what is later deleted.
        self.sessions: dict[Session, list[Obj]] = {}
        self.mask: Masker = _CombinedMasker(self.sessions)
        self.applied: dict[Ref, str] = {}  # What the current case has to clean up, with its UID.
        self._runs: dict[str, list[FinishedRun]] = {}  # The current case's runs, by UID.
        manager.runtime.proxy.session_listeners.append(self._record_writes)
        manager.runtime.run_listeners.append(lambda ended: self.runs_of(ended.run.resource).append(ended))

    def runs_of(self, resource: Obj) -> list[FinishedRun]:
        return self._runs.setdefault(resource["metadata"]["uid"], [])

    def ledgers_of(self, resource: Obj) -> list[Ledger]:
        uid = resource["metadata"]["uid"]
        return [session.ledger for session in self.sessions if session.owner and session.owner.uid == uid]

    def is_busy(self, ref: Ref) -> bool:
        lane = self.manager.runtime.scheduler.queue.lanes[ref.gvk]
        return ref in lane.running or ref in lane.changes or ref in lane.rechecks

    def task_that_wrote(self, ref: Ref) -> str:
        entries = (session.ledger.objects.get(ref) for session in reversed(self.sessions))
        return next((entry.step for entry in entries if entry and entry.step), "")

    async def until(self, check: Callable[[], Awaitable[T]], timeout: float | None = None) -> T:
        """Call `check` until it no longer raises NotYet."""
        timeout = timeout or self.timeout
        poll = Poll(timeout, _LONGEST_PAUSE)
        while True:
            try:
                return await check()
            except NotYet as unmet:
                if not await poll.again():
                    raise Failure(f"{unmet}\nIt was still so after {format_duration(timeout)}.") from None

    async def apply(self, obj: Obj, namespace: str) -> Obj:
        learn_secrets(obj, self.mask)
        obj = obj | {"metadata": {"namespace": namespace} | obj["metadata"]}
        applied = await (self.client.apply(obj) if obj["metadata"].get("name") else self.client.create(obj))
        ref, uid = Ref.of(applied), applied["metadata"]["uid"]
        if ref.gvk not in (NAMESPACE, CRD):  # Deleting one takes longer than most scenarios do.
            self.applied[ref] = uid
        return applied

    async def wait_gone(self, ref: Ref) -> None:
        async def is_gone() -> None:
            if found := await self.client.find(ref):
                held = ", ".join(found["metadata"].get("finalizers") or ())
                raise NotYet(f"{ref} was deleted but is still there, held by the finalizer {held}")

        await self.until(is_gone)

    async def clean_up(self) -> None:
        """Delete what the case applied, the last first, and let finalizers run."""
        async with self.simulating_pods():
            for ref, uid in reversed(self.applied.items()):
                if await self.client.delete(ref, uid=uid):
                    await self.wait_gone(ref)

    async def reset(self) -> None:
        """Remove what is left of a case by force, so that it can't disturb the next."""
        for ref, uid in self.applied.items():
            with suppress(KubeError):
                if await self.client.delete(ref, uid=uid):
                    await self.client.patch(ref, {"metadata": {"finalizers": None}})
        await self.manager.runtime.scheduler.end_runs(lambda _: True, grace=0)
        self.applied.clear()
        self._runs.clear()

    def describe_runs(self, only: Ref | None) -> list[str]:
        """Describe the runs that failed or have not ended, which is most often why a check fails."""
        lines = [
            f"The last run of {runs[-1].run.ref} failed: {runs[-1].outcome.failure}"
            for runs in self._runs.values()
            if runs and runs[-1].outcome.failure is not None and only in (None, runs[-1].run.ref)
        ]
        owned = ((session.owner.ref, session.ledger) for session in self.sessions if session.owner)
        latest = {ref: ledger for ref, ledger in owned if only in (None, ref)}
        for lane in self.manager.runtime.scheduler.queue.lanes.values():
            for ref in lane.running.keys() & latest.keys():
                task = f", in the task {latest[ref].step!r}" if latest[ref].step else ""
                lines.append(f"A run of {ref} is still under way{task}.")
        return lines

    @asynccontextmanager
    async def simulating_pods(self) -> AsyncIterator[None]:
        """Give every workload the status of one that has done well, so that content that waits goes on."""
        task = asyncio.create_task(self._simulate_pods())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    def _record_writes(self, session: Session) -> None:
        written = self.sessions[session] = []

        def note(sighting: Sighting) -> None:
            if sighting.action is Action.WROTE and sighting.obj:
                written.append(sighting.obj)

        session.ledger.listeners.append(note)

    async def _simulate_pods(self) -> None:
        done: set[tuple[str, int]] = set()
        while True:
            touched = set(self.applied).union(*(session.ledger.objects for session in self.sessions))
            for gvk in {ref.gvk for ref in touched}.intersection(WORKLOADS):
                with suppress(KubeError):  # An object may have been deleted since the list.
                    for obj in await self.client.list(gvk):
                        version = obj["metadata"]["uid"], obj["metadata"].get("generation", 0)
                        if version not in done:
                            done.add(version)
                            status = {"status": finished_status(obj)}
                            await self.client.patch(Ref.of(obj), status, subresource="status")
            await asyncio.sleep(_LONGEST_PAUSE)
