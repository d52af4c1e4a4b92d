"""What a sharded replica does next, given the Leases that it read and the time. There is no I/O here."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from watchkeeper.kube.leases import Observation, Timing, held_by, holder_of, is_identity
from watchkeeper.kube.objects import Obj, annotations, without
from watchkeeper.manager.slots import Table, next_table, read_table, with_table

GROUP_HOLDER = "watchkeeper-shards"
LEAVING = "watchkeeper.dev/leaving"
_RENEW_BELOW = 0.6  # The group's Lease is renewed when less than this part of the renew deadline is left.


class Poll(NamedTuple):
    """The group's Lease, and the members' Leases by name as they were listed after it."""

    lease: Obj
    members: Mapping[str, Obj]
    asked_at: float  # When the first read was sent.
    answered_at: float  # When the last answer came.


@dataclass(frozen=True)
class Seen:
    """What a replica remembers from its earlier polls."""

    members: Mapping[str, Observation] = field(default_factory=dict)
    renewal: tuple[object, float] | None = None  # The group's renewTime, and when it was last asked for.


class Rebalance(NamedTuple):
    seen: Seen
    write: Table | None  # The table to renew the group's Lease with, if a write is due.
    slots: frozenset[int]  # This replica's slots, once that write has succeeded.
    sure_slots: frozenset[int]  # Those that it has even if the write loses a race.
    valid_until: float  # Until when the group surely holds its Lease, without that write.
    dead: Collection[str]  # The members whose Leases are to be deleted.


def rebalance(
    seen: Seen,
    poll: Poll,
    timing: Timing,
    *,
    me: str,
    leaving: bool,
    busy: Collection[int],
    valid_until: float,
) -> Rebalance:
    """The group must hold the Lease already, or be free to acquire it. Runs are under way in `busy` slots."""
    is_ours = holder_of(poll.lease) == GROUP_HOLDER
    table = read_table(poll.lease) if is_ours else {}
    observed = _observe_members(seen.members, poll, table, timing)
    alive = {me} | {name for name, each in observed.items() if not each.has_expired(poll.asked_at)}
    staying = {name for name in alive & poll.members.keys() if LEAVING not in annotations(poll.members[name])}
    wanted = next_table(table, me, alive=alive, staying=staying - {me} if leaving else staying, busy=busy)
    slots = wanted.get(me, frozenset())

    renewal = (poll.lease["spec"].get("renewTime"), poll.asked_at) if is_ours else None
    if renewal is None:
        valid_until = 0.0
    elif seen.renewal and seen.renewal[0] != renewal[0]:
        # Another replica's renewal counts for us too. It came after the last poll that didn't show it.
        valid_until = max(valid_until, seen.renewal[1] + timing.renew_deadline)
    is_due = wanted != table or valid_until - poll.answered_at < timing.renew_deadline * _RENEW_BELOW
    return Rebalance(
        Seen(observed, renewal or seen.renewal),
        wanted if is_due else None,
        slots,
        slots & table.get(me, frozenset()),
        valid_until,
        poll.members.keys() - alive - table.keys(),
    )


def without_member(lease: Obj, name: str, timing: Timing) -> Obj:
    """Return the group's Lease with that member's slots free. The last member to leave releases it."""
    table = without(read_table(lease), name)
    holder, duration = (GROUP_HOLDER, timing.duration) if table else ("", 1)
    return held_by(with_table(lease, table), holder, duration)


def is_member(lease: Obj, prefix: str) -> bool:
    """Labels get copied, so the name and the holder must also have the forms that a replica gives them."""
    is_named_so = re.fullmatch(re.escape(prefix) + "[0-9a-f]{10}", lease["metadata"]["name"])
    return bool(is_named_so) and is_identity(holder_of(lease))


def _observe_members(
    before: Mapping[str, Observation], poll: Poll, table: Table, timing: Timing
) -> dict[str, Observation]:
    observed = {}
    for name in poll.members.keys() | table.keys():
        last = before.get(name, Observation())
        if name in poll.members:
            observed[name] = last.after(poll.members[name], poll.answered_at)
        else:  # A replica whose Lease was deleted may not know it yet, so it gets one more duration.
            reprieve = Observation(None, poll.answered_at, timing.duration)
            observed[name] = last if last.spec is None else reprieve
    return observed
