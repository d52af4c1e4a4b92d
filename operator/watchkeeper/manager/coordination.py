"""What leader election and sharding have in common."""

import asyncio
from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import structlog

from watchkeeper.controller.controller import Controller
from watchkeeper.controller.queue.scheduler import Authority, Scheduler
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.leases import HeldLease, Observation, Timing, blank_lease, clock, may_acquire
from watchkeeper.kube.objects import GVK, Obj, Ref
from watchkeeper.support.metrics import counter, gauge
from watchkeeper.support.tasks import Tasks

log = structlog.get_logger("election")

LEADING = gauge("leader_election_master_status", "1 while this replica may reconcile.", ["name"])
_SLOW_PATH = counter("leader_election_slowpath", "Renewals that had to read the Lease.", ["name"])
_RELEASE_SECONDS = 3.0


@dataclass(frozen=True)
class ControllerSet:
    """The controllers of this process, whose resources pass between replicas."""

    controllers: Mapping[GVK, Controller]
    scheduler: Scheduler
    on_change: Callable[[], None]  # It is called when this replica gains or loses resources.

    def running(self) -> list[Ref]:
        return [ref for lane in self.scheduler.queue.lanes.values() for ref in lane.running]

    def take_over(self, which: Callable[[Ref], bool]) -> None:
        self.on_change()
        for controller in self.controllers.values():
            for ref in filter(which, controller.refs()):
                controller.take_over(ref)

    def fetch_missing(self) -> None:
        for controller in self.controllers.values():
            controller.resources.fetch_missing()

    async def hand_over(self, which: Callable[[Ref], bool]) -> None:
        self.on_change()
        for controller in self.controllers.values():
            controller.daemons.stop_all(which)
        await self.scheduler.end_runs(which, grace=0)
        for controller in self.controllers.values():
            for ref in filter(which, controller.refs()):
                controller.hand_over(ref)


class Coordinator(Authority):
    """Decides, through Leases, which resources this replica may reconcile."""

    def __init__(self, client: Client, lease: Ref, timing: Timing, tasks: Tasks) -> None:
        self._client = client
        self._lease = lease
        self._timing = timing
        self._tasks = tasks
        self._observed = Observation()
        self._leaving = False
        self.problem: str | None = f"{lease} is not read yet"
        LEADING.labels(lease.name).set(0)
        _SLOW_PATH.labels(lease.name)

    @abstractmethod
    async def _run(self, controllers: ControllerSet) -> None:
        """Acquire, renew and acquire again, until cancelled."""

    @abstractmethod
    async def _try_to_acquire(self) -> HeldLease | None:
        """Make one attempt at the Lease that this replica renews. Raises KubeError."""

    @abstractmethod
    async def _release(self) -> None: ...

    def start(self, controllers: ControllerSet) -> None:
        self._tasks.spawn(self._run(controllers), "coordinate")

    def begin_leaving(self) -> None:
        """Take on nothing more, but keep what the runs under way need."""
        self._leaving = True

    async def close(self) -> None:
        """Let the others take over at once. All runs must have ended."""
        await self._tasks.close()
        with suppress(KubeError, TimeoutError):  # If this fails, they take over when the Lease expires.
            await asyncio.wait_for(self._release(), _RELEASE_SECONDS)

    async def _acquire(self) -> HeldLease:
        while True:
            try:
                async with asyncio.timeout(self._timing.renew_deadline / 2):
                    if held := await self._try_to_acquire():
                        return held
            except (KubeError, TimeoutError) as error:
                self._report(error)
            await asyncio.sleep(self._timing.poll_interval)

    async def _may_acquire(self, identity: str) -> tuple[bool, Obj]:
        """Read the shared Lease. Return whether `identity` may write it, and the Lease or a blank one."""
        asked_at = clock()
        lease = await self._client.find(self._lease)
        self._observed = self._observed.after(lease, clock())
        return may_acquire(lease, self._observed, identity, asked_at), lease or blank_lease(self._lease)

    async def _renew_until_lost(self, held: HeldLease) -> None:
        while held.seconds_left > 0:
            await asyncio.sleep(min(self._timing.renew_interval, held.seconds_left))
            conflicts = held.conflicts
            try:
                await held.renew()
                self.problem = None
            except KubeError as error:
                self._report(error)
            _SLOW_PATH.labels(self._lease.name).inc(held.conflicts - conflicts)

    def _report(self, error: Exception) -> None:
        cause = str(error) or "the API server did not answer in time"
        if (problem := f"cannot use {self._lease}: {cause}") != self.problem:
            self.problem = problem
            log.warning(f"Cannot use {self._lease}, and will keep trying: {cause}")
