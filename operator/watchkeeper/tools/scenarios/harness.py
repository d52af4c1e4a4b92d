"""Observes the operator under test, and acts on its cluster as an administrator."""

import time
from collections.abc import Awaitable, Callable, Collection
from typing import TypeVar

from watchkeeper.controller.runtime import FinishedRun
from watchkeeper.kube.client import Client
from watchkeeper.kube.connection import Connection
from watchkeeper.kube.objects import CRD, GVK, NAMESPACE, Obj, Ref
from watchkeeper.kube.waiting import Poll
from watchkeeper.manager.manager import Manager
from watchkeeper.proxy.ledger import Action, Entry, Ledger, Sighting
from watchkeeper.proxy.masking import Masker
from watchkeeper.proxy.session import Session
from watchkeeper.support.durations import format_duration
from watchkeeper.tools.plan.differences import learn_secrets
from watchkeeper.tools.plan.workloads import WORKLOADS
from watchkeeper.tools.scenarios.failures import Failure, NotYet
from watchkeeper.tools.scenarios.operator_under_test import OperatorUnderTest
from watchkeeper.tools.scenarios.testbeds.testbed import Testbed

T = TypeVar("T")

_LONGEST_PAUSE = 0.25
_MOST_TIMEOUTS = 10  # Tasks that are named after the time would be new for ever.


class _CombinedMasker(Masker):
    def __init__(self, sessions: Collection[Session]) -> None:
        super().__init__()
        self._sessions = sessions

    def __call__(self, text: str) -> str:
        for session in self._sessions:
            text = session.ledger.mask(text)
        return super().__call__(text)


def doer(at: Entry | Ledger) -> str:
    """Name the task and the step, as far as there are any."""
    return " of the ".join(
        f"{what} {name!r}" for what, name in (("task", at.task), ("step", at.step)) if name
    )


