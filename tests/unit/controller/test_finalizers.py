import pytest

from watchkeeper.controller.finalizers import Claim, Finalizers
from watchkeeper.kube.selectors import Requirement, Selector

NAME = "example.com/clean-up"
A, B = (Finalizers(Selector((Requirement("shard", "In", (v,)),)), [NAME], [NAME], prunes=False) for v in "ab")
ALL = Finalizers(Selector(), [NAME], [NAME], prunes=False)


def deleted(shard, manager):
    fields = {"f:metadata": {"f:finalizers": {f'v:"{NAME}"': {}}}}
    metadata = {
        "labels": {"shard": shard},
        "finalizers": [NAME, "other.io/x"],
        "deletionTimestamp": "2026-01-01T00:00:00Z",
        "managedFields": [{"manager": manager, "operation": "Update", "fieldsV1": fields}],
    }
    return {"apiVersion": "example.com/v1", "metadata": metadata}


@pytest.mark.parametrize(
    ("shard", "manager", "of_a", "of_b"),
    [
        ("a", A.manager, Claim.FIRST, None),
        ("none", A.manager, Claim.FIRST, None),
        ("b", A.manager, Claim.FIRST, Claim.SECOND),
        ("a", "watchkeeper-controller", Claim.FIRST, Claim.SECOND),
        ("none", "watchkeeper-controller", Claim.SECOND, Claim.SECOND),
        ("a", "velero-server", Claim.FIRST, Claim.SECOND),
        ("a", ALL.manager, Claim.SECOND, None),
    ],
)
def test_who_has_a_claim_and_that_only_one_keeps_it(shard, manager, of_a, of_b):
    resource = deleted(shard, manager)
    assert (A.claims(resource).get(NAME), B.claims(resource).get(NAME)) == (of_a, of_b)
    for winner, loser in ((A, B), (B, A)):
        if winner.claims(resource):
            begun = resource | {
                "metadata": resource["metadata"] | winner.patch_to_begin(resource)["metadata"]
            }
            assert (winner.claims(begun), loser.claims(begun)) == ({NAME: Claim.FIRST}, {})
            assert winner.patch_to_begin(begun) == {}


def test_a_kind_that_is_not_split_costs_no_write():
    for manager in ("watchkeeper-controller", ALL.manager):
        resource = deleted("a", manager)
        assert (ALL.claims(resource), ALL.patch_to_begin(resource)) == ({NAME: Claim.FIRST}, {})
        del resource["metadata"]["deletionTimestamp"]
        assert ALL.patch_to_hold(resource) == {}
