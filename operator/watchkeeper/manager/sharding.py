"""Replicas divide the resources among themselves, through Leases alone.

Each replica renews a Lease of its own. The table of slots is on the Lease that leader election
would use, and changes only by compare-and-swap. The replicas hold that Lease as a group, so a
rolling switch between the two modes never has both at work.
"""

import asyncio
import hashlib
import secrets
from dataclasses import replace

import structlog

from watchkeeper.kube import leases
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.leases import LEASE, HeldLease, Timing, clock, held_by, holder_of
from watchkeeper.kube.objects import Ref
from watchkeeper.manager import rebalancing
from watchkeeper.manager.coordination import LEADING, ControllerSet, Coordinator
from watchkeeper.manager.rebalancing import GROUP_HOLDER, LEAVING, Poll, Seen, rebalance
from watchkeeper.manager.slots import SLOTS, slot_of, with_table
from watchkeeper.support.metrics import gauge
from watchkeeper.support.tasks import Tasks

log = structlog.get_logger("election")

_MEMBER_OF = "watchkeeper.dev/shard-group"
_HELD = gauge("watchkeeper_shard_slots", f"Slots, of {SLOTS}, that this replica holds.", ["name"])


class Sharding(Coordinator):
    def __init__(self, client: Client, lease: Ref, timing: Timing, tasks: Tasks) -> None:
        super().__init__(client, lease, timing, tasks)
        self._group = hashlib.sha256(lease.name.encode()).hexdigest()[:32]  # Labels are shorter than names.
        self._member_prefix = f"{lease.name[:230]}-"
        self._member: HeldLease | None = None
        self._slots: frozenset[int] = frozenset()
        self._seen = Seen()
        self._group_valid_until = 0.0
        _HELD.labels(lease.name).set_function(lambda: len(self._slots))
        LEADING.labels(lease.name).set_function(lambda: bool(self._slots))

    def holds(self, ref: Ref) -> bool:
        return self._seconds_left() > 0 and slot_of(ref) in self._slots

    def holds_any(self) -> bool:
        return self._seconds_left() > 0 and bool(self._slots)

    def keeps(self, ref: Ref) -> bool:
        return slot_of(ref) in self._slots

    def _seconds_left(self) -> float:
        return min(self._member.seconds_left, self._group_valid_until - clock()) if self._member else 0.0

    async def _run(self, controllers: ControllerSet) -> None:
        while True:
            member = self._member = await self._acquire()
            async with asyncio.TaskGroup() as group:
                renewing = group.create_task(self._renew_until_lost(member))
                while member.seconds_left > 0:
                    await self._step(member, controllers)
                renewing.cancel()
            log.warning(f"Lost {Ref.of(member.lease)}; ending all runs and joining again")
            await self._hold(frozenset(), controllers)

    async def _try_to_acquire(self) -> HeldLease:
        """Join under a new name, since the others may already have shared out the slots of the old one."""
        lease = leases.blank_lease(self._lease._replace(name=self._member_prefix + secrets.token_hex(5)))
        lease["metadata"]["labels"] = {_MEMBER_OF: self._group}
        sent_at = clock()
        created = await self._client.create(held_by(lease, leases.new_identity(), self._timing.duration))
        return HeldLease(self._client, created, sent_at, self._timing)

    async def _step(self, member: HeldLease, controllers: ControllerSet) -> None:
        if self._leaving:
            member.lease["metadata"]["annotations"] = {LEAVING: "true"}  # The next renewal sends it.
        slots, valid_until = self._slots, self._group_valid_until
        try:
            async with asyncio.timeout(self._until_lapse(self._timing.renew_deadline / 2)):
                slots, valid_until = await self._rebalance(member, controllers)
            self.problem = None
        except (KubeError, TimeoutError) as error:
            self._report(error)
            slots &= self._slots
        if self._seconds_left() <= 0:  # Runs had their writes refused meanwhile, so all must run again.
            await self._hold(frozenset(), controllers)
        self._group_valid_until = valid_until
        await self._hold(slots if self._seconds_left() > 0 else frozenset(), controllers)
        await asyncio.sleep(self._until_lapse(self._timing.poll_interval))

    def _until_lapse(self, seconds: float) -> float:
        return min(seconds, self._seconds_left()) if self._slots else seconds

    async def _rebalance(self, member: HeldLease, controllers: ControllerSet) -> tuple[frozenset[int], float]:
        """Return our slots, and until when the group surely holds its Lease."""
        asked_at = clock()
        is_free, lease = await self._may_acquire(GROUP_HOLDER)
        if not is_free:
            self._seen = replace(self._seen, renewal=None)
            return frozenset(), 0.0
        # The list comes after the table was read, so every replica in the table has made its Lease by then.
        listed = await self._client.list(LEASE, self._lease.namespace, labels=f"{_MEMBER_OF}={self._group}")
        members = {
            each["metadata"]["name"]: each
            for each in listed
            if rebalancing.is_member(each, self._member_prefix)
        }
        step = rebalance(
            self._seen,
            Poll(lease, members, asked_at, clock()),
            self._timing,
            me=member.lease["metadata"]["name"],
            leaving=self._leaving,
            busy={slot_of(ref) for ref in controllers.running()},
            valid_until=self._group_valid_until,
        )
        self._seen, slots, valid_until = step.seen, step.sure_slots, step.valid_until
        # A slot must be out of use before the table says that it is free.
        await self._hold(self._slots & step.slots, controllers)
        if step.write is not None:
            sent_at = clock()
            renewed = held_by(with_table(lease, step.write), GROUP_HOLDER, self._timing.duration)
            if await leases.store(self._client, renewed):
                slots, valid_until = step.slots, sent_at + self._timing.renew_deadline
        for name in step.dead:
            seen = members[name]["metadata"]  # A renewal since the list shows that it is alive after all.
            await self._client.delete(Ref.of(members[name]), uid=seen["uid"], version=seen["resourceVersion"])
        return slots, valid_until

    async def _hold(self, slots: frozenset[int], controllers: ControllerSet) -> None:
        lost, gained = self._slots - slots, slots - self._slots
        self._slots = slots
        if lost:
            await controllers.hand_over(lambda ref: slot_of(ref) in lost)
        if gained:
            controllers.take_over(lambda ref: slot_of(ref) in gained)
            controllers.fetch_missing()
        if lost or gained:
            log.info(f"Holding {len(slots)} of {SLOTS} slots")

    async def _release(self) -> None:
        if self._member is None:
            return
        own, uid = Ref.of(self._member.lease), self._member.lease["metadata"]["uid"]
        self._member = None
        while (lease := await self._client.find(self._lease)) and holder_of(lease) == GROUP_HOLDER:
            if await leases.store(self._client, rebalancing.without_member(lease, own.name, self._timing)):
                break
        await self._client.delete(own, uid=uid)
