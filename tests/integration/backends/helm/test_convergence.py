"""Repairs and upgrades reach what the chart says, and leave alone what is not the chart's."""

import json

import pytest

from charts import CHART, Helm, chart_files, deployment, failure, revisions, run_now, text
from helpers import FREE_FORM, Kind, write_project
from watchkeeper.testing import Operator, condition, eventually

APP = Kind("App")
PARTIAL = Kind("Partial", group=APP.group)
TCP = {"name": "https", "port": 443}
UDP = {"name": "quic", "port": 443, "protocol": "UDP"}
HTTP = {"name": "http", "port": 80}
DEPENDENCY = {"name": "db", "alias": "store", "version": ">1.0.0", "condition": "store.enabled"}
slow = pytest.mark.slow
on_one_helm = pytest.mark.parametrize("major", [3], ids=["helm3"], indirect=True)


@pytest.fixture(scope="module", params=[3, pytest.param(4, marks=slow)], ids=["helm3", "helm4"])
def major(request):
    return request.param


@pytest.fixture(scope="module")
def helm(major, tmp_path_factory, sandbox):
    return Helm(tmp_path_factory.mktemp("helm"), sandbox, major)


@pytest.fixture(scope="module", autouse=True)
def operator(helm, tmp_path_factory, sandbox):
    partial = {
        "Chart.yaml": CHART["Chart.yaml"] | {"appVersion": "1.10", "dependencies": [DEPENDENCY]},
        "values.yaml": {"data": {}, "store": {"enabled": False}},
    }
    files = chart_files() | chart_files("partial", partial)
    watches = [APP.watch(chart="chart"), PARTIAL.watch(chart="partial")]
    project = write_project(tmp_path_factory.mktemp("project"), watches, files, [APP, PARTIAL])
    with Operator(project, sandbox, env=helm.env) as running:
        yield running


def install(cluster, *objects):
    return cluster.wait_ready(cluster.create(APP.new(spec={"objects": list(objects)})))


def upgrade(cluster, app, *objects, **values):
    return cluster.wait_ready(cluster.patch(app, {"spec": {"objects": list(objects), **values}}))


def start(operator, cluster, app):
    """Return once the new process has run the resource."""
    operator.start()
    eventually(lambda: operator.metric("watchkeeper_runs_started_total"))
    run_now(cluster, app, operator)


def ported(*ports):
    return text("Service", "web", spec={"ports": ports})


def ports(cluster):
    return [(each["port"], each["protocol"]) for each in cluster.get("Service", "web")["spec"]["ports"]]


def workload(name="web", replicas=0, **container):
    obj = json.loads(deployment(name))
    obj["spec"]["replicas"] = replicas
    obj["spec"]["template"]["spec"]["containers"][0].update(container)
    return json.dumps(obj)


def main_container(cluster):
    return cluster.get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]


def autoscaler(target):
    spec = {
        "maxReplicas": 9,
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": target},
    }
    return text("HorizontalPodAutoscaler", target, api_version="autoscaling/v2", spec=spec)


def job(name, **spec):
    """No controller manages it, so that the test can say how it ends."""
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "example/app:1"}]}
    spec |= {"managedBy": "example.com/test", "template": {"spec": pod}}
    return text("Job", name, api_version="batch/v1", spec=spec)


def finish(cluster, name):
    now = "2020-01-01T00:00:00Z"
    met = [
        {"type": type_, "status": "True", "lastTransitionTime": now}
        for type_ in ("SuccessCriteriaMet", "Complete")
    ]
    status = {"startTime": now, "completionTime": now, "succeeded": 1, "conditions": met}
    cluster.set_status(cluster.get("Job", name), status)


