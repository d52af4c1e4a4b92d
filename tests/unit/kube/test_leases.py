"""When a Lease may be acquired, and how long its holder may act."""

import pytest

from watchkeeper.kube.leases import (
    LEASE,
    Observation,
    Timing,
    blank_lease,
    deadline_after_renewal,
    held_by,
    is_identity,
    may_acquire,
    new_identity,
)
from watchkeeper.kube.objects import Ref


def lease(holder="other", renewed="first", duration=15):
    return {"spec": {"holderIdentity": holder, "renewTime": renewed, "leaseDurationSeconds": duration}}


# Each read is (asked at, answered at, the Lease). The decision follows the last.
READS = {
    "there is none": ([(100, 100, None)], True),
    "it was released": (
        [
            (
                100,
                100,
                lease(),
            ),
            (101, 101, lease("")),
        ],
        True,
    ),
    "it has no spec": ([(100, 100, {"metadata": {}})], True),
    "it has no duration": ([(100, 100, {"spec": {"holderIdentity": "other"}})], True),
    "it is ours": ([(100, 100, lease("me"))], True),
    "an old renewTime is not trusted": ([(100, 100, lease(renewed="1999-01-01T00:00:00Z"))], False),
    "just short of its duration": ([(100, 100, lease()), (114.9, 114.9, lease())], False),
    "unchanged for its duration": ([(100, 100, lease()), (110, 110, lease()), (115, 115, lease())], True),
    "its own duration counts": ([(100, 100, lease(duration=60)), (159, 159, lease(duration=60))], False),
    "a renewal starts the count again": ([(100, 100, lease()), (115, 115, lease(renewed="second"))], False),
    "a new holder starts it again": ([(100, 100, lease()), (115, 115, lease("third"))], False),
    "the count starts at the first answer": ([(100, 105, lease()), (119, 119, lease())], False),
    "the count ends at the last question": ([(100, 100, lease()), (114, 130, lease())], False),
    "it was deleted under its holder": ([(100, 100, lease()), (110, 110, None), (124, 124, None)], False),
    "it stayed deleted for its duration": ([(100, 100, lease()), (110, 110, None), (125, 125, None)], True),
    "it was released and then deleted": ([(100, 100, lease("")), (101, 101, None)], True),
}


@pytest.mark.parametrize(("reads", "expected"), READS.values(), ids=READS)
def test_a_lease_may_be_acquired_once_its_holder_must_have_stopped(reads, expected):
    observed = Observation()
    for _, answered_at, found in reads:
        observed = observed.after(found, answered_at)
    asked_at, _, found = reads[-1]
    assert may_acquire(found, observed, "me", asked_at) is expected


@pytest.mark.parametrize(
    ("sent_at", "answered_at", "expected"),
    [(102, 102, 112), (102, 109.9, 112), (102, 110, 110), (109, 111, 110)],
)
def test_a_renewal_counts_from_its_sending_if_it_is_answered_in_time(sent_at, answered_at, expected):
    assert deadline_after_renewal(110, sent_at, answered_at, Timing(15, 10)) == expected


@pytest.mark.parametrize(
    ("before", "holder", "transitions", "is_acquired"),
    [("a", "a", 3, False), ("a", "b", 4, True), ("", "a", 4, True), ("a", "", 3, False)],
)
def test_only_a_new_holder_is_a_transition(before, holder, transitions, is_acquired):
    old = {"holderIdentity": before, "leaseTransitions": 3, "acquireTime": "then", "preferredHolder": "x"}
    spec = held_by({"spec": old}, holder, 4.2)["spec"]
    assert spec == {
        "holderIdentity": holder,
        "leaseDurationSeconds": 5,
        "leaseTransitions": transitions,
        "acquireTime": spec["renewTime"] if is_acquired else "then",
        "renewTime": spec["renewTime"],
        "preferredHolder": "x",
    }


def test_a_new_lease_has_had_no_transition():
    spec = held_by(blank_lease(Ref(LEASE, "default", "lock")), new_identity(), 15)["spec"]
    assert spec["leaseTransitions"] == 0 and is_identity(spec["holderIdentity"])
