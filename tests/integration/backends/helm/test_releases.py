"""The life of a release, on Helm 3 and on Helm 4."""

import base64
import json

import pytest

from charts import (
    PREFIX,
    Helm,
    chart_files,
    cluster_role,
    deployment,
    failure,
    hook,
    revisions,
    run_now,
    runs,
    service,
    text,
)
from helpers import Kind, write_project
from watchkeeper.testing import Operator, condition, consistently, eventually

APP = Kind("App")
RANDOM_SECRET = text("Secret", "random", stringData={"password": "{{ randAlphaNum 24 }}"})


@pytest.fixture(scope="module", params=[3, 4], ids=["helm3", "helm4"])
def helm(request, tmp_path_factory, sandbox):
    return Helm(tmp_path_factory.mktemp("helm"), sandbox, request.param)


@pytest.fixture(scope="module", autouse=True)
def operator(helm, tmp_path_factory, sandbox):
    watch = APP.watch(chart="chart", reconcilePeriod="1s", prune=True)
    project = write_project(tmp_path_factory.mktemp("project"), [watch], chart_files(), [APP])
    with Operator(project, sandbox, env=helm.env) as running:
        yield running


def owners(obj):
    return [(ref["uid"], ref.get("controller")) for ref in obj["metadata"].get("ownerReferences", ())]


def test_install_upgrade_and_uninstall(cluster, helm, operator):
    app = cluster.wait_ready(cluster.create(APP.new(spec={"data": {"colour": "red"}, "notes": "Hello"})))
    assert app["metadata"]["finalizers"] == [f"{PREFIX}uninstall-release"]
    assert condition(app, "Initialized")["status"] == "True"
    assert [condition(app, "Deployed")[key] for key in ("reason", "message")] == [
        "InstallSuccessful",
        "Hello",
    ]
    assert app["status"]["deployedRelease"]["name"] == "sample"
    manifest = helm.by_hand(cluster, "get", "manifest", "sample").decode()
    assert app["status"]["deployedRelease"]["manifest"].strip() == manifest.strip()
    for obj in (cluster.get("ConfigMap", "sample"), cluster.get("Secret", "sh.helm.release.v1.sample.v1")):
        assert owners(obj) == [(app["metadata"]["uid"], True)]
        assert obj["metadata"]["labels"][f"{PREFIX}chart"] == "sample"

    app = cluster.wait_ready(cluster.patch(app, [{"op": "replace", "path": "/spec", "value": {}}]))
    assert cluster.get("ConfigMap", "sample")["data"] == {"colour": "blue"}
    assert condition(app, "Deployed")["reason"] == "UpgradeSuccessful"
    history = json.loads(helm.by_hand(cluster, "history", "sample", "--output=json"))
    assert [revision["status"] for revision in history] == ["superseded", "deployed"]
    assert [command for _, command in helm.starts(cluster)] == ["install", "upgrade"]

    cluster.delete(app)
    cluster.wait_gone(app)
    assert cluster.find("ConfigMap", "sample") is None
    assert revisions(cluster) == {}
    assert not [path for path in operator.temp_folder.glob("*/helm/**/*") if path.is_file()]


def test_rechecks_and_repairs_start_no_helm_and_keep_a_random_secret(cluster, helm, operator):
    objects = [RANDOM_SECRET, cluster_role(cluster.namespace), service("web"), deployment("web")]
    app = cluster.wait_ready(cluster.create(APP.new(spec={"objects": objects})))
    password = cluster.get("Secret", "random")["data"]
    rechecks = operator.metric("watchkeeper_runs_started_total", cause="period")
    eventually(lambda: operator.metric("watchkeeper_runs_started_total", cause="period") >= rechecks + 2)

    cluster.patch(app, {"metadata": {"annotations": {f"{PREFIX}reconcile-period": "0s"}}})
    run_now(cluster, app, operator)
    for kind, name in (("Secret", "random"), ("ClusterRole", cluster.namespace)):
        cluster.delete(kind, name)
        assert (
            cluster.wait_for(kind, name)["metadata"]["annotations"]["meta.helm.sh/release-name"] == "sample"
        )
    assert cluster.get("Secret", "random")["data"] == password

    container = "/spec/template/spec/containers/0"
    edits = [
        {"op": "replace", "path": f"{container}/image", "value": "other:2"},
        {"op": "add", "path": f"{container}/env/-", "value": {"name": "THEIRS", "value": "2"}},
        {"op": "add", "path": "/metadata/annotations/theirs", "value": "yes"},
    ]
    cluster.patch(cluster.get("Deployment", "web"), edits)
    cluster.patch(
        cluster.get("Service", "web"), [{"op": "replace", "path": "/spec/ports/0/port", "value": 81}]
    )

    def is_restored():
        live = cluster.get("Deployment", "web")
        [main] = live["spec"]["template"]["spec"]["containers"]
        assert (main["image"], [each["name"] for each in main["env"]]) == ("example/app:1", ["A", "THEIRS"])
        assert live["metadata"]["annotations"]["theirs"] == "yes"
        assert [port["port"] for port in cluster.get("Service", "web")["spec"]["ports"]] == [80]

    eventually(is_restored)
    assert revisions(cluster) == {1: "deployed"}
    assert len(helm.starts(cluster)) == 1
    owned = app["status"]["watchkeeper"]["owns"]
    assert (len(owned), cluster.get(app)["status"]["watchkeeper"]["owns"]) == (6, owned)