def test_ports_of_one_number_are_added_repaired_and_removed(cluster):
    app = upgrade(cluster, install(cluster, ported(TCP, HTTP)), ported(TCP, HTTP, UDP))
    assert ports(cluster) == [(443, "TCP"), (80, "TCP"), (443, "UDP")]

    theirs = {"name": "theirs", "port": 80, "protocol": "UDP"}
    cluster.patch(cluster.get("Service", "web"), {"spec": {"ports": [HTTP, theirs, UDP]}})
    eventually(lambda: ports(cluster) == [(443, "TCP"), (80, "TCP"), (80, "UDP"), (443, "UDP")], 10)

    upgrade(cluster, app, ported(HTTP, UDP))
    assert ports(cluster) == [(80, "TCP"), (80, "UDP"), (443, "UDP")]


@slow
def test_repeated_variables_and_container_ports_are_upgraded_and_rolled_back(cluster):
    def version(*values, protocols):
        env = [{"name": name, "value": value} for name, value in zip("ABA", values, strict=False)]
        return env, [{"containerPort": 53, "protocol": protocol} for protocol in protocols]

    def live():
        return main_container(cluster)["env"], main_container(cluster)["ports"]

    def chart(env, ports):
        return workload(env=env, ports=ports)

    first, second = (
        version("1", "2", "3", protocols=["TCP"]),
        version("4", "5", "6", protocols=["TCP", "UDP"]),
    )
    app = upgrade(cluster, install(cluster, chart(*first)), chart(*second))
    assert live() == second
    assert cluster.get("Deployment", "web")["metadata"]["generation"] == 2

    broken = [chart(*version("7", protocols=["UDP"])), ported({"port": 99999})]
    cluster.patch(app, {"spec": {"objects": broken}})
    assert "Undoing" not in failure(cluster, app, "ReleaseFailed")["message"]
    upgrade(cluster, app, chart(*second))
    assert live() == second


