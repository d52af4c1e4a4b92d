"""What `operator handback` takes from a resource, and from which resources."""

from types import SimpleNamespace

import pytest

from watchkeeper.controller.finalizers import Finalizers
from watchkeeper.kube.selectors import Selector
from watchkeeper.tools.handback import is_served, leftovers

PRUNE = "watchkeeper.dev/prune"


def resource(status=None, **metadata):
    return {"apiVersion": "example.com/v1", "kind": "Site", "metadata": metadata, "status": status}


@pytest.mark.parametrize(
    ("reasons", "removed"),
    [
        ({"Ready": "RunRefused", "Stalled": "RunRefused", "Failure": "Failed"}, ["Ready", "Stalled"]),
        ({"Reconciling": "RunWaiting", "Ready": "Waiting"}, ["Reconciling", "Ready"]),
        ({"Paused": "PausedByAnnotation", "UpToDate": "AwaitingTurn"}, ["Paused", "UpToDate"]),
        ({"Healthy": "WorkloadsNotReady", "RanOnce": "RunOnce"}, ["Healthy"]),
        ({"Ready": "Waiting", "Healthy": "Probed", "Paused": "Own", "UpToDate": "Own"}, []),
    ],
)
def test_only_our_conditions_go(reasons, removed):
    conditions = [{"type": type_, "reason": reason} for type_, reason in reasons.items()]
    assert leftovers(resource({"conditions": conditions})) == removed


@pytest.mark.parametrize(("manager", "is_removed"), [("watchkeeper-controller", True), ("a-role", False)])
def test_the_generation_goes_only_if_we_set_it(manager, is_removed):
    fields = [{"manager": manager, "fieldsV1": {"f:status": {"f:observedGeneration": {}}}}]
    found = leftovers(resource({"observedGeneration": 1}, managedFields=fields))
    assert found == ["status.observedGeneration"] * is_removed


@pytest.mark.parametrize(
    ("tier", "setter", "expected"),
    [("ours", "ours", True), ("ours", "other", True), ("other", "ours", True), ("other", "other", False)],
)
def test_the_resources_of_an_operator_with_another_selector_are_left_alone(tier, setter, expected):
    manager = Finalizers(Selector.parse(f"tier={setter}"), (), (), prunes=True).manager
    fields = [{"manager": manager, "fieldsV1": {"f:metadata": {"f:finalizers": {f'v:"{PRUNE}"': {}}}}}]
    site = resource(labels={"tier": tier}, finalizers=[PRUNE], managedFields=fields)
    assert is_served(SimpleNamespace(selector=Selector.parse("tier=ours")), site) is expected
