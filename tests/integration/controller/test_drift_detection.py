"""`driftDetection.ignore` with content that is not a chart."""

import pytest

from helpers import Kind
from scripted_operator import deployment, new, runs, scripted_project, settles_at
from watchkeeper.testing import Operator, condition, eventually

APP = Kind("App")
IGNORE = [{"target": {"kind": "Deployment"}, "paths": ["/spec/replicas"]}, {"paths": ["/data/theirs"]}]


@pytest.fixture(scope="module")
def operator(tmp_path_factory, sandbox):
    status = {"seen": "{{ configmap('input').theirs }}"}
    entries = {APP: {"driftDetection": {"ignore": IGNORE}, "status": status}}
    with Operator(scripted_project(tmp_path_factory.mktemp("project"), entries), sandbox) as running:
        yield running


def test_an_ignored_change_starts_no_run_unless_it_is_read_or_awaited(operator, cluster):
    script = f"""
        for obj in {deployment("web", 0)}, cm("owned", dict(ours="1")), cm("input", dict(theirs="1")):
            if not await client.find(obj["kind"], obj["metadata"]["name"]):
                await client.create(obj)
        if spec.get("waits") and (await client.get("ConfigMap", "owned"))["data"]["theirs"] != "go":
            raise Waiting("for the word")
        """
    app = cluster.wait_ready(cluster.create(new(APP, script)))
    cluster.patch(cluster.get("ConfigMap", "owned"), {"data": {"theirs": "1"}})
    cluster.patch(cluster.get("Deployment", "web"), {"spec": {"replicas": 2}})
    eventually(lambda: "0 of 2" in condition(cluster.get(app), "Healthy")["message"])
    settles_at(operator, app, 1, seconds=0.4)

    cluster.patch(cluster.get("ConfigMap", "owned"), {"data": {"ours": "2"}})
    eventually(lambda: runs(operator, app, "end") == 2)

    cluster.patch(cluster.get("ConfigMap", "input"), {"data": {"theirs": "2"}})
    eventually(lambda: cluster.get(app)["status"]["seen"] == "2")

    cluster.wait_condition(cluster.patch(app, {"spec": {"waits": True}}), "Ready", "False")
    cluster.patch(cluster.get("ConfigMap", "owned"), {"data": {"theirs": "go"}})
    cluster.wait_ready(app)