def test_values_that_the_api_rejects_are_rolled_back(cluster, helm, operator):
    app = cluster.wait_ready(cluster.create(APP.new(spec={"objects": [service("web")]})))
    objects = [text("ConfigMap", "added"), service("web", port=99999)]
    cluster.patch(app, {"spec": {"data": {"colour": "red"}, "objects": objects}})
    failed = failure(cluster, app, "ReleaseFailed")
    assert failed["reason"] == "UpgradeError"
    assert "must be between 1 and 65535" in failed["message"]

    eventually(lambda: len(runs(operator, app)) >= 3)
    cluster.wait_condition(
        cluster.patch(app, {"metadata": {"annotations": {"watchkeeper.dev/paused": "true"}}}), "Paused"
    )
    assert set(runs(operator, app)[2:]) == {"retry"}  # Its own writes started none.
    assert cluster.get("ConfigMap", "sample")["data"] == {"colour": "blue"}
    assert cluster.find("ConfigMap", "added") is None
    history = revisions(cluster)
    assert (history[2], history[max(history)]) == ("failed", "deployed")

    reverted = {"spec": {"data": None, "objects": [service("web")]}, "metadata": {"annotations": None}}
    app = cluster.wait_ready(cluster.patch(app, reverted))
    assert condition(app, "ReleaseFailed") is None
    assert revisions(cluster) == history


def test_values_arrive_unchanged(cluster):
    odd = "a.b,c=d[0]\\e{f} \x7f\x85\u2028😀 {{ 6 * 7 }}"
    given = {"list": [{odd: 1000990000}, [2**53 + 1, -5]], odd: odd, "": {"": "x"}, "<<": "y", "half": 0.5}
    printed = "{{ range (first .Values.given.list) }}{{ . }}{{ end }}"
    data = {"json": "{{ toJson .Values.given | b64enc }}", "printed": printed}
    cluster.wait_ready(
        cluster.create(APP.new(spec={"given": given, "objects": [text("ConfigMap", "out", data=data)]}))
    )
    out = cluster.get("ConfigMap", "out")["data"]
    assert json.loads(base64.b64decode(out["json"])) == given
    assert out["printed"] == "1000990000"


def test_secret_data_is_in_no_log_status_or_event(cluster, operator):
    word = "correct-horse-battery"
    secret = text("Secret", "db", stringData={"long": word, "short": "pin4711"})
    spec = {"objects": [secret], "data": {"url": f"db://{word}@db"}, "notes": f"Log in with {word}"}
    app = cluster.wait_ready(cluster.create(APP.new(spec=spec)))
    assert condition(app, "Deployed")["message"] == "Log in with ********"
    cluster.patch(app, {"spec": {"objects": [secret, f"{{{{ fail `no good: {word}` }}}}"]}})
    assert "no good: ********" in failure(cluster, app, "Irreconcilable")["message"]
    eventually(lambda: any(event["type"] == "Warning" for event in cluster.events(app)))
    shown = json.dumps([cluster.get(app)["status"], cluster.events(app)]) + operator.logs
    for form in (word, base64.b64encode(word.encode()).decode(), "pin4711"):
        assert form not in shown


