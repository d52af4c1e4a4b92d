"""What goes wrong around a release: bad resources, clashes, kills and hostile deletions."""

import base64
import random

import psutil
import pytest

from charts import (
    PREFIX,
    chart_files,
    cluster_role,
    failure,
    hook,
    pod_hook,
    revisions,
    run_now,
    service,
    text,
)
from helpers import Kind, write_files, write_project
from watchkeeper.testing import Operator, condition, eventually

APP = Kind("App")
RIVAL = Kind("Rival", group=APP.group)
HASTY = Kind("Hasty", group=APP.group)
KEEP = {"helm.sh/resource-policy": " Keep "}


@pytest.fixture(scope="module", autouse=True)
def operator(helm, tmp_path_factory, sandbox):
    watches = [APP.watch(chart="chart"), RIVAL.watch(chart="chart"), HASTY.watch(chart="chart", timeout="8s")]
    project = write_project(tmp_path_factory.mktemp("project"), watches, chart_files(), [APP, RIVAL, HASTY])
    with Operator(project, sandbox, env=helm.env) as running:
        yield running


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def with_pods_allowed(cluster):
    cluster.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})


@pytest.mark.parametrize(
    ("change", "type_", "words"),
    [
        ({"spec": None}, "Irreconcilable", "spec is missing"),
        ({"spec": ["a"]}, "Irreconcilable", "spec is not a map"),
        ({"metadata": {"name": "n" * 54}}, "ReleaseFailed", "54 characters and Helm allows 53"),
        ({"metadata": {"name": "n" * 200}}, "ReleaseFailed", "200 characters"),
        ({"spec": {"size": "large"}}, "ReleaseFailed", "size"),
        ({"spec": {"objects": [service("web", port=0)]}}, "ReleaseFailed", "must be between 1 and 65535"),
        (
            {"spec": {"padding": base64.b64encode(random.Random(1).randbytes(850_000)).decode()}},
            "ReleaseFailed",
            "too big",
        ),
    ],
    ids=["no-spec", "list", "long-name", "longer-name", "schema", "rejected", "too-big"],
)
def test_a_resource_that_cannot_be_installed_says_why_and_can_be_deleted(cluster, change, type_, words):
    app = cluster.create({key: value for key, value in (APP.new() | change).items() if value is not None})
    assert words in failure(cluster, app, type_)["message"]
    cluster.delete(app)
    cluster.wait_gone(app)
    assert cluster.list("Secret") == []
    assert cluster.find("ConfigMap", "sample") is None


def test_the_release_of_another_resource_is_never_touched(cluster):
    cluster.wait_ready(cluster.create(APP.new()))
    before = cluster.list("Secret"), cluster.get("ConfigMap", "sample")
    rival = cluster.create(RIVAL.new(spec={"data": {"colour": "red"}}))
    assert "belongs to App sample" in failure(cluster, rival, "Irreconcilable")["message"]
    cluster.delete(rival)
    cluster.wait_gone(rival)
    assert (cluster.list("Secret"), cluster.get("ConfigMap", "sample")) == before


def test_the_release_of_another_chart_is_never_touched(cluster, helm, tmp_path):
    write_files(
        tmp_path, chart_files(extra={"Chart.yaml": {"apiVersion": "v2", "name": "other", "version": "1.0.0"}})
    )
    helm.by_hand(cluster, "install", "sample", tmp_path / "chart")
    app = cluster.create(APP.new())
    assert "the chart 'other'" in failure(cluster, app, "Irreconcilable")["message"]
    cluster.delete(app)
    cluster.wait_gone(app)
    assert revisions(cluster) == {1: "deployed"}
    assert cluster.find("ConfigMap", "sample")


def test_operations_that_were_killed_are_recovered(cluster, helm, operator):
    """One kill for three: an upgrade whose spec then changes, one whose spec stays, and an install."""
    edited, resumed, new = (cluster.new_namespace() for _ in range(3))
    stuck = [text("ConfigMap", "added"), pod_hook("migrate", "post-upgrade,post-install")]
    apps, uids = {}, {}
    for place, kind in ((edited, APP), (resumed, APP), (new, RIVAL)):
        with_pods_allowed(place)
        if place is not new:
            place.wait_ready(place.create(kind.new()))
            uids[place] = place.get("ConfigMap", "sample")["metadata"]["uid"]
        apps[place] = place.apply(kind.new(spec={"objects": stuck}))
    hooks = {place: place.wait_for("Pod", "migrate")["metadata"]["uid"] for place in apps}
    settled = cluster.wait_ready(cluster.create(HASTY.new()))
    operator.kill()
    eventually(lambda: all(is_gone(pid) for place in apps for pid, _ in helm.starts(place)), 10)
    assert revisions(edited) == {1: "deployed", 2: "pending-upgrade"}
    for place in (edited, new):
        place.patch(apps[place], {"spec": {"objects": None, "data": {"colour": "red"}}})
    operator.start()

    for place in (edited, new):
        place.wait_ready(apps[place])
        assert place.get("ConfigMap", "sample")["data"] == {"colour": "red"}
        assert place.find("ConfigMap", "added") is None
        place.wait_gone("Pod", "migrate")
    assert revisions(edited) == {1: "superseded", 3: "superseded", 4: "deployed"}
    assert revisions(new) == {1: "deployed"}
    eventually(lambda: resumed.get("Pod", "migrate")["metadata"]["uid"] != hooks[resumed])
    resumed.set_status(resumed.get("Pod", "migrate"), {"phase": "Succeeded"})
    resumed.wait_ready(apps[resumed])
    assert revisions(resumed) == {1: "superseded", 2: "deployed"}
    assert {place: place.get("ConfigMap", "sample")["metadata"]["uid"] for place in uids} == uids
    run_now(cluster, settled, operator)
    assert len(helm.starts(cluster)) == 1  # A restart needs no helm.


