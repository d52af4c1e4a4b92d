"""Replicas divide the resources among themselves, through Leases alone.

Each replica renews a Lease of its own. The table of slots is on the Lease that leader election
would use, and changes only by compare-and-swap. The replicas hold that Lease as a group, so a
rolling switch between the two modes never has both at work.
"""

import asyncio
import hashlib
import re
import secrets
from collections import defaultdict
from collections.abc import Mapping

import structlog
from prometheus_client import Gauge

from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.leases import (
    LEASE,
    Expiry,
    Tenure,
    Timing,
    blank_lease,
    clock,
    held_by,
    holder_of,
    is_identity,
    new_identity,
    store,
)
from watchkeeper.kube.objects import Obj, Ref, annotations
from watchkeeper.manager.coordination import LEADING, ControllerSet, Coordinator
from watchkeeper.manager.slots import SLOTS, Table, next_table, read_table, slot_of, with_table
from watchkeeper.support.metrics import REGISTRY
from watchkeeper.support.tasks import Tasks

log = structlog.get_logger("election")

GROUP_HOLDER = "watchkeeper-shards"
_MEMBER_OF = "watchkeeper.dev/shard-group"
_LEAVING = "watchkeeper.dev/leaving"
_HELD = Gauge(
    "watchkeeper_shard_slots", f"Slots, of {SLOTS}, that this replica holds.", ["name"], registry=REGISTRY
)


