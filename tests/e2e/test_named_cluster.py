"""`operator test --kubeconfig` with real pods, and this suite's own use of a cluster that is named."""

import os
import sys

import pytest

from helpers import Kind, write_project
from pod_specs import container, pod
from watchkeeper.kube.objects import CRD

KIND = Kind("Db")


def names(cluster):
    return {
        obj["metadata"]["name"]
        for kind in ("Namespace", CRD)
        for obj in cluster.list(kind)
        if "deletionTimestamp" not in obj["metadata"]
    }


def test_one_scenario_passes_on_both_and_leaves_nothing(
    toolbox, node, session_cluster, shell_image, tmp_path
):
    here = {"namespace": "{{ ansible_operator_meta.namespace }}"}
    db = pod(
        "db", container(image=shell_image, command=["sleep", "infinity"]), terminationGracePeriodSeconds=0
    )
    tasks = [
        {
            "k8s": here
            | {"definition": db, "wait": True, "wait_sleep": 1, "wait_condition": {"type": "Ready"}}
        },
        {"kubernetes.core.k8s_exec": here | {"pod": "db", "command": "echo migrated"}, "register": "ran"},
        {"assert": {"that": "ran.stdout_lines == ['migrated']"}},
    ]
    steps = [
        {"apply": KIND.new()},
        {"kill": "operator", "after": "Pod/db"},
        {"expect": "Db/sample", "conditions": {"Ready": True}},
        {"commands": "echo migrated", "pod": "db"},
        {"delete": "Db/sample"},
        {"expect": "Pod/db", "absent": True},
    ]
    rules = [{"exec": [{"command": "echo *", "stdout": "migrated\n"}]}]
    files = {"roles/db/tasks/main.yml": tasks, "tests/db.yaml": {"pods": rules, "steps": steps}}
    write_project(tmp_path, [KIND.watch(role="db")], files, [KIND])
    before = names(session_cluster)

    on_sandbox = toolbox.operator("test", cwd=tmp_path)  # KUBECONFIG leads to the real one.
    on_named = toolbox.operator("test", f"--kubeconfig={node.kubeconfig}", "--timeout=3m", cwd=tmp_path)

    assert ["Cluster: " in each for each in (on_sandbox, on_named)] == [False, True]
    assert all("1 passed" in each for each in (on_sandbox, on_named))
    assert names(session_cluster) == before


@pytest.mark.usefixtures("own_node")
def test_the_suite_takes_our_node_as_a_named_cluster(toolbox, node, session_cluster, pytestconfig):
    named = {"E2E_KUBECONFIG": node.kubeconfig, "E2E_REGISTRY": node.registry, "E2E_CACHE": toolbox.store}
    test = f"{__file__}::{test_one_scenario_passes_on_both_and_leaves_nothing.__name__}"
    settings = (f"{name}={os.fspath(value)}" for name, value in named.items())

    output = toolbox.run("env", *settings, sys.executable, "-m", "pytest", test, cwd=pytestconfig.rootpath)

    assert f"cluster: {node.kubeconfig}" in output
    assert "1 passed" in output
