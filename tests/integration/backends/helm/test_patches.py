"""`patches` and `driftDetection.ignore` of a chart, on Helm 3 and on Helm 4."""

import json

import pytest

from charts import PREFIX, Helm, chart_files, deployment, failure, hook, revisions, run_now, service, text
from commands import json_of, run_command
from helpers import Kind, unique_group, write_files, write_project
from scripted_operator import messages, warnings
from watchkeeper.kube.yaml.documents import load_documents
from watchkeeper.testing import Operator, eventually

GROUP = unique_group()
PATCHED, IGNORING, PART = (Kind(name, group=GROUP) for name in ("Patched", "Ignoring", "Part"))
TEXTS = ["007", "on", "y", "1e3", "0o7", "1_000", "2001-12-14T21:59:43Z", "null", "", " a\n---\nb: é\n\n"]
DATA = {
    f"text{number}": each for number, each in enumerate([*TEXTS, "x" * 200_000])
}  # More than a pipe holds.
SIDECAR = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    spec:
      containers:
        - {name: main, env: [{name: B, value: "{{ spec.b }} $HOME"}]}
"""
PATCHES = [
    {"patch": SIDECAR},
    {"target": {"kind": "ConfigMap"}, "patch": [{"op": "add", "path": "/data/added", "value": "010"}]},
    {"target": {"kind": "Service", "name": "un.*"}, "patch": {"$patch": "delete"}},
    {"target": {"name": "nothing"}, "patch": {"metadata": {"labels": {"a": "b"}}}},
]
IGNORE = [
    {"target": {"kind": "Deployment"}, "paths": ["/spec/replicas", "/spec/template/spec/containers/0/image"]},
    {"target": {"kind": "Part"}, "paths": ["/spec/size"]},
    {"target": {"name": "theirs"}, "paths": [""]},
]


@pytest.fixture(scope="module", params=[3, 4], ids=["helm3", "helm4"])
def helm(request, tmp_path_factory, sandbox):
    return Helm(tmp_path_factory.mktemp("helm"), sandbox, request.param)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    watches = [
        PATCHED.watch(chart="chart", patches=PATCHES),
        IGNORING.watch(chart="chart", driftDetection={"ignore": IGNORE}),
    ]
    return write_project(
        tmp_path_factory.mktemp("project"), watches, chart_files(), [PATCHED, IGNORING, PART]
    )


@pytest.fixture(scope="module", autouse=True)
def operator(helm, project, sandbox):
    with Operator(project, sandbox, env=helm.env) as running:
        yield running


def container(cluster):
    return cluster.get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]


def test_the_release_is_made_of_the_patched_objects(cluster, helm, operator):
    objects = [deployment("web"), service("unwanted"), text("ConfigMap", "hook", hook("pre-install"))]
    app = cluster.wait_ready(cluster.create(PATCHED.new(spec={"data": DATA, "objects": objects})))
    data, variables = DATA | {"colour": "blue", "added": "010"}, container(cluster)["env"]
    assert cluster.get("ConfigMap", "sample")["data"] == data
    assert variables == [{"name": "B", "value": "{{ spec.b }} $HOME"}, {"name": "A", "value": "1"}]
    assert cluster.find("Service", "unwanted") is None
    assert "data" not in cluster.get("ConfigMap", "hook")
    manifest = helm.by_hand(cluster, "get", "manifest", "sample").decode()
    assert manifest.count("# Source: sample/templates/main.yaml") >= 2
    assert [obj.get("data") for obj in load_documents(manifest, "") if obj] == [data, None]

    cluster.patch(cluster.get("ConfigMap", "sample"), {"data": {"added": "changed"}})
    eventually(lambda: cluster.get("ConfigMap", "sample")["data"] == data)

    cluster.patch(app, {"spec": {"objects": [deployment("web"), text("ConfigMap", "bare")]}})
    message = failure(cluster, app, "Irreconcilable")["message"]
    assert "watches.yaml:" in message
    assert "can't be applied to ConfigMap bare: operation 1 (add /data/added) finds no parent" in message
    assert revisions(cluster) == {1: "deployed"}

    app = cluster.wait_ready(cluster.patch(app, {"spec": {"objects": objects, "data": {"colour": "red"}}}))
    assert cluster.get("ConfigMap", "sample")["data"] == data | {"colour": "red"}
    assert len(warnings(operator, "matches nothing")) == 1
    assert len(eventually(lambda: messages(cluster, app, "PatchMatchesNothing"))) == 1


def test_ignored_fields_outlast_repairs_upgrades_and_rollbacks(cluster, operator):
    def spec(number, *more):
        web = json.loads(deployment("web"))
        web["spec"]["template"]["spec"]["containers"][0] |= {"image": f"app:{number}", "args": [str(number)]}
        part = text("Part", "part", api_version=PART.api_version, spec={"size": number, "other": number})
        theirs = text("ConfigMap", "theirs", data={"number": str(number)})
        return {"objects": [json.dumps(web), part, theirs, *more]}

    def state():
        part, main = cluster.get(PART.new("part"))["spec"], container(cluster)
        replicas = cluster.get("Deployment", "web")["spec"]["replicas"]
        ignored = replicas, main["image"], part["size"], cluster.get("ConfigMap", "theirs")["data"]
        return ignored, (int(main["args"][0]), part["other"])

    app = cluster.wait_ready(cluster.create(IGNORING.new(spec=spec(1))))
    assert state() == ((0, "app:1", 1, {"number": "1"}), (1, 1))

    main = {"name": "main", "image": "mine", "args": ["9"]}
    edit = {"replicas": 2, "template": {"spec": {"containers": [main]}}}
    cluster.patch(cluster.get("ConfigMap", "theirs"), {"data": {"number": None, "mine": "yes"}})
    cluster.patch(cluster.get(PART.new("part")), {"spec": {"size": 9, "other": 9}})
    cluster.patch(cluster.get("Deployment", "web"), {"spec": edit})
    kept = 2, "mine", 9, {"mine": "yes"}
    eventually(lambda: state() == (kept, (1, 1)))
    run_now(cluster, app, operator)
    assert state() == (kept, (1, 1))

    cluster.wait_ready(cluster.patch(app, {"spec": spec(2)}))
    assert state() == (kept, (2, 2))

    forced = {"annotations": {f"{PREFIX}upgrade-force": "true"}}
    cluster.wait_ready(cluster.patch(app, {"metadata": forced, "spec": spec(3)}))
    assert state() == (kept, (3, 3))

    unforced = {"annotations": {f"{PREFIX}upgrade-force": None}}
    refused = text("ConfigMap", "Not_A_Name", hook("post-upgrade"))
    cluster.patch(app, {"metadata": unforced, "spec": spec(4, refused)})
    failure(cluster, app, "ReleaseFailed")
    eventually(lambda: state() == (kept, (3, 3)))
    assert revisions(cluster)[4] in ("failed", "superseded")
    cluster.delete(app)  # It would be tried again and again.


@pytest.mark.parametrize("helm", [3], indirect=True, ids=["helm3"])
def test_a_plan_shows_a_changed_patch_and_no_ignored_field(cluster, helm, project, sandbox):
    app = cluster.wait_ready(cluster.create(IGNORING.new(spec={"objects": [deployment("web")]})))
    cluster.patch(cluster.get("Deployment", "web"), {"spec": {"replicas": 2}})
    patch = {"target": {"kind": "Deployment"}, "patch": {"spec": {"replicas": 5, "minReadySeconds": 7}}}
    watch = IGNORING.watch(chart="chart", driftDetection={"ignore": IGNORE}, patches=[patch])
    write_files(project, {"next.yaml": [watch]})
    flags = ["--watches-file=next.yaml", "--kubeconfig", sandbox.kubeconfig, "-n", cluster.namespace]
    plan = json_of(
        run_command(project, "plan", f"ignoring/{app['metadata']['name']}", "-ojson", *flags, env=helm.env)
    )
    changes = {change["name"]: change for change in plan["changes"]}
    assert changes["sh.helm.release.v1.sample.v2"]["action"] == "create"
    assert [(each["path"], each["after"]) for each in changes["web"]["differences"]] == [
        ("spec.minReadySeconds", 7)
    ]