def test_a_release_of_helm_operator_is_taken_over_in_place(cluster, helm, operator, tmp_path):
    spec = {"objects": [deployment("web"), RANDOM_SECRET], "notes": "Changed since, without an upgrade"}
    paused = {"watchkeeper.dev/paused": "true"}
    app = cluster.create(APP.new(spec=spec, annotations=paused, finalizers=["uninstall-helm-release"]))
    (tmp_path / "values.json").write_text(json.dumps({"objects": spec["objects"]}))
    helm.by_hand(cluster, "install", "sample", operator.project / "chart", f"--values={tmp_path}/values.json")
    reference = {
        "apiVersion": APP.api_version,
        "kind": "App",
        "name": "sample",
        "uid": app["metadata"]["uid"],
    }
    marks = {"ownerReferences": [reference | {"controller": True, "blockOwnerDeletion": True}]}
    cluster.patch(cluster.get("Secret", "sh.helm.release.v1.sample.v1"), {"metadata": marks})
    password = cluster.get("Secret", "random")["data"]

    cluster.patch(app, {"metadata": {"annotations": None}})
    app = cluster.wait_ready(app)
    assert revisions(cluster) == {1: "deployed"}
    assert cluster.get("Secret", "random")["data"] == password
    assert cluster.get("Deployment", "web")["spec"]["template"]["metadata"].keys() <= {
        "labels",
        "creationTimestamp",
    }
    assert len(eventually(lambda: cluster.list("ReplicaSet"))) == 1
    assert owners(cluster.get("Deployment", "web")) == [(app["metadata"]["uid"], True)]
    starts = helm.starts(cluster)
    run_now(cluster, app, operator)
    assert helm.starts(cluster) == starts
    cluster.delete(app)
    cluster.wait_gone(app)


def test_an_upgrade_by_hand_is_undone(cluster, helm, operator):
    cluster.wait_ready(cluster.create(APP.new()))
    helm.by_hand(cluster, "upgrade", "sample", operator.project / "chart", "--set=data.colour=green")
    eventually(lambda: revisions(cluster).get(3) == "deployed")
    consistently(lambda: cluster.get("ConfigMap", "sample")["data"] == {"colour": "blue"}, 0.5)


def test_hooks_run_and_leave_nothing_behind(cluster):
    role = cluster.namespace
    farewell = text("ConfigMap", "farewell", hook("pre-delete") | {"helm.sh/resource-policy": "keep"})
    objects = [
        text("ConfigMap", "first", hook("pre-install")),
        cluster_role(role, hook("post-install")),
        farewell,
    ]
    app = cluster.wait_ready(cluster.create(APP.new(spec={"objects": objects})))
    assert owners(cluster.get("ConfigMap", "first")) == [(app["metadata"]["uid"], True)]
    assert cluster.find("ClusterRole", role)
    cluster.delete(app)
    cluster.wait_gone(app)
    assert cluster.find("ConfigMap", "farewell")
    assert cluster.find("ClusterRole", role) is None
    assert revisions(cluster) == {}


def test_a_schema_may_refer_to_files_from_the_projects_folder(start_operator, cluster, helm, tmp_path):
    kind = Kind("Referring")
    refer = json.dumps({"properties": {"size": {"$ref": "file://./shared/types.json#/size"}}})
    extra = {
        "values.schema.json": refer,
        ".helmignore": "ignored.yaml",
        "templates/ignored.yaml": text("ConfigMap", "ignored"),
        "charts/inner/Chart.yaml": {"apiVersion": "v2", "name": "inner", "version": "1.0.0"},
        "charts/inner/values.schema.json": refer,
        "charts/inner/templates/main.yaml": text("ConfigMap", "inner"),
    }
    files = chart_files(extra=extra) | {"shared/types.json": json.dumps({"size": {"type": "integer"}})}
    project = write_project(tmp_path / "my project", [kind.watch(chart="chart")], files, [kind])
    start_operator(project, env=helm.env)
    app = cluster.wait_ready(cluster.create(kind.new(spec={"size": 1, "inner": {"size": 2}})))
    assert {each["metadata"]["name"] for each in cluster.list("ConfigMap")} == {"sample", "inner"}
    cluster.patch(app, {"spec": {"inner": {"size": "large"}}})
    assert "want integer" in failure(cluster, app, "Irreconcilable")["message"]
