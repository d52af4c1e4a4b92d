"""The Healthy condition."""

import json

import pytest

from helpers import Kind
from scripted_operator import annotate, claim, deployment, new, runs, scripted_project, volume_for
from watchkeeper.testing import condition, consistently, eventually

GROUP = Kind().group
PLAIN, ONCE, UNRECORDED = (Kind(name, GROUP) for name in ("Plain", "Once", "Unrecorded"))


@pytest.fixture(scope="module")
def operator(start_module_operator, tmp_path_factory):
    entries = {PLAIN: {}, ONCE: {"runOnce": True}}
    return start_module_operator(scripted_project(tmp_path_factory.mktemp("project"), entries))


def job(name):
    template = {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "example/app"}]}}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {"template": template},
    }


def applying(*objects):
    return "".join(f"await client.apply({obj})\n" for obj in objects)


def health_becomes(cluster, resource, message):
    def matches():
        assert condition(cluster.get(resource), "Healthy")["message"] == message

    eventually(matches)


def test_healthy_follows_the_children_with_no_run(operator, cluster):
    resource = cluster.wait_ready(cluster.create(new(PLAIN, applying(claim("data"), deployment("web", 0)))))
    health_becomes(cluster, resource, f"PersistentVolumeClaim {cluster.namespace}/data: not bound (Pending)")
    cluster.wait_condition(resource, "Healthy", "False")

    cluster.create(volume_for(cluster.get(claim("data"))))
    assert condition(cluster.wait_condition(resource, "Healthy"), "Ready")["status"] == "True"
    assert runs(operator, resource) == 1


def test_healthy_is_current_after_a_restart_with_no_whole_run(operator, cluster, tmp_path):
    broken = tmp_path / "broken"
    resources = {
        name: cluster.create(new(kind, first + applying(deployment(name, 0)), name))
        for name, kind, first in [
            ("paused", PLAIN, ""),
            ("once", ONCE, ""),
            ("failing", PLAIN, f'assert not Path("{broken}").exists()\n'),
            ("waiting", PLAIN, f'if Path("{broken}").exists(): return Requeue(after=60)\n'),
        ]
    }
    for resource in resources.values():
        cluster.wait_condition(resource, "Healthy")
    cluster.wait_condition(annotate(cluster, resources["paused"], paused="true"), "Paused")
    operator.stop()
    broken.touch()
    for name in resources:
        cluster.patch(deployment(name), {"spec": {"replicas": 1}})
    operator.start()

    for name, resource in resources.items():
        place = f"Deployment {cluster.namespace}/{name}"
        health_becomes(cluster, resource, f"{place}: 0 of 1 pods are ready")
        cluster.delete(deployment(name))
        health_becomes(cluster, resource, f"{place}: missing")
    assert [runs(operator, resources[name]) for name in ("paused", "once")] == [1, 1]


def test_a_restart_misses_only_the_workloads_that_should_be_there(operator, cluster):
    again = "return Requeue(after=60)"
    first = applying(deployment("old", 0), deployment("lost", 0), job("migrate")) + again
    resource = cluster.wait_ready(cluster.create(new(PLAIN, first)))
    second = f"await client.delete({deployment('old')})\n" + applying(claim("data")) + again
    cluster.wait_ready(cluster.patch(resource, {"spec": {"script": second}}))
    cluster.wait_condition(annotate(cluster, resource, paused="true"), "Paused")
    operator.stop()
    cluster.delete(deployment("lost"))
    cluster.delete(job("migrate"))
    operator.start()
    message = "Deployment {0}/lost: missing; PersistentVolumeClaim {0}/data: not bound (Pending)"
    health_becomes(cluster, resource, message.format(cluster.namespace))


@pytest.mark.parametrize(
    "owns",
    [["apps/v1/Deployment {here}/theirs", "apps/v1/Deployment kube-system/none"], [7, "v1/ /"], "text"],
)
@pytest.mark.parametrize(("version", "key"), [(1, "history"), (2, "record")])
def test_an_edited_history_shows_nothing_of_other_objects(operator, cluster, owns, version, key):
    cluster.create(deployment("theirs"))
    history = json.dumps({"format": version, "runs": [], "owns": owns}).replace("{here}", cluster.namespace)
    annotations = {"watchkeeper.dev/paused": "true", f"watchkeeper.dev/{key}": history}
    resource = cluster.wait_condition(cluster.create(new(PLAIN, annotations=annotations)), "Paused")
    consistently(lambda: condition(cluster.get(resource), "Healthy") is None, 0.3)
    assert "crashed" not in operator.logs


def test_with_no_history_a_restart_removes_what_it_cannot_keep_current(start_operator, cluster, tmp_path):
    operator = start_operator(scripted_project(tmp_path, {UNRECORDED: {}}), args=["--run-history=0"])
    resource = cluster.wait_condition(
        cluster.create(new(UNRECORDED, applying(deployment("web", 0)))), "Healthy"
    )
    cluster.wait_condition(annotate(cluster, resource, paused="true"), "Paused")
    operator.restart()
    eventually(lambda: condition(cluster.get(resource), "Healthy") is None)