class Sharding(Coordinator):
    def __init__(self, client: Client, lease: Ref, timing: Timing, tasks: Tasks) -> None:
        super().__init__(client, lease, timing, tasks)
        self._group = hashlib.sha256(lease.name.encode()).hexdigest()[:32]  # A name may be too long a label.
        self._member_prefix = f"{lease.name[:230]}-"
        self._member: Tenure | None = None
        self._slots: frozenset[int] = frozenset()
        self._expiries: dict[str, Expiry] = defaultdict(Expiry)
        self._absent_since: dict[str, float] = {}
        self._group_valid_until = 0.0
        self._last_look: tuple[object, float] | None = None  # The group's renewal, and when we asked for it.
        _HELD.labels(lease.name).set_function(lambda: len(self._slots))
        LEADING.labels(lease.name).set_function(lambda: bool(self._slots))

    def holds(self, ref: Ref) -> bool:
        return self._seconds_left() > 0 and slot_of(ref) in self._slots

    def _seconds_left(self) -> float:
        return min(self._member.seconds_left, self._group_valid_until - clock()) if self._member else 0.0

    async def _run(self, controllers: ControllerSet) -> None:
        while True:
            # A new name each time: the others may already have shared out the slots of the old one.
            member = self._member = await self._join()
            async with asyncio.TaskGroup() as group:
                renewing = group.create_task(self._keep(member))
                while member.seconds_left > 0:
                    await self._step(member, controllers)
                renewing.cancel()
            log.warning(f"Lost {Ref.of(member.lease)}; ending all runs and joining again")
            await self._hold(frozenset(), controllers)

    async def _join(self) -> Tenure:
        while True:
            lease = blank_lease(self._lease._replace(name=self._member_prefix + secrets.token_hex(5)))
            lease["metadata"]["labels"] = {_MEMBER_OF: self._group}
            sent_at = clock()
            try:
                async with asyncio.timeout(self._timing.renew_deadline / 2):
                    created = await self._client.create(held_by(lease, new_identity(), self._timing.duration))
                return Tenure(self._client, created, sent_at, self._timing)
            except (KubeError, TimeoutError) as error:
                self._report(error)
                await asyncio.sleep(self._timing.poll_interval)

    async def _step(self, member: Tenure, controllers: ControllerSet) -> None:
        if self._leaving:
            member.lease["metadata"]["annotations"] = {_LEAVING: "true"}  # Sent with the next renewal.
        slots, valid_until = self._slots, self._group_valid_until
        try:
            async with asyncio.timeout(self._until_lapse(self._timing.renew_deadline / 2)):
                slots, valid_until = await self._rebalance(member, controllers)
            self.problem = None
        except (KubeError, TimeoutError) as error:
            self._report(error)
            slots &= self._slots
        if self._seconds_left() <= 0:  # Writes were refused meanwhile, so everything starts afresh.
            await self._hold(frozenset(), controllers)
        self._group_valid_until = valid_until
        await self._hold(slots if self._seconds_left() > 0 else frozenset(), controllers)
        await asyncio.sleep(self._until_lapse(self._timing.poll_interval))

    def _until_lapse(self, seconds: float) -> float:
        return min(seconds, self._seconds_left()) if self._slots else seconds

    async def _rebalance(self, member: Tenure, controllers: ControllerSet) -> tuple[frozenset[int], float]:
        """Return our slots, and until when the group surely holds its Lease."""
        me, asked_at = member.lease["metadata"]["name"], clock()
        lease = await self._client.find(self._lease)
        expired = self._expiries[""].has_passed(lease, asked_at)
        is_ours = holder_of(lease) == GROUP_HOLDER
        if not is_ours and not expired:
            self._last_look = None
            return frozenset(), 0.0
        lease = lease or blank_lease(self._lease)
        table = read_table(lease) if is_ours else {}
        # Listed after the table was read, so every replica in the table had made its Lease by then.
        listed = await self._client.list(LEASE, self._lease.namespace, labels=f"{_MEMBER_OF}={self._group}")
        members = {found["metadata"]["name"]: found for found in listed if self._is_member(found)}
        alive = {me} | self._alive(members, table, asked_at)
        staying = {name for name in alive & members.keys() if _LEAVING not in annotations(members[name])}
        busy = {slot_of(ref) for ref in controllers.running()}
        wanted = next_table(
            table, me, alive=alive, staying=staying - {me} if self._leaving else staying, busy=busy
        )
        mine = wanted.get(me, frozenset())
        await self._hold(self._slots & mine, controllers)  # Let go before saying so.

        valid_until = self._valid_until_after_seeing(lease, asked_at) if is_ours else 0.0
        if wanted != table or valid_until - clock() < self._timing.renew_deadline * 0.6:
            sent_at = clock()
            renewed = held_by(with_table(lease, wanted), GROUP_HOLDER, self._timing.duration)
            if await store(self._client, renewed):
                valid_until = sent_at + self._timing.renew_deadline
            else:
                mine &= table.get(me, frozenset())
        for name in members.keys() - alive - table.keys():
            seen = members[name]["metadata"]  # A renewal since the list shows that it is alive after all.
            await self._client.delete(Ref.of(members[name]), uid=seen["uid"], version=seen["resourceVersion"])
        return mine, valid_until

    def _is_member(self, lease: Obj) -> bool:
        """Labels get copied, so the name and the holder must be such as `_join` makes, too."""
        is_named_so = re.fullmatch(re.escape(self._member_prefix) + "[0-9a-f]{10}", lease["metadata"]["name"])
        return bool(is_named_so) and is_identity(holder_of(lease))

    def _valid_until_after_seeing(self, lease: Obj, asked_at: float) -> float:
        """Another replica's renewal counts for us too. It came after the last look that didn't show it."""
        renewal, before = lease["spec"].get("renewTime"), self._last_look
        self._last_look = renewal, asked_at
        if before and before[0] != renewal:
            return max(self._group_valid_until, before[1] + self._timing.renew_deadline)
        return self._group_valid_until

    def _alive(self, members: Mapping[str, Obj], table: Table, asked_at: float) -> set[str]:
        for name in self._expiries.keys() - members.keys() - {""}:
            del self._expiries[name]
        # One whose Lease was deleted may not know it yet.
        self._absent_since = {
            name: self._absent_since.get(name, clock()) for name in table.keys() - members.keys()
        }
        lately = {
            name for name, since in self._absent_since.items() if asked_at - since < self._timing.duration
        }
        return lately | {
            name for name, lease in members.items() if not self._expiries[name].has_passed(lease, asked_at)
        }

    async def _hold(self, slots: frozenset[int], controllers: ControllerSet) -> None:
        lost, gained = self._slots - slots, slots - self._slots
        self._slots = slots
        if lost:
            await controllers.give_up(lambda ref: slot_of(ref) in lost)
        if gained:
            controllers.take(lambda ref: slot_of(ref) in gained)
        if lost or gained:
            log.info(f"Holding {len(slots)} of {SLOTS} slots")

    async def _resign(self) -> None:
        if self._member is None:
            return
        own, uid = Ref.of(self._member.lease), self._member.lease["metadata"]["uid"]
        self._member = None
        while (lease := await self._client.find(self._lease)) and holder_of(lease) == GROUP_HOLDER:
            table = {name: slots for name, slots in read_table(lease).items() if name != own.name}
            holder, duration = (GROUP_HOLDER, self._timing.duration) if table else ("", 1)
            if await store(self._client, held_by(with_table(lease, table), holder, duration)):
                break
        await self._client.delete(own, uid=uid)
