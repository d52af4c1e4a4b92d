"""Leases, by client-go's rules, so that a Go program and we can share one.

No two clocks are compared. A holder counts from when it sent its last renewal; the others count
from when they first saw that renewal. So the holder's time always runs out first.
"""

import asyncio
import math
import re
import socket
import time
import uuid
from dataclasses import dataclass

from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import ApiError, Unreachable
from watchkeeper.kube.objects import GVK, Obj, Ref
from watchkeeper.support.timestamps import timestamp

LEASE = GVK("coordination.k8s.io", "v1", "Lease")


def clock() -> float:
    """Unlike time.monotonic, this goes on while the machine is suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def new_identity() -> str:
    return f"{socket.gethostname()}_{uuid.uuid4()}"


def is_identity(holder: str) -> bool:
    """Tell whether `new_identity` could have made it."""
    return bool(re.fullmatch(r".*_[0-9a-f-]{36}", holder))


@dataclass(frozen=True)
class Timing:
    duration: float = 15.0  # How long the others wait.
    renew_deadline: float = 10.0  # How long the holder goes on without a renewal.

    @property
    def renew_interval(self) -> float:
        return self.renew_deadline / 5

    @property
    def poll_interval(self) -> float:
        return min(1.0, self.renew_interval)


def holder_of(lease: Obj | None) -> str:
    return (lease or {}).get("spec", {}).get("holderIdentity") or ""


def blank_lease(ref: Ref) -> Obj:
    metadata = {"name": ref.name, "namespace": ref.namespace}
    return {"apiVersion": LEASE.api_version, "kind": LEASE.kind, "metadata": metadata, "spec": {}}


def held_by(lease: Obj, holder: str, duration: float) -> Obj:
    """Return the Lease renewed by, or passed to, this holder. An empty one releases it."""
    now, old = timestamp(precision="microseconds"), lease.get("spec") or {}
    spec = old | {"holderIdentity": holder, "leaseDurationSeconds": math.ceil(duration), "renewTime": now}
    if holder and holder != holder_of(lease):
        spec |= {"acquireTime": now, "leaseTransitions": old.get("leaseTransitions", -1) + 1}
    return lease | {"spec": spec}


async def store(client: Client, lease: Obj) -> Obj | None:
    """Write the Lease. Return None if someone else changed it since it was read."""
    try:
        return await (client.replace if "resourceVersion" in lease["metadata"] else client.create)(lease)
    except ApiError as error:
        if error.status == 409 or (error.status == 404 and "resourceVersion" in lease["metadata"]):
            return None
        raise


@dataclass(frozen=True)
class Observation:
    """Someone else's Lease as it was last read, and since when it has been so."""

    spec: object = ()  # None for a Lease that does not exist, and () before the first read.
    since: float = 0.0
    duration: float = 0.0  # Zero if nobody holds it.

    def after(self, lease: Obj | None, now: float) -> "Observation":
        """Return the observation after a read that was answered `now`."""
        spec = lease and lease.get("spec")
        if spec == self.spec:
            return self
        if lease is None:  # Deleting a Lease doesn't stop its holder any sooner.
            return Observation(None, now, self.duration)
        return Observation(spec, now, spec.get("leaseDurationSeconds", 0) if spec and holder_of(lease) else 0)

    def has_expired(self, asked_at: float) -> bool:
        """`asked_at` is when the last read was sent, since the Lease may have been renewed just after."""
        return not self.duration or asked_at - self.since >= self.duration


def may_acquire(lease: Obj | None, observed: Observation, identity: str, asked_at: float) -> bool:
    return holder_of(lease) == identity or observed.has_expired(asked_at)


def deadline_after_renewal(deadline: float, sent_at: float, answered_at: float, timing: Timing) -> float:
    """A renewal counts from when it was sent, and not at all if its answer came after the old deadline."""
    return sent_at + timing.renew_deadline if answered_at < deadline else deadline


class HeldLease:
    """A Lease that this process has acquired. Once its deadline has passed, it must be acquired anew."""

    def __init__(self, client: Client, lease: Obj, sent_at: float, timing: Timing) -> None:
        self.lease = lease
        self.conflicts = 0
        self._client = client
        self._timing = timing
        self._holder = holder_of(lease)
        self._deadline = sent_at + timing.renew_deadline

    @property
    def seconds_left(self) -> float:
        return self._deadline - clock()

    async def renew(self) -> None:
        """Raises KubeError. If the Lease has been taken or deleted, the deadline passes at once."""
        try:
            # The limit is half the deadline, so that one stalled call leaves time for another.
            async with asyncio.timeout(min(self.seconds_left, self._timing.renew_deadline / 2)):
                if not await self._extend():
                    self.conflicts += 1
                    live = await self._client.find(Ref.of(self.lease))
                    if live is None or holder_of(live) != self._holder:
                        self._deadline = 0.0
                        return
                    self.lease = live
                    await self._extend()
        except TimeoutError:
            raise Unreachable("the API server did not answer in time") from None

    async def _extend(self) -> bool:
        """Return False after a conflict."""
        sent_at = clock()
        if self.seconds_left <= 0:
            return True
        renewed = await store(self._client, held_by(self.lease, self._holder, self._timing.duration))
        if renewed:
            self.lease = renewed
            self._deadline = deadline_after_renewal(self._deadline, sent_at, clock(), self._timing)
        return renewed is not None
