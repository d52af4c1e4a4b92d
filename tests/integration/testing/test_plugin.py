"""The pytest plugin, in a project of a user's own."""

import subprocess
import sys

import pytest

from helpers import Kind, write_project
from pod_specs import pod

KIND = Kind("Greeting")
FILES = {
    "greeter.py": """
        def reconcile(resource, client):
            print("greeting", resource.name)
            if resource.name == "lacking":
                client.get("route.example.com/v1/Route", "a")
    """,
    "tests/pods.yaml": [{"state": "ImagePullBackOff"}],
    "tests/test_greeter.py": f"""
        def test_passes(running_operator, cluster, eventually):
            cluster.wait_ready(cluster.create({KIND.new("first")}))
            eventually(lambda: running_operator.metric("controller_runtime_reconcile_total", result="success")
                + running_operator.metric("controller_runtime_reconcile_total", result="requeue_after"))
            assert running_operator.stop() == 0
            running_operator.start()

        def test_lacks_a_kind(running_operator, cluster, eventually):
            cluster.create({KIND.new("lacking")})
            assert not eventually(lambda: "does not serve" in running_operator.logs)

        def test_has_pods(cluster, pods, eventually):
            cluster.wait_condition(cluster.create({pod("app")}), "Ready", "False")
            eventually(lambda: "ImagePullBackOff" in str(cluster.get("Pod", "app")["status"]))

        def test_fails(running_operator, cluster):
            assert not cluster.wait_ready(cluster.create({KIND.new("second")}))
    """,
}


@pytest.mark.slow
def test_a_failing_test_shows_what_the_operator_logged(tmp_path):
    project = write_project(tmp_path, [KIND.watch(handler="greeter:reconcile")], FILES, [KIND])
    run = subprocess.run([sys.executable, "-m", "pytest"], cwd=project, capture_output=True, text=True)
    assert "2 failed, 2 passed" in run.stdout
    assert "put its CRD in tests/crds/" in run.stdout
    assert "greeting second" in run.stdout.partition("Log of the operator")[2]
