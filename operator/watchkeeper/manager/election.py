"""One replica reconciles; the others stand by with warm caches."""

import structlog

from watchkeeper.kube.client import Client
from watchkeeper.kube.leases import HeldLease, Timing, clock, held_by, holder_of, new_identity, store
from watchkeeper.kube.objects import Ref
from watchkeeper.manager.coordination import LEADING, ControllerSet, Coordinator
from watchkeeper.support.tasks import Tasks

log = structlog.get_logger("election")


class LeaderElector(Coordinator):
    def __init__(self, client: Client, lease: Ref, timing: Timing, tasks: Tasks) -> None:
        super().__init__(client, lease, timing, tasks)
        self._identity = new_identity()
        self._held: HeldLease | None = None
        self._last_leader = ""
        LEADING.labels(lease.name).set_function(self.holds_any)

    def holds(self, ref: Ref) -> bool:
        return self.holds_any()

    def holds_any(self) -> bool:
        return self._held is not None and self._held.seconds_left > 0

    async def _run(self, controllers: ControllerSet) -> None:
        while True:
            self._held = await self._acquire()
            log.info(f"Became the leader, through {self._lease}")
            controllers.take_over(lambda _: True)
            await self._renew_until_lost(self._held)
            log.warning(f"Lost {self._lease}; ending all runs and standing again")
            await controllers.hand_over(lambda _: True)

    async def _try_to_acquire(self) -> HeldLease | None:
        if self._leaving:
            return None
        is_free, lease = await self._may_acquire(self._identity)
        sent_at, taken, holder = clock(), None, holder_of(lease)
        if is_free:
            taken = await store(self._client, held_by(lease, self._identity, self._timing.duration))
        elif holder and holder != self._last_leader:
            log.info(f"Standing by: {holder} holds {self._lease}")
        self._last_leader, self.problem = holder, None
        return HeldLease(self._client, taken, sent_at, self._timing) if taken else None

    async def _release(self) -> None:
        self._held = None
        lease = await self._client.find(self._lease)
        if lease and holder_of(lease) == self._identity:
            await store(self._client, held_by(lease, "", duration=1))
