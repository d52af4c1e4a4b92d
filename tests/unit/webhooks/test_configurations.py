from pathlib import Path

import pytest

from watchkeeper.backends.ansible.declaration import Playbook
from watchkeeper.kube.objects import GVK
from watchkeeper.project.watches.webhooks import Webhook
from watchkeeper.webhooks.configurations import entries

POD, WIDGET = GVK("", "v1", "Pod"), GVK("example.com", "v1", "Widget")
NAME = "kubernetes.io/metadata.name"
NOT_SYSTEM = {"key": NAME, "operator": "NotIn", "values": ["kube-system"]}
NOT_DEV = {"key": NAME, "operator": "NotIn", "values": ["dev"]}
ONLY_SYSTEM = {"matchLabels": {NAME: "kube-system"}}


def build(*kinds, **keys):
    webhook = Webhook("validating", Playbook(Path("check.yml")), "/check", "watches.yaml:1", **keys)
    return entries([(gvk, webhook) for gvk in kinds], dict.fromkeys(kinds, "things"), lambda _: {}, "shop")


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (None, {"matchExpressions": [NOT_SYSTEM]}),
        ({"matchLabels": {"a": "b"}}, {"matchLabels": {"a": "b"}, "matchExpressions": [NOT_SYSTEM]}),
        ({"matchExpressions": [NOT_DEV]}, {"matchExpressions": [NOT_DEV, NOT_SYSTEM]}),
        (ONLY_SYSTEM, ONLY_SYSTEM),
        ({}, None),
    ],
)
def test_kube_system_is_left_out_unless_asked_for(given, wanted):
    assert build(POD, namespace_selector=given)[0].get("namespaceSelector") == wanted


def test_the_operators_label_exempts_its_pods_but_no_custom_resource():
    pod, widget = build(POD, WIDGET)
    own = {"key": "watchkeeper.dev/operator", "operator": "NotIn", "values": ["shop"]}
    assert pod["objectSelector"] == {"matchExpressions": [own]}
    assert "objectSelector" not in widget


def test_webhooks_of_one_kind_get_different_names():
    assert [each["name"] for each in build(POD, POD)] == [
        "vpod-v1.watchkeeper.dev",
        "vpod-v1-2.watchkeeper.dev",
    ]