def test_a_timeout_ends_helm(cluster, helm):
    with_pods_allowed(cluster)
    app = cluster.create(HASTY.new(spec={"objects": [pod_hook("stuck", "pre-install")]}))
    assert "timed out after 8s" in failure(cluster, app, "Irreconcilable")["message"]
    assert is_gone(helm.starts(cluster)[0][0])
    cluster.delete(app)
    cluster.wait_gone(app)
    assert revisions(cluster) == {}


def test_lost_records_never_lead_to_an_uninstall(cluster):
    app = cluster.wait_ready(cluster.create(APP.new()))
    uid = cluster.get("ConfigMap", "sample")["metadata"]["uid"]
    cluster.patch(app, {"spec": {"objects": [service("web", port=0)]}})
    failure(cluster, app, "ReleaseFailed")

    def is_installing():
        for secret in cluster.list("Secret"):
            cluster.delete(secret)
        return condition(cluster.get(app), "ReleaseFailed")["reason"] == "InstallError"

    eventually(is_installing)
    cluster.wait_ready(cluster.patch(app, {"spec": {"objects": None}}))
    assert cluster.get("ConfigMap", "sample")["metadata"]["uid"] == uid


def test_a_rollback_that_cannot_be_forced_is_done_without_force(cluster):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = text("PersistentVolumeClaim", "data", spec=spec)
    app = cluster.wait_ready(cluster.create(APP.new(spec={"objects": [claim]})))
    bound = cluster.patch(cluster.get("PersistentVolumeClaim", "data"), {"spec": {"volumeName": "disk"}})
    cluster.patch(app, {"spec": {"objects": [claim, service("web", port=0)]}})
    assert "Undoing" not in failure(cluster, app, "ReleaseFailed")["message"]
    cluster.wait_ready(cluster.patch(app, {"spec": {"objects": [claim]}}))
    assert cluster.get(bound)["spec"]["volumeName"] == "disk"


def test_a_forced_upgrade_replaces_objects_and_keeps_their_owner(cluster):
    app = cluster.wait_ready(cluster.create(APP.new(annotations={f"{PREFIX}upgrade-force": "True"})))
    cluster.patch(cluster.get("ConfigMap", "sample"), {"data": {"theirs": "1"}})
    cluster.wait_ready(cluster.patch(app, {"spec": {"data": {"colour": "red"}}}))
    live = cluster.get("ConfigMap", "sample")
    assert live["data"] == {"colour": "red"}
    assert live["metadata"]["ownerReferences"][0]["uid"] == app["metadata"]["uid"]


@pytest.mark.parametrize("way", ["background", "foreground", "records-first", "namespace"])
def test_deletion_leaves_only_what_is_marked_keep(cluster, sandbox, way):
    name = cluster.namespace
    objects = [
        cluster_role(name),
        cluster_role(f"{name}-kept", KEEP),
        cluster_role(f"{name}-hook", hook("pre-install")),
        text("ConfigMap", "kept", KEEP),
        text("ConfigMap", "farewell", hook("pre-delete") | KEEP),
    ]
    app = cluster.wait_ready(cluster.create(APP.new(spec={"objects": objects})))
    if way == "namespace":
        cluster.delete("Namespace", name)
    elif way == "foreground":
        cluster.delete(app, propagation="Foreground")
    else:
        if way == "records-first":  # As a foreground deletion leaves it while no operator runs.
            paused = cluster.patch(app, {"metadata": {"annotations": {"watchkeeper.dev/paused": "true"}}})
            cluster.wait_condition(paused, "Paused")
            cluster.delete("Secret", "sh.helm.release.v1.sample.v1")
        cluster.delete(app)
    cluster.wait_gone(app)
    roles = [role["metadata"]["name"] for role in cluster.list("ClusterRole")]
    assert [role for role in roles if role.startswith(name)] == [f"{name}-kept"]
    assert revisions(cluster) == {}
    if way != "namespace":
        assert "ownerReferences" not in cluster.get("ConfigMap", "kept")["metadata"]
        assert cluster.find("ConfigMap", "farewell")


def test_a_failing_pre_delete_hook_holds_the_release(cluster):
    with_pods_allowed(cluster)
    app = cluster.wait_ready(cluster.create(APP.new(spec={"objects": [pod_hook("backup", "pre-delete")]})))
    cluster.delete(app)
    first = cluster.set_status(cluster.wait_for("Pod", "backup"), {"phase": "Failed"})
    assert failure(cluster, app, "ReleaseFailed")["reason"] == "UninstallError"
    assert cluster.find("ConfigMap", "sample")
    eventually(lambda: cluster.get(first)["metadata"]["uid"] != first["metadata"]["uid"])
    cluster.set_status(first, {"phase": "Succeeded"})
    cluster.wait_gone(app)


def test_uninstall_wait_holds_the_resource_until_its_objects_are_gone(cluster):
    app = cluster.wait_ready(cluster.create(APP.new(annotations={f"{PREFIX}uninstall-wait": "1"})))
    child = cluster.patch(
        cluster.get("ConfigMap", "sample"), {"metadata": {"finalizers": ["example.com/hold"]}}
    )
    cluster.delete(app)
    waiting = condition(cluster.wait_condition(app, "Deployed", "False"), "Deployed")
    assert (waiting["reason"], waiting["message"][:7]) == ("UninstallSuccessful", "Waiting")
    cluster.patch(child, {"metadata": {"finalizers": None}})
    cluster.wait_gone(app)
