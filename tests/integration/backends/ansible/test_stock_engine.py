"""Our modules must also work packed, as Ansible ships them to a new Python."""

import pytest

from helpers import Kind, write_project

pytestmark = pytest.mark.slow

TASKS = """
    - k8s_status: {api_version: "{{ api }}", kind: Widget, name: sample, namespace: "{{ home }}",
                   status: {a: b}}
    - operator_sdk.util.k8s_event: {name: news, namespace: "{{ home }}", reason: Seen, message: hello}
    - {k8s_facts: {kind: Event, name: news, namespace: "{{ home }}"}, register: found}
    - osdk_metric: {name: seen, description: Events., gauge: {set: "{{ found.resources[0].count }}"}}
    - requeue_after: {time: 1h}
"""


def test_operator_sdk_util_on_the_stock_engine(start_operator, cluster, tmp_path):
    kind = Kind()
    write_project(tmp_path, [kind.watch(role="all")], {"roles/all/tasks/main.yml": TASKS}, [kind])
    operator = start_operator(tmp_path, args=["--engine=stock"], env={"ANSIBLE_GATHERING": "explicit"})
    resource = cluster.create(kind.new(spec={"api": kind.api_version, "home": cluster.namespace}))

    assert cluster.wait_ready(resource, timeout=180)["status"]["a"] == "b"
    assert operator.metric("seen") == 1
    assert operator.metric("controller_runtime_reconcile_total", result="requeue_after") == 1
    assert operator.metric("watchkeeper_ansible_tasks_total", path="slow") == 5
