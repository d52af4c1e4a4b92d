"""What a person is told when a task fails, waits or prints much."""

import json
import re
import sys
from pathlib import Path

import pytest

from ansible_tasks import NOTHING
from helpers import write_files
from watchkeeper.testing import condition, eventually


def messages(stage, cluster, resource):
    resource = cluster.create(resource)
    failure = stage.wait_failure(cluster, resource)
    return failure, condition(cluster.get(resource), "Ready")["message"]


@pytest.mark.parametrize(
    "more",
    ["", "\n      loop: [1]", "\n          server_side_apply: {field_manager: me}\n          apply: true"],
)
def test_a_422_names_the_field_and_the_reason(stage, cluster, more):
    tasks = """
    - k8s:
          namespace: HOME
          definition: {apiVersion: v1, kind: ConfigMap, metadata: {name: bad}, data: {é é: x}}"""
    failure, ready = messages(stage, cluster, stage.resource(tasks + more))
    assert 'ConfigMap "bad" is invalid: data[é é]: Invalid value: "é é"' in ready
    assert '"kind"' not in failure + ready


def test_an_undefined_variable_names_its_template_and_line(stage, cluster):
    write_files(stage.tasks_folder.parent, {"templates/lacking.j2": "kind: ConfigMap\ndata: {{ absent }}\n"})
    for message in messages(stage, cluster, stage.resource("- kubernetes.core.k8s: {template: lacking.j2}")):
        assert re.search(r"templates/lacking.j2:2: .*'absent' is undefined", message)


def test_a_failure_under_no_log_names_the_task_and_its_line(stage, cluster):
    tasks = f"{NOTHING}\n- {{name: Log in, fail: {{msg: hush-hush}}, no_log: true}}"
    for message in messages(stage, cluster, stage.resource(tasks)):
        assert re.search(r'Task "Log in" \(.*\.yml:2\) failed: `no_log: true` hides the reason', message)
        assert "hush-hush" not in message


def test_spec_keys_that_ansible_overrides_are_warned_of(stage, cluster):
    resource = cluster.create(stage.resource(NOTHING, spec={"groups": ["a"], "environment": "prod"}))
    cluster.wait_ready(resource)
    [event] = eventually(
        lambda: [e for e in cluster.events(resource) if e["reason"] == "SpecKeyIgnored"], timeout=10
    )
    assert "environment, groups" in event["message"]


def test_no_part_of_a_secret_shows_where_output_is_cut(stage, cluster):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}}
    cluster.create(secret | {"stringData": {"p": "Q" + "zZ" * 498 + "Q"}})
    tasks = """
        - {k8s_info: {kind: Secret, name: db, namespace: HOME}, register: found}
        - fail: {msg: "start {{ (found.resources[0].data.p | b64decode) * 1200 }} end"}
    """
    resource = stage.resource(tasks)
    failure, ready = messages(stage, cluster, resource)
    assert "left out" in failure
    assert "zZzZzZzZzZ" not in failure + ready + stage.operator.logs


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_task_that_prints_40_mb_does_not_grow_the_operator(stage, cluster):
    def peak():
        status = Path(f"/proc/{stage.operator.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10

    cluster.wait_ready(cluster.create(stage.resource(NOTHING, name="first")))
    before = peak()
    loud = {"command": {"argv": [sys.executable, "-c", "print('first', 'x' * 40_000_000, 'last')"]}}
    resource = cluster.wait_ready(cluster.create(stage.resource(json.dumps([loud]))), timeout=180)
    assert peak() - before < 30 << 20
    output = stage.outputs(resource)[0]
    assert "first xxx" in output and "xxx last" in output
