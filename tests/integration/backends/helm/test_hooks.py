"""Hooks that never start. The sandbox has no node, so a pod runs only when a test says so."""

import json

import pytest

from charts import chart_files, hook, on_one_helm, pod_hook, revisions, says, text
from helpers import Kind, write_project
from watchkeeper.testing import Operator, consistently

APP = Kind("App")


@pytest.fixture(scope="module", autouse=True)
def operator(helm, tmp_path_factory, sandbox):
    watch = APP.watch(chart="chart", maxConcurrentReconciles=2)
    project = write_project(tmp_path_factory.mktemp("project"), [watch], chart_files(), [APP])
    with Operator(project, sandbox, env=helm.env) as running:
        yield running


def job_hook(event, **pod):
    pod |= {"restartPolicy": "Never", "containers": [{"name": "main", "image": "example/app:1"}]}
    return text("Job", "migrate", hook(event), "batch/v1", spec={"template": {"spec": pod}})


def test_stuck_hooks_are_named_starve_nothing_and_yield_to_an_edit_or_a_deletion(cluster):
    edited, deleted = cluster.new_namespace(), cluster.new_namespace()
    edited.wait_ready(edited.create(APP.new()))
    apps = {
        edited: edited.apply(APP.new(spec={"objects": [job_hook("pre-upgrade", serviceAccountName="lost")]})),
        deleted: deleted.create(APP.new(spec={"objects": [job_hook("post-install")]})),
    }
    says(edited, apps[edited], "pre-upgrade hook Job", "migrate", 'serviceaccount "lost" not found')
    says(deleted, apps[deleted], "post-install hook Job", "migrate", "has not started")
    cluster.wait_ready(cluster.create(APP.new()))

    deleted.delete(apps[deleted])
    edited.wait_ready(edited.patch(apps[edited], {"spec": {"objects": None, "data": {"colour": "red"}}}))
    assert edited.get("ConfigMap", "sample")["data"] == {"colour": "red"}
    edited.wait_gone("Job", "migrate")
    deleted.wait_gone(apps[deleted])
    assert revisions(deleted) == {}


@pytest.mark.slow
@on_one_helm
def test_the_wait_for_a_hook_that_was_being_deleted_already_is_named_as_that(cluster):
    held = json.loads(text("ConfigMap", "held", hook("pre-install,pre-upgrade")))
    held["metadata"]["finalizers"] = ["example.com/hold"]
    app = cluster.wait_ready(cluster.create(APP.new(spec={"objects": [json.dumps(held)]})))
    cluster.delete("ConfigMap", "held")
    cluster.patch(app, {"spec": {"data": {"colour": "red"}}})
    says(cluster, app, "held, which is being deleted, and is held by example.com/hold")
    cluster.patch(cluster.get("ConfigMap", "held"), {"metadata": {"finalizers": None}})
    cluster.wait_ready(app)
    assert revisions(cluster) == {1: "superseded", 2: "deployed"}


@pytest.mark.slow
@on_one_helm
def test_a_running_hook_is_left_to_finish(cluster):
    cluster.wait_for("ServiceAccount", "default")
    app = cluster.create(APP.new(spec={"objects": [pod_hook("migrate", "pre-install")]}))
    pod = cluster.set_status(cluster.wait_for("Pod", "migrate"), {"phase": "Running"})
    says(cluster, app, "migrate", "is running")
    cluster.patch(app, {"spec": {"objects": None}})
    consistently(lambda: revisions(cluster) == {1: "pending-install"}, 3)
    cluster.set_status(pod, {"phase": "Succeeded"})
    cluster.wait_ready(app)
    assert revisions(cluster) == {1: "superseded", 2: "deployed"}


@pytest.mark.slow
@on_one_helm
def test_a_stuck_delete_hook_holds_the_release_until_the_finalizer_is_skipped(cluster):
    app = cluster.wait_ready(cluster.create(APP.new(spec={"objects": [job_hook("pre-delete")]})))
    cluster.delete(app)
    says(cluster, app, "pre-delete hook Job", "has not started")
    assert cluster.find("ConfigMap", "sample")
    cluster.patch(app, {"metadata": {"annotations": {"watchkeeper.dev/skip-finalizer": "true"}}})
    cluster.wait_gone(app)


@pytest.mark.slow
def test_an_edit_goes_through_after_a_stuck_hook_was_deleted_by_hand(cluster):
    app = cluster.create(APP.new(spec={"objects": [job_hook("pre-install")]}))
    says(cluster, app, "migrate")
    cluster.delete("Job", "migrate")
    cluster.wait_ready(cluster.patch(app, {"spec": {"objects": None}}), timeout=30)
