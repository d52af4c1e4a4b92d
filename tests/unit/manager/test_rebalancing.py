"""A sharded replica's decisions, as tables and in a simulated group."""

import itertools
import random

import pytest

from watchkeeper.kube.leases import Timing, holder_of
from watchkeeper.manager.rebalancing import LEAVING, Poll, Seen, is_member, rebalance, without_member
from watchkeeper.manager.slots import SLOTS, read_table, with_table

TIMING = Timing(duration=15, renew_deadline=10)
ALL, NONE = frozenset(range(SLOTS)), frozenset()
LOW, HIGH = frozenset(range(SLOTS // 2)), frozenset(range(SLOTS // 2, SLOTS))
HALVES = {"a": LOW, "b": HIGH}
IDENTITY = "pod_0b9c2f0e-7a52-4c3e-9d55-3f1f6c1d2e4a"


def group(table, renewed=0, holder="watchkeeper-shards"):
    return with_table({"metadata": {}, "spec": {"holderIdentity": holder, "renewTime": renewed}}, table)


def member(renewed=0, leaving=False):
    spec = {"holderIdentity": IDENTITY, "leaseDurationSeconds": 15, "renewTime": renewed}
    return {"metadata": {"annotations": {LEAVING: "true"} if leaving else {}}, "spec": spec}


def poll(at, lease, names="ab", **members):
    return Poll(lease, {name: member() for name in names} | members, at, at)


def decide(*polls, leaving=False, busy=(), valid_until=1000):
    """Return what the replica `a` decides after the last poll."""
    seen = Seen()
    for each in polls:
        step = rebalance(seen, each, TIMING, me="a", leaving=leaving, busy=busy, valid_until=valid_until)
        seen = step.seen
    return step


def twice(seconds, lease, names="ab", **members_later):
    return poll(100, lease, names), poll(100 + seconds, lease, names, **members_later)


# The polls, the replica's state, the table that it writes, and its slots if that write loses a race.
TABLES = {
    "alone, it takes all": ([poll(100, group({}), "a")], {}, {"a": ALL}, NONE),
    "it leaves a share for a member": ([poll(100, group({}))], {}, {"a": LOW}, NONE),
    "equal shares need no write": ([poll(100, group(HALVES))], {}, None, LOW),
    "it frees a newcomer's share": ([poll(100, group({"a": ALL}))], {}, {"a": LOW}, LOW),
    "it frees idle slots": ([poll(100, group({"a": ALL}))], {"busy": HIGH}, {"a": HIGH}, HIGH),
    "it takes nothing from the living": ([poll(100, group({"b": ALL}))], {}, None, NONE),
    "a silent member keeps its slots": (twice(14.9, group(HALVES)), {}, None, LOW),
    "an expired member loses them": (twice(15, group(HALVES)), {}, {"a": ALL}, LOW),
    "a renewed member keeps them": (twice(15, group(HALVES), b=member(renewed=1)), {}, None, LOW),
    "a deleted member keeps them at first": (twice(14.9, group(HALVES), "a"), {}, None, LOW),
    "a deleted member loses them later": (twice(15, group(HALVES), "a"), {}, {"a": ALL}, LOW),
    "a deletion starts the count again": (
        [poll(100, group(HALVES)), poll(114, group(HALVES), "a"), poll(128, group(HALVES), "a")],
        {},
        None,
        LOW,
    ),
    "it takes what a leaving member freed": (
        [poll(100, group({"a": LOW, "b": {511}}), b=member(leaving=True))],
        {},
        {"a": ALL - {511}, "b": {511}},
        LOW,
    ),
    "leaving, it keeps only busy slots": (
        [poll(100, group(HALVES))],
        {"leaving": True, "busy": {7}},
        {"a": {7}, "b": HIGH},
        {7},
    ),
    "without its own Lease it keeps none": ([poll(100, group(HALVES), "b")], {}, {"b": HIGH}, NONE),
    "a table that a leader left is void": ([poll(100, group({"b": ALL}, holder="x"))], {}, {"a": LOW}, NONE),
}


@pytest.mark.parametrize(("polls", "state", "written", "sure"), TABLES.values(), ids=TABLES)
def test_the_next_table(polls, state, written, sure):
    step = decide(*polls, **state)
    assert (step.write, step.sure_slots) == (written, sure)
    assert step.slots == (sure if written is None else written.get("a", NONE))


# The polls, until when the group's Lease was known to be held before and after them, and whether to renew it.
RENEWALS = {
    "enough time is left": ([poll(100, group(HALVES))], 106, 106, False),
    "time is short": ([poll(100, group(HALVES))], 105.9, 105.9, True),
    "a first sight proves nothing": ([poll(100, group(HALVES))], 0, 0, True),
    "an unchanged Lease proves nothing": (twice(1, group(HALVES)), 0, 0, True),
    "another's renewal counts": ([poll(100, group(HALVES)), poll(101, group(HALVES, 1))], 0, 110, False),
    "but only from the poll before": ([poll(100, group(HALVES)), poll(109, group(HALVES, 1))], 0, 110, True),
    "it never shortens our own": ([poll(100, group(HALVES)), poll(101, group(HALVES, 1))], 111, 111, False),
    "a released Lease is not held": ([poll(100, group(HALVES, holder=""))], 110, 0, True),
}


@pytest.mark.parametrize(("polls", "before", "after", "renews"), RENEWALS.values(), ids=RENEWALS)
def test_how_long_the_group_holds_its_lease(polls, before, after, renews):
    step = decide(*polls, valid_until=before)
    assert (step.valid_until, step.write is not None) == (after, renews)


@pytest.mark.parametrize(
    ("seconds", "table", "dead"), [(14, {"a": ALL}, set()), (15, {"a": ALL}, {"b"}), (15, HALVES, set())]
)
def test_a_members_lease_is_deleted_once_it_has_expired_and_left_the_table(seconds, table, dead):
    assert decide(*twice(seconds, group(table))).dead == dead


@pytest.mark.parametrize(
    ("table", "left", "holder", "duration"),
    [(HALVES, {"b": HIGH}, "watchkeeper-shards", 15), ({"a": ALL}, {}, "", 1)],
)
def test_the_last_member_to_leave_releases_the_lease(table, left, holder, duration):
    lease = without_member(group(table), "a", TIMING)
    assert (read_table(lease), holder_of(lease), lease["spec"]["leaseDurationSeconds"]) == (
        left,
        holder,
        duration,
    )


@pytest.mark.parametrize(
    ("name", "holder", "expected"),
    [
        ("my.lock-0123456789", IDENTITY, True),
        ("my-lock-0123456789", IDENTITY, False),
        ("my.lock-0123456789a", IDENTITY, False),
        ("my.lock-0123456789", "someone", False),
    ],
)
def test_only_a_lease_that_a_replica_could_have_made_is_a_member(name, holder, expected):
    assert is_member({"metadata": {"name": name}, "spec": {"holderIdentity": holder}}, "my.lock-") is expected


class Group:
    """Replicas that act on their decisions, with Leases in memory and one clock."""

    def __init__(self):
        self.now, self.lease, self.members = 100.0, group({}, holder=""), {}
        self.holdings = {}  # Each replica's slots, and until when it acts on them.

    def replica(self, me):
        """It yields wherever a real one waits for the API server, and ends when its own Lease lapses."""
        seen, slots, valid_until = Seen(), NONE, 0.0
        self.members[me], deadline = member(self.now), self.now + TIMING.renew_deadline
        while self.now < deadline and me in self.members:
            self.members[me], deadline = member(self.now), self.now + TIMING.renew_deadline
            asked_at, lease = self.now, self.lease
            yield
            members = dict(self.members)
            yield
            found = Poll(lease, members, asked_at, self.now)
            step = rebalance(seen, found, TIMING, me=me, leaving=False, busy=(), valid_until=valid_until)
            self.holdings[me] = slots & step.slots, min(deadline, valid_until)
            seen, slots, valid_until, sent_at = step.seen, step.sure_slots, step.valid_until, self.now
            yield
            if step.write is not None and self.lease is lease:
                self.lease = group(step.write, renewed=self.now)
                slots, valid_until = step.slots, sent_at + TIMING.renew_deadline
            for name in step.dead:
                if self.members.get(name) is members[name]:
                    del self.members[name]
            yield
            self.holdings[me] = slots, min(deadline, valid_until)

    def held(self):
        return [slots for slots, until in self.holdings.values() if self.now < until]


@pytest.mark.parametrize("seed", range(8))
def test_no_slot_has_two_holders_through_stalls_and_crashes_and_all_are_held_afterwards(seed):
    chance, world = random.Random(seed), Group()
    names = (f"{chance.random():.6f}" for _ in itertools.count())
    replicas, stalled_until = [world.replica(next(names)) for _ in range(3)], [0.0] * 3
    while world.now < 340:
        world.now += chance.uniform(0, 0.3)
        index = chance.randrange(3)
        fault = chance.random() if world.now < 260 else 1
        if fault < 0.01:
            stalled_until[index] = world.now + chance.uniform(1, 25)
        elif fault < 0.015:
            replicas[index] = world.replica(next(names))
        elif fault < 0.02 and world.members:
            del world.members[chance.choice(sorted(world.members))]
        elif world.now >= stalled_until[index] and next(replicas[index], "lapsed"):
            replicas[index] = world.replica(next(names))
        held = world.held()
        assert sum(map(len, held)) == len(NONE.union(*held)), f"a slot has two holders at {world.now}"
    assert sorted(map(len, filter(None, world.held()))) == [170, 171, 171]