def test_what_an_autoscaler_or_an_issuer_sets_outlasts_repairs_and_upgrades(cluster, operator):
    def objects(image):
        secret = text("Secret", "tls", type="kubernetes.io/tls", data={"tls.crt": "", "tls.key": ""})
        return [workload(replicas=1, image=image), autoscaler("web"), secret]

    def theirs():
        return cluster.get("Deployment", "web")["spec"]["replicas"], cluster.get("Secret", "tls")["data"]

    app = install(cluster, *objects("example/app:1"))
    issued = {"tls.crt": "Y2VydA==", "tls.key": "a2V5"}
    cluster.patch(cluster.get("Secret", "tls"), {"data": issued})
    edits = [
        {"op": "replace", "path": "/spec/replicas", "value": 2},
        {"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "other"},
    ]
    cluster.patch(cluster.get("Deployment", "web"), edits)
    run_now(cluster, app, operator)
    assert (theirs(), main_container(cluster)["image"]) == ((2, issued), "example/app:1")

    upgrade(cluster, app, *objects("example/app:2"))
    assert (theirs(), main_container(cluster)["image"]) == ((2, issued), "example/app:2")

    upgrade(cluster, app, workload(replicas=1))
    assert cluster.get("Deployment", "web")["spec"]["replicas"] == 1


@slow
@on_one_helm
def test_an_autoscaler_from_outside_the_chart_counts_while_it_exists(cluster, operator, helm):
    app = install(cluster, workload())
    outside = cluster.create(autoscaler("web"))
    helm.kubectl(cluster, "scale", "deployment/web", "--replicas=2")
    run_now(cluster, app, operator)
    assert cluster.get("Deployment", "web")["spec"]["replicas"] == 2
    cluster.delete(outside)
    run_now(cluster, app, operator)
    assert cluster.get("Deployment", "web")["spec"]["replicas"] == 0


@slow
@on_one_helm
def test_an_object_with_no_drift_is_never_written(cluster, operator, helm):
    def patches():
        lines = helm.kubectl(cluster, "get", "--raw=/metrics").splitlines()
        words = ("apiserver_request_total{", 'dry_run=""', 'resource="podtemplates"', 'verb="PATCH"')
        return sum(float(line.split()[-1]) for line in lines if all(word in line for word in words))

    container = {
        "name": "main",
        "image": "example/app:1",
        "imagePullPolicy": "",
        "resources": {"limits": {"cpu": 0.5, "memory": "1024Mi"}, "requests": {}},
        "env": [{"name": "EMPTY", "value": ""}],
        "stdinOnce": False,
        "misspelt": 1,
    }
    pod = {"containers": [container], "hostNetwork": False, "nodeSelector": {}, "tolerations": []}
    app = install(cluster, text("PodTemplate", "web", template={"spec": pod}))
    cluster.patch(cluster.get("PodTemplate", "web"), {"metadata": {"labels": {"theirs": "1"}}})
    before = patches()
    run_now(cluster, app, operator)
    operator.kill()
    start(operator, cluster, app)
    assert patches() == before
    assert condition(cluster.get(app), "Ready")["status"] == "True"


@slow
@on_one_helm
def test_a_repair_that_the_server_does_not_keep_is_a_failure(cluster, sandbox):
    def schema(**fields):
        return {"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}}

    part = Kind("Part")
    sandbox.install_crds([part.crd(schema(size={"type": "integer"}))])
    app = install(cluster, json.dumps(part.new("part", {"size": 1})))
    cluster.patch(cluster.get(part.crd()), {"spec": part.crd(schema(other=FREE_FORM))["spec"]})
    eventually(lambda: cluster.get(part.gvk, "part")["spec"] == {})
    cluster.patch(cluster.get(part.gvk, "part"), {"metadata": {"labels": {"touched": "1"}}})
    assert "did not keep spec.size" in failure(cluster, app, "Irreconcilable")["message"]


def test_a_job_that_has_finished_runs_once_and_one_that_was_cut_short_runs_again(cluster, operator):
    objects = job("expiring", ttlSecondsAfterFinished=0), job("plain")
    app = install(cluster, *objects)
    for name in ("expiring", "plain"):
        first = cluster.get("Job", name)
        cluster.delete(first)
        assert cluster.wait_for("Job", name)["metadata"]["uid"] != first["metadata"]["uid"]
        finish(cluster, name)
    cluster.delete("Job", "plain")
    eventually(lambda: not cluster.list("Job"), 20)
    run_now(cluster, app, operator)
    assert cluster.list("Job") == []
    operator.kill()
    start(operator, cluster, app)
    assert cluster.list("Job") == []

    upgrade(cluster, app, objects[0], notes="The Job is the same")
    assert cluster.list("Job") == []
    upgrade(cluster, app, job("expiring", ttlSecondsAfterFinished=0, backoffLimit=1))
    assert cluster.find("Job", "expiring")


LOOKED_UP = "{{ (lookup `v1` `Secret` .Release.Namespace `source`).data.word }}"
KEPT_PASSWORD = (
    "{{ dig `data` `word` (randAlphaNum 12 | b64enc) (lookup `v1` `Secret` .Release.Namespace `own`) }}"
)


def secret(name, word):
    return text("Secret", name, data={"word": word})


def test_a_change_to_what_lookup_read_upgrades_once(cluster, operator, helm):
    source = cluster.create(secret("source", "b25l"))
    app = install(cluster, secret("copy", LOOKED_UP), secret("own", KEPT_PASSWORD))
    password = cluster.get("Secret", "own")["data"]
    cluster.delete("Secret", "own")
    assert cluster.wait_for("Secret", "own")["data"] == password
    run_now(cluster, app, operator)
    assert len(helm.starts(cluster)) == 1

    cluster.patch(source, {"data": {"word": "dHdv"}})
    eventually(lambda: cluster.get("Secret", "copy")["data"] == {"word": "dHdv"}, 15)
    run_now(cluster, app, operator)
    starts = helm.starts(cluster)
    run_now(cluster, app, operator)
    assert helm.starts(cluster) == starts
    assert revisions(cluster) == {1: "superseded", 2: "deployed"}
    assert cluster.get("Secret", "own")["data"] == password


@slow
@on_one_helm
def test_lookups_are_remembered_across_a_restart(cluster, operator, helm):
    quiet = cluster.new_namespace()
    count = "{{ len (lookup `v1` `Secret` .Release.Namespace ``).items | min 1 }}"
    once = (
        "{{ if not (lookup `v1` `Secret` .Release.Namespace `once`) }}" + secret("once", "b25l") + "{{ end }}"
    )
    idle = install(quiet, once, text("ConfigMap", "count", data={"count": count}))
    source = cluster.create(secret("source", "b25l"))
    install(cluster, secret("copy", LOOKED_UP))
    operator.kill()
    cluster.patch(source, {"data": {"word": "dHdv"}})
    start(operator, quiet, idle)
    eventually(lambda: cluster.get("Secret", "copy")["data"] == {"word": "dHdv"}, 15)
    assert len(helm.starts(quiet)) == 1

    quiet.patch(quiet.get("Secret", "once"), {"metadata": {"labels": {"touched": "1"}}})
    run_now(quiet, idle, operator)
    assert len(helm.starts(quiet)) == 2
    assert revisions(quiet) == {1: "deployed"}


@slow
@on_one_helm
def test_a_release_with_no_record_of_its_lookups_is_not_upgraded_for_its_own_password(cluster, operator):
    checksum = text("ConfigMap", "checksum", data={"sum": KEPT_PASSWORD})
    app = install(cluster, secret("own", KEPT_PASSWORD), checksum)
    record = cluster.patch(
        cluster.get("Secret", "sh.helm.release.v1.sample.v1"), {"metadata": {"annotations": None}}
    )
    run_now(cluster, app, operator)
    assert '"own"' in cluster.get(record)["metadata"]["annotations"]["watchkeeper.dev/observed"]
    assert revisions(cluster) == {1: "deployed"}


@slow
def test_a_release_with_an_api_version_that_is_gone_upgrades(cluster, sandbox):
    old, retired = Kind("Part", version="v1beta1"), Kind("Retired")
    new = Kind("Part", group=old.group)
    crd = new.crd()
    crd["spec"]["versions"].append(old.crd()["spec"]["versions"][0] | {"storage": False})
    sandbox.install_crds([crd, retired.crd()])
    parts = [old.new("part", {"size": 1, "dropped": 1}), old.new("unwanted"), retired.new()]
    app = install(cluster, *map(json.dumps, parts))
    uid = cluster.get(new.gvk, "part")["metadata"]["uid"]
    cluster.patch(cluster.get(crd), [{"op": "replace", "path": "/spec/versions/1/served", "value": False}])
    cluster.delete(retired.crd())
    cluster.wait_gone(retired.crd())

    upgrade(cluster, app, json.dumps(new.new("part", {"size": 2})))
    assert [(part["metadata"]["uid"], part["spec"]) for part in cluster.list(new.gvk)] == [(uid, {"size": 2})]


def test_a_missing_dependency_matters_only_if_it_is_enabled(cluster):
    version = text("ConfigMap", "version", data={"app": "{{ .Chart.AppVersion }}"})
    app = cluster.wait_ready(cluster.create(PARTIAL.new(spec={"objects": [version]})), timeout=15)
    assert cluster.get("ConfigMap", "version")["data"] == {"app": "1.10"}
    cluster.patch(app, {"spec": {"store": {"enabled": True}}})
    assert "db is enabled, but missing in charts/" in failure(cluster, app, "Irreconcilable")["message"]


@slow
def test_a_release_that_the_other_helm_stored_upgrades(cluster, operator, major, sandbox, tmp_path):
    other = Helm(tmp_path, sandbox, 7 - major)
    app = cluster.create(APP.new(annotations={"watchkeeper.dev/paused": "true"}))
    other.by_hand(cluster, "install", "sample", operator.project / "chart", "--set=data.dropped=yes")
    cluster.patch(app, {"metadata": {"annotations": None}, "spec": {"data": {"colour": "red"}}})
    cluster.wait_ready(app)
    assert cluster.get("ConfigMap", "sample")["data"] == {"colour": "red"}
    assert revisions(cluster) == {1: "superseded", 2: "deployed"}
