"""What a release's failure or deletion must leave alone."""

import json

import pytest

from charts import PREFIX, Helm, chart_files, cluster_role, failure, hook, revisions, service, text
from helpers import Kind, config_map, write_project
from scripted_operator import annotate, claim, deployment, messages, owner_uids
from watchkeeper.testing import Operator, eventually

pytestmark = pytest.mark.slow
APP = Kind("App")
PVC = "PersistentVolumeClaim"
BAD = service("web", port=0)
DATA = json.dumps(claim("data"))
FAREWELL = text("ConfigMap", "farewell", hook("pre-delete") | {"helm.sh/resource-policy": "keep"})


@pytest.fixture(scope="module", params=[3, 4], ids=["helm3", "helm4"])
def helm(request, tmp_path_factory, sandbox):
    return Helm(tmp_path_factory.mktemp("helm"), sandbox, request.param)


@pytest.fixture(scope="module", autouse=True)
def operator(helm, tmp_path_factory, sandbox):
    project = write_project(
        tmp_path_factory.mktemp("project"), [APP.watch(chart="chart")], chart_files(), [APP]
    )
    with Operator(project, sandbox, env=helm.env) as running:
        yield running


def adoptable_claim(cluster):
    notes = {"meta.helm.sh/release-name": "sample", "meta.helm.sh/release-namespace": cluster.namespace}
    return cluster.create(claim("data", annotations=notes, labels={"app.kubernetes.io/managed-by": "Helm"}))


def is_untouched(cluster, obj):
    live = cluster.get(obj)["metadata"]
    return (live["uid"], live.get("deletionTimestamp"), live.get("ownerReferences")) == (
        obj["metadata"]["uid"],
        None,
        None,
    )


def delete(cluster, app, **options):
    cluster.delete(app, **options)
    cluster.wait_gone(app, timeout=60)


@pytest.mark.parametrize("installed", [False, True], ids=["install", "upgrade"])
def test_a_failed_attempt_takes_only_what_it_created(cluster, installed):
    volume = adoptable_claim(cluster)
    if installed:
        cluster.wait_ready(cluster.apply(APP.new()))
    app = cluster.apply(APP.new(spec={"objects": [DATA, text("ConfigMap", "added"), BAD]}))
    failure(cluster, app, "ReleaseFailed")
    eventually(
        lambda: any("added: an install or upgrade that" in each for each in messages(cluster, app, "Deleted"))
    )
    assert is_untouched(cluster, volume)
    delete(cluster, app)
    assert is_untouched(cluster, volume)
    assert cluster.find("ConfigMap", "added") is None


def test_what_helm_itself_deletes_is_checked_and_told(cluster):
    volume = adoptable_claim(cluster)
    objects = [text("ConfigMap", name) for name in ("dropped", "kept", "taken")]
    app = cluster.wait_ready(cluster.create(APP.new(spec={"objects": [DATA, *objects]})))
    assert owner_uids(cluster.get(volume)) == [app["metadata"]["uid"]]
    cluster.wait_condition(annotate(cluster, app, paused="true"), "Paused")
    annotate(cluster, config_map("kept"), ownership="keep")
    cluster.delete("ConfigMap", "taken")
    taken = cluster.create(config_map("taken"))
    app = cluster.wait_ready(
        cluster.patch(app, {"spec": {"objects": [DATA]}, "metadata": {"annotations": None}})
    )
    assert cluster.find("ConfigMap", "dropped") is None
    assert is_untouched(cluster, taken)
    assert owner_uids(cluster.get("ConfigMap", "kept")) == []
    told = f"ConfigMap {cluster.namespace}/dropped: the release's new revision no longer has it"
    assert [each["deleted"] for each in app["status"]["watchkeeper"]["runs"] if "deleted" in each] == [[told]]
    eventually(lambda: messages(cluster, app, "Deleted") == [f"Deleted {told}"])


def test_a_hook_does_not_replace_a_strangers_object(cluster):
    theirs = cluster.create(config_map("settings"))
    app = cluster.create(APP.new(spec={"objects": [text("ConfigMap", "settings", hook("pre-install"))]}))
    assert "settings is not deleted" in failure(cluster, app, "ReleaseFailed")["message"]
    delete(cluster, app)
    assert is_untouched(cluster, theirs)


def test_a_forged_status_gives_no_hold_on_someones_release(cluster, helm, operator):
    helm.by_hand(cluster, "install", "theirs", operator.project / "chart")
    theirs = cluster.get("ConfigMap", "theirs")
    forged = {"deployedRelease": {"name": "theirs", "manifest": text("ConfigMap", "theirs")}}
    marks = {"annotations": {"watchkeeper.dev/paused": "true"}, "finalizers": [f"{PREFIX}uninstall-release"]}
    # The second has the release's own name, and is deleted before it has ever run.
    for name in ("sample", "theirs"):
        delete(cluster, cluster.set_status(cluster.create(APP.new(name, **marks)), forged))
    app = cluster.set_status(cluster.create(APP.new(**marks)), forged)
    app = cluster.wait_ready(annotate(cluster, app, paused=None))
    assert app["status"]["deployedRelease"]["name"] == "sample"
    assert (revisions(cluster, "theirs"), cluster.get(theirs)) == ({1: "deployed"}, theirs)


@pytest.mark.parametrize("down", [False, True], ids=["running", "down"])
def test_orphaning_keeps_the_release_and_runs_no_hook(cluster, operator, down):
    app = cluster.wait_ready(
        cluster.create(APP.new(spec={"objects": [cluster_role(cluster.namespace), FAREWELL]}))
    )
    if down:
        operator.kill()
    cluster.delete(app, propagation="Orphan")
    if down:
        eventually(lambda: "orphan" not in cluster.get(app)["metadata"]["finalizers"], 60)
        operator.start()
    cluster.wait_gone(app, timeout=60)
    assert revisions(cluster) == {1: "deployed"}
    assert cluster.find("ClusterRole", cluster.namespace) and cluster.find("ConfigMap", "sample")
    assert cluster.find("ConfigMap", "farewell") is None
    eventually(lambda: any("--cascade=orphan" in each for each in messages(cluster, app, "Kept")))


@pytest.mark.parametrize(("asked", "stays"), [(None, True), ("true", False)], ids=["plain", "forced"])
def test_a_rollback_is_forced_only_when_asked(cluster, asked, stays):
    workload = deployment("web")
    del workload["spec"]["replicas"]
    objects = [json.dumps(workload), text("Secret", "db")]
    notes = {f"{PREFIX}rollback-force": asked} if asked else {}
    app = cluster.wait_ready(cluster.create(APP.new(spec={"objects": objects}, annotations=notes)))
    cluster.patch(workload, {"spec": {"replicas": 7}})
    cluster.patch(cluster.get("Secret", "db"), {"stringData": {"password": "filled"}})
    bad_label = workload | {"metadata": {"name": "web", "labels": {"a": "not valid!"}}}
    cluster.patch(app, {"spec": {"objects": [json.dumps(bad_label), objects[1]]}})
    assert "Undoing" not in failure(cluster, app, "ReleaseFailed")["message"]
    assert (cluster.get(workload)["spec"]["replicas"] == 7, "data" in cluster.get("Secret", "db")) == (
        stays,
        stays,
    )