class Harness:
    """A case is one scenario, or one group of samples."""

    def __init__(
        self,
        operator: OperatorUnderTest,
        testbed: Testbed,
        connection: Connection,
        client: Client,
        timeout: float,
    ) -> None:
        self.operator = operator
        self.testbed = testbed
        self.connection = connection
        self.client = client
        self.timeout = timeout
        # Each run's and webhook's session, with what it wrote. A ledger forgets what is later deleted.
        self.sessions: dict[Session, list[Obj]] = {}
        self.mask: Masker = _CombinedMasker(self.sessions)
        self.applied: dict[Ref, str] = {}  # What the current case has to clean up, with its UID.
        self.creators: dict[Ref, str] = {}  # The task or step that created each object.
        self.created_for: dict[str, str] = {}  # By an object's UID, that of the resource whose run made it.
        self._runs: dict[str, list[FinishedRun]] = {}  # The current case's runs, by UID.
        self._earlier_sessions = 0  # How many of the sessions are those of other cases.
        operator.on_start.append(self._listen)

    @property
    def manager(self) -> Manager:
        return self.operator.manager

    async def restart(self) -> None:
        async def is_watching() -> None:
            problems = map(self.manager.runtime.watchers.problem_with, self.manager.controllers)
            if problem := next(filter(None, problems), None):
                raise NotYet(f"The operator started again, but {problem}")

        await self.operator.restart()
        await self.until(is_watching)

    def case_ledgers(self) -> list[Ledger]:
        return [session.ledger for session in self.sessions][self._earlier_sessions :]

    def touched(self) -> set[Ref]:
        return set(self.applied).union(*(ledger.objects for ledger in self.case_ledgers()))

    def resources(self) -> list[Ref]:
        """Return the current case's resources of the watched kinds."""
        kinds = {(gvk.group, gvk.kind) for gvk in self.manager.controllers}
        applied = (ref for ref in self.applied if (ref.gvk.group, ref.gvk.kind) in kinds)
        refs = (*applied, *(last.run.ref for last in self.last_runs()))
        return list({(ref.gvk.kind, ref.namespace, ref.name): ref for ref in refs}.values())

    def namespaces(self) -> set[str]:
        """Return the namespaces in which the current case may have pods."""
        workloads = (ref for ref in self.touched() if ref.gvk in WORKLOADS)
        return {ref.namespace for ref in (*self.applied, *workloads) if ref.namespace}

    async def live_objects(self, kinds: Collection[GVK]) -> list[Obj]:
        """Return the objects of these kinds that the current case has touched."""
        found = [await self.client.find(ref) for ref in self.touched() if ref.gvk in kinds]
        return [obj for obj in found if obj]

    async def missing(self, ref: Ref) -> NotYet:
        others = await self.client.list(ref.gvk, ref.namespace, metadata_only=True)
        names = ", ".join(obj["metadata"]["name"] for obj in others[:10])
        return NotYet(f"There is no {ref}" + (f"; of that kind there are: {names}" if names else ""))

    def last_runs(self) -> list[FinishedRun]:
        return [runs[-1] for runs in self._runs.values() if runs]

    def has_run_under_way(self) -> bool:
        return any(lane.running for lane in self.manager.runtime.scheduler.queue.lanes.values())

    def runs_of(self, resource: Obj) -> list[FinishedRun]:
        return self._runs.setdefault(resource["metadata"]["uid"], [])

    def ledgers_of(self, resource: Obj) -> list[Ledger]:
        uid = resource["metadata"]["uid"]
        return [session.ledger for session in self.sessions if session.owner and session.owner.uid == uid]

    def is_busy(self, ref: Ref) -> bool:
        lane = self.manager.runtime.scheduler.queue.lanes[ref.gvk]
        return ref in lane.running or ref in lane.changes or ref in lane.rechecks

    def is_running(self, ref: Ref) -> bool:
        return any(ref in lane.running for lane in self.manager.runtime.scheduler.queue.lanes.values())

    def first_runs(self, *, besides: str) -> tuple[set[str], set[str]]:
        """Return the UIDs of the other resources that have had a success, and of those in their first run."""
        owners = {each.owner for each in self.sessions if each.owner and each.owner.uid != besides}
        runs = {owner: self._runs.get(owner.uid, []) for owner in owners}
        done = {owner.uid for owner in owners if any(each.outcome.failure is None for each in runs[owner])}
        return done, {owner.uid for owner in owners if not runs[owner] and self.is_running(owner.ref)}

    def writer_of(self, ref: Ref) -> str:
        entries = (session.ledger.objects.get(ref) for session in reversed(self.sessions))
        return next(filter(None, (doer(entry) for entry in entries if entry)), "")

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

    async def while_runs_advance(self, check: Callable[[], Awaitable[None]]) -> None:
        """Like `until`, but the time starts anew whenever a run reaches a task that none has reached so far.

        A large role that pauses here and there takes minutes, and is not stuck.
        """
        reached: set[tuple[str, str, str]] = set()

        async def passes_or_advances() -> bool:
            try:
                await check()
            except NotYet:
                ledgers = {each.owner.uid: each.ledger for each in self.sessions if each.owner}
                places = {(uid, ledger.step, ledger.task) for uid, ledger in ledgers.items()}
                if places <= reached or time.monotonic() > last_chance:
                    raise
                reached.update(places)
                return False
            return True

        last_chance = time.monotonic() + (_MOST_TIMEOUTS - 1) * self.timeout
        while not await self.until(passes_or_advances):
            pass

    async def apply(self, obj: Obj, namespace: str) -> Obj:
        learn_secrets(obj, self.mask)
        obj = obj | {"metadata": {"namespace": namespace} | obj["metadata"]}
        applied = await self.testbed.write(self.client, obj)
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

    def forget_case(self) -> None:
        self._earlier_sessions = len(self.sessions)
        self.applied.clear()
        self._runs.clear()

    def _listen(self, manager: Manager) -> None:
        manager.runtime.proxy.session_listeners.append(self._record_writes)
        manager.runtime.run_listeners.append(lambda ended: self.runs_of(ended.run.resource).append(ended))

    def _record_writes(self, session: Session) -> None:
        written = self.sessions[session] = []

        def note(sighting: Sighting) -> None:
            if sighting.action is Action.WROTE and sighting.obj:
                written.append(sighting.obj)
            if sighting.created:
                self.creators[sighting.ref] = doer(session.ledger)
                self.created_for[sighting.uid] = session.owner.uid if session.owner else ""

        session.ledger.listeners.append(note)
