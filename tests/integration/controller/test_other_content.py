"""`reconcilers` and `finalizeOnDeselect` with a playbook and a chart, and a Secret as the resource."""

import pytest

from charts import chart_files, revisions, text
from helpers import Kind, write_project
from watchkeeper.testing import condition, eventually

pytestmark = pytest.mark.slow

ON = {"stage": "on"}
PLAYBOOK = """
- hosts: localhost
  gather_facts: false
  tasks:
    - fail: {msg: "the state is {{ state | default('present') }}"}
      when: broken | default(false)
"""


def test_a_chart_runs_beside_a_failing_playbook_and_leaves_with_the_label(tmp_path, cluster, start_operator):
    kind, finalizer = Kind(), {"name": "example.com/dns", "vars": {"state": "absent"}}
    parts = [
        {"name": "dns", "playbook": "dns.yml", "finalizer": finalizer},
        {"name": "web", "chart": "chart"},
    ]
    watch = kind.watch(reconcilers=parts, selector={"matchLabels": ON}, finalizeOnDeselect=True)
    start_operator(write_project(tmp_path, [watch], chart_files() | {"dns.yml": PLAYBOOK}, [kind]))
    resource = cluster.create(kind.new(spec={"broken": True, "objects": [text("Secret", "data")]}, labels=ON))

    def says(words):
        eventually(lambda: words in condition(cluster.get(resource), "DnsReady")["message"])

    live = cluster.wait_condition(resource, "WebReady")
    says("the state is present")
    assert condition(live, "Ready")["status"] == "False"
    assert (condition(live, "Successful") or {}).get("status") != "True"

    cluster.patch(resource, {"metadata": {"labels": None}})
    says("the state is absent")
    cluster.wait_gone("ConfigMap", "sample")
    assert cluster.find("Secret", "data")
    cluster.patch(resource, {"spec": {"broken": False}})
    eventually(lambda: "finalizers" not in cluster.get(resource)["metadata"])
    assert condition(cluster.get(resource), "Ready")["reason"] == "Deselected"
    assert not revisions(cluster)

    cluster.wait_ready(cluster.patch(resource, {"metadata": {"labels": ON}}))
    assert cluster.find("ConfigMap", "sample")


def test_the_values_of_a_secret_that_is_the_resource_are_masked(tmp_path, cluster, start_operator):
    handler = "def reconcile(secret, client): raise ValueError(secret.raw['data'])"
    watch = {"version": "v1", "kind": "Secret", "handler": "loud:reconcile"}
    operator = start_operator(write_project(tmp_path, [watch], {"loud.py": handler}))
    head = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}}
    encoded = cluster.create(head | {"stringData": {"password": "open-sesame"}})["data"]["password"]
    eventually(lambda: "Run failed" in operator.logs)
    assert encoded not in operator.logs
