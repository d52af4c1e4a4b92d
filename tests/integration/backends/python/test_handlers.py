"""Handlers on a real API server: results, status, the client, finalizers and triggers."""

import base64
import subprocess
import sys

import pytest

from helpers import Kind, config_map, write_project
from watchkeeper.testing import condition, consistently, eventually

GROUP = Kind().group
SCRIPTED, TYPED, LISTED, UNMANAGED = KINDS = [
    Kind(name, GROUP) for name in ("Scripted", "Typed", "Listed", "Unmanaged")
]

HANDLERS = """
import asyncio, logging, sys, time
from pathlib import Path

from pydantic import Field
from watchkeeper import *

log = logging.getLogger("handlers")


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def wait_for_file(path):
    while not Path(path).exists():
        time.sleep(0.05)


def scripted(resource, client):
    log.info("called %s", resource.uid)
    scope = globals() | {"resource": resource, "client": client}
    exec(resource.spec.get("script", ""), scope)
    return scope.get("result")


async def scripted_async(resource, client):
    log.info("called %s", resource.uid)
    scope = globals() | {"resource": resource, "client": client}
    exec("async def body():\\n " + resource.spec.get("script", "pass").replace("\\n", "\\n "), scope)
    return await scope["body"]()


def clean_up(resource, client):
    client.apply(config_map("farewell", word=resource.vars["word"]) | {"metadata": {
        "name": "farewell", "annotations": {"watchkeeper.dev/ownership": "keep"}}})


class Port(Model):
    port_number: int = Field(le=65535)


class Spec(Model):
    ports: list[Port] = []
    source: str = ""


class Status(Model):
    port_count: int = 0
    has_source: bool | None = None
    seen: str | None = None


class Typed(Resource[Spec, Status]):
    pass


@reconciler()
async def typed(resource: Typed, client: AsyncClient):
    resource.status.port_count = len(resource.spec.ports)
    resource.set_condition("Ready", True, "Mine")
    if resource.spec.source:
        resource.status.has_source = await client.find("LimitRange", resource.spec.source) is not None
    accounts = await client.list("ServiceAccount", labels={"for": resource.name})
    resource.status.seen = ",".join(each["metadata"]["name"] for each in accounts) or None


@typed.trigger("ServiceAccount")
def labelled(account):
    if name := account["metadata"].get("labels", {}).get("for"):
        return account["metadata"]["namespace"], name


@typed.trigger("LimitRange")
def referring(limits, resources):
    if limits["metadata"]["name"] == "fatal":
        sys.exit(1)
    if path := limits["metadata"].get("annotations", {}).get("wait-for"):
        log.info("waiting for %s", path)
        wait_for_file(path)
    return [each for each in resources if each.spec.source == limits["metadata"]["name"]]


@typed.finalizer("example.com/typed")
def finalize(resource: Typed, client: Client):
    if client.find("ConfigMap", "hold"):
        resource.set_condition("Held", True, "ByConfigMap")
        return Requeue(after=3600)
"""


@pytest.fixture(scope="module", autouse=True)
def operator(start_module_operator, tmp_path_factory):
    finalizer = {"name": "example.com/listed", "handler": "ops.handlers:clean_up", "vars": {"word": "bye"}}
    watches = [
        SCRIPTED.watch(handler="ops.handlers:scripted"),
        TYPED.watch(handler="ops.handlers:typed"),
        LISTED.watch(handler="ops.handlers:scripted_async", finalizer=finalizer),
        UNMANAGED.watch(handler="ops.handlers:scripted", manageStatus=False),
    ]
    folder = tmp_path_factory.mktemp("handlers")
    return start_module_operator(write_project(folder, watches, {"ops/handlers.py": HANDLERS}, KINDS))


def run(cluster, script, kind=SCRIPTED, name="sample"):
    return cluster.create(kind.new(name, {"script": script}))


def calls(operator, resource):
    return operator.logs.count(f"called {resource['metadata']['uid']}")


def failure(cluster, resource):
    return condition(cluster.wait_condition(resource, "Ready", "False"), "Ready")


@pytest.mark.parametrize(("kind", "prefix"), [(SCRIPTED, ""), (LISTED, "await ")])
def test_a_child_is_owned_and_repaired(cluster, kind, prefix):
    resource = cluster.wait_ready(run(cluster, f"{prefix}client.apply(config_map('child', a='1'))", kind))
    child = cluster.get("ConfigMap", "child")
    assert child["metadata"]["ownerReferences"][0]["uid"] == resource["metadata"]["uid"]
    cluster.patch(child, {"data": {"a": "2"}})
    eventually(lambda: cluster.get(child)["data"] == {"a": "1"})


def test_every_verb_with_dicts(cluster):
    script = """
made = client.create(config_map("one", a="1"))
client.apply(config_map("two") | {"metadata": {"name": "two", "labels": {"pick": "me"}}})
client.patch(made, {"data": {"b": "2"}})
client.patch("v1/ConfigMap", [{"op": "remove", "path": "/data/a"}], name="one")
resource.status["data"] = client.get("ConfigMap", "one")["data"]
picked = client.list("ConfigMap", labels={"pick": "me"})
resource.status["picked"] = [each["metadata"]["name"] for each in picked]
resource.status["deleted"] = [client.delete(made), client.delete("ConfigMap", "one")]
resource.status["found"] = client.find(made) is not None
resource.status["scope"] = client.get("Namespace", resource.namespace)["kind"]
try:
    client.get(made)
except ApiError as error:
    resource.status["code"] = error.status
"""
    status = cluster.wait_ready(run(cluster, script))["status"]
    expected = {"data": {"b": "2"}, "picked": ["two"], "deleted": [True, False], "found": False, "code": 404}
    assert status.items() >= (expected | {"scope": "Namespace"}).items()


def test_official_models_go_in_and_come_back(cluster):
    script = """
from kubernetes.client import V1ConfigMap, V1ObjectMeta
made = client.apply(V1ConfigMap(metadata=V1ObjectMeta(name="model"), binary_data={"a": "YQ=="}))
patched = client.patch(made, V1ConfigMap(data={"b": "2"}))
read = client.get(V1ConfigMap, "model")
resource.status["seen"] = [patched.data, read.binary_data, made.metadata.namespace]
client.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": V1ObjectMeta(name="mixed")})
listed = client.list(V1ConfigMap, fields="metadata.name=mixed")
resource.status["listed"] = [each.metadata.name for each in listed]
resource.status["deleted"] = client.delete(made)
"""
    status = cluster.wait_ready(run(cluster, script))["status"]
    assert status["seen"] == [{"b": "2"}, {"a": "YQ=="}, cluster.namespace]
    assert (status["listed"], status["deleted"]) == (["mixed"], True)


def test_a_deployment_as_a_model_with_subresource_and_strategic_patches(cluster):
    script = """
from kubernetes.client import V1Deployment
container = {"name": "a", "image": "a", "resources": {"limits": {"cpu": 1}}}
pod = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container]}}
spec = {"replicas": 0, "paused": True, "selector": {"matchLabels": {"a": "b"}}, "template": pod}
client.apply({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
more = {"spec": {"template": {"spec": {"containers": [{"name": "b", "image": "b"}]}}}}
client.patch("Deployment", more, name="web", strategic=True)
scaled = client.patch(client.get(V1Deployment, "web"), {"spec": {"replicas": 2}}, subresource="scale")
resource.status["seen"] = [scaled.spec.replicas, {each.name for each in scaled.spec.template.spec.containers}]
"""
    assert cluster.wait_ready(run(cluster, script))["status"]["seen"] == [2, ["a", "b"]]


def test_a_plan_tells_the_handler_that_it_is_one(cluster, operator, sandbox):
    script = "client.apply(config_map('planned' if resource.dry_run else 'real'))"
    cluster.wait_ready(run(cluster, script))
    command = [
        "plan",
        "Scripted/sample",
        "--namespace",
        cluster.namespace,
        "--kubeconfig",
        sandbox.kubeconfig,
    ]
    planned = subprocess.run(
        [sys.executable, "-P", "-m", "watchkeeper", *command],
        cwd=operator.project,
        capture_output=True,
        text=True,
    )
    assert "planned" in planned.stdout, planned.stderr
    assert cluster.find("ConfigMap", "real")
    assert not cluster.find("ConfigMap", "planned")


def test_a_recheck_that_changes_nothing_writes_nothing(cluster, operator):
    script = """
client.apply(config_map("child", a="1"))
resource.status = {"nested": {"a": 1, "gone": None}, "list": (1, 2)}
resource.set_condition("Available", True, "Fine", "all is well")
"""
    resource = cluster.wait_ready(run(cluster, script))
    assert resource["status"]["nested"] == {"a": 1}
    assert condition(resource, "Available")["observedGeneration"] == 1
    assert calls(operator, resource) == 1
    period = {"ansible.sdk.operatorframework.io/reconcile-period": "200ms"}
    cluster.patch(resource, {"metadata": {"annotations": period | {"watchkeeper.dev/reconcile-at": "now"}}})
    eventually(lambda: calls(operator, resource) >= 3)
    settled, before = cluster.get(resource), calls(operator, resource)
    eventually(lambda: calls(operator, resource) >= before + 3)
    assert cluster.get(resource) == settled


def test_an_exception_is_logged_with_its_traceback_and_retried(cluster, operator):
    resource = run(cluster, "resource.status['got'] = 'this far'\n{}['absent']")
    assert failure(cluster, resource)["message"] == "KeyError: 'absent'"
    assert cluster.get(resource)["status"]["got"] == "this far"
    eventually(lambda: calls(operator, resource) >= 2)
    traces = [
        each.get("stacktrace", "") for each in operator.records if each.get("namespace") == cluster.namespace
    ]
    assert any("handlers.py" in trace and "KeyError" in trace for trace in traces)


def test_a_permanent_error_waits_for_a_new_spec(cluster, operator):
    resource = run(cluster, "raise PermanentError('no such plan')")
    assert failure(cluster, resource)["message"] == "no such plan"
    consistently(lambda: calls(operator, resource) == 1, 1.5)
    cluster.wait_ready(cluster.patch(resource, {"spec": {"script": ""}}))


def test_a_requeue_succeeds_and_runs_again(cluster):
    script = """
n = resource.status["n"] = resource.status.get("n", 0) + 1
result = Requeue(0.05) if n < 3 else None
"""
    resource = cluster.wait_ready(run(cluster, script))
    eventually(lambda: cluster.get(resource)["status"]["n"] == 3)


@pytest.mark.parametrize(
    ("kind", "script", "message"),
    [
        (SCRIPTED, "sys.exit(3)", "SystemExit(3)"),
        (LISTED, "sys.exit(3)", "SystemExit(3)"),
        (LISTED, "raise asyncio.CancelledError", "CancelledError"),
        (SCRIPTED, "raise KeyboardInterrupt", "KeyboardInterrupt"),
        (SCRIPTED, "next(iter(()))", "StopIteration"),
        (SCRIPTED, "raise TemporaryError('not yet')", "not yet"),
        (SCRIPTED, "result = {'a': 1}", "returned a dict"),
        (SCRIPTED, "resource.status['a'] = object()", "Cannot write the handler's status"),
        (SCRIPTED, "client.get('Gizmo', 'a')", "name any other in full"),
        (SCRIPTED, "client.get('ConfigMap')", "needs a name"),
    ],
)
def test_a_mistake_fails_the_run_and_not_the_process(cluster, operator, kind, script, message):
    resource = run(cluster, script, kind)
    assert message in failure(cluster, resource)["message"]
    cluster.wait_ready(cluster.patch(resource, {"spec": {"script": "pass"}}))


def test_secrets_are_masked_in_logs_conditions_and_events(cluster, operator):
    password = "correct-horse-battery"
    data = {"password": base64.b64encode(password.encode()).decode()}
    cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "data": data})
    script = """
import base64
word = base64.b64decode(client.get("Secret", "login")["data"]["password"]).decode()
log.warning("using %s", word)
resource.record_event("Used", f"used {word}", warning=True)
resource.set_condition("LoggedIn", False, "Refused", f"tried {word}")
raise ValueError(word)
"""
    resource = run(cluster, script)
    assert failure(cluster, resource)["message"] == "ValueError: ********"
    assert condition(cluster.get(resource), "LoggedIn")["message"] == "tried ********"
    [event] = eventually(lambda: [each for each in cluster.events(resource) if each["reason"] == "Used"])
    assert (event["type"], event["message"]) == ("Warning", "used ********")
    assert "using ********" in operator.logs
    assert password not in operator.logs


@pytest.mark.parametrize("kind", [SCRIPTED, LISTED])
def test_a_blocking_handler_holds_up_nothing_else(cluster, operator, kind, tmp_path):
    blocked = run(cluster, f"wait_for_file({str(tmp_path / 'go')!r})", kind, "blocked")
    eventually(lambda: calls(operator, blocked))
    cluster.wait_ready(run(cluster, "pass", kind, "other"))
    assert operator.probe("/healthz") == 200
    assert condition(cluster.get(blocked), "Ready") is None
    (tmp_path / "go").touch()
    cluster.wait_ready(blocked)


def test_a_misfit_is_named_even_over_the_handlers_own_ready(cluster):
    resource = cluster.wait_ready(cluster.create(TYPED.new(spec={"ports": [{"portNumber": 80}]})))
    assert (resource["status"]["portCount"], condition(resource, "Ready")["reason"]) == (1, "Mine")
    cluster.patch(resource, {"spec": {"ports": [{"portNumber": 80}, {"portNumber": 70000}]}})
    assert "spec.ports[1].portNumber: Input should be less" in failure(cluster, resource)["message"]
    mended = cluster.wait_ready(cluster.patch(resource, {"spec": {"ports": []}}))
    assert mended["status"]["portCount"] == 0


def test_another_kind_is_mapped_to_resources(cluster):
    resource = cluster.wait_ready(cluster.create(TYPED.new("mapped")))
    metadata = {"name": "robot", "labels": {"for": "mapped"}}
    account = cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
    eventually(lambda: cluster.get(resource)["status"].get("seen") == "robot")
    cluster.delete(account)
    eventually(lambda: "seen" not in cluster.get(resource)["status"])


def limit_range(name, **metadata):
    return {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": name, **metadata}}


def test_a_trigger_can_pick_among_the_resources(cluster):
    source = cluster.create(limit_range("source"))
    resource = cluster.wait_ready(cluster.create(TYPED.new(spec={"source": "source"})))
    assert resource["status"]["hasSource"]
    cluster.delete(source)
    eventually(lambda: cluster.get(resource)["status"]["hasSource"] is False)
    cluster.create(limit_range("source"))
    eventually(lambda: cluster.get(resource)["status"]["hasSource"])


def test_a_trigger_that_exits_or_blocks_stops_no_run(cluster, operator, tmp_path):
    cluster.create(limit_range("fatal"))
    cluster.create(limit_range("slow", annotations={"wait-for": str(tmp_path / "go")}))
    try:
        eventually(lambda: f"waiting for {tmp_path}" in operator.logs)
        cluster.wait_ready(cluster.create(TYPED.new()))
    finally:
        (tmp_path / "go").touch()
    assert f"LimitRange {cluster.namespace}/fatal concerns" in operator.logs


def test_a_finalizer_in_code_holds_the_resource_until_it_is_done(cluster):
    hold = cluster.create(config_map("hold"))
    resource = cluster.wait_ready(cluster.create(TYPED.new()))
    assert resource["metadata"]["finalizers"] == ["example.com/typed"]
    cluster.delete(resource)
    cluster.wait_condition(resource, "Held")
    cluster.delete(hold)
    cluster.wait_gone(resource)


def test_a_finalizer_in_watches_yaml_gets_its_vars(cluster):
    resource = cluster.wait_ready(run(cluster, "pass", LISTED))
    cluster.delete(resource)
    cluster.wait_gone(resource)
    assert cluster.get("ConfigMap", "farewell")["data"] == {"word": "bye"}


def test_without_managed_status_only_the_handlers_own_is_written(cluster):
    resource = run(cluster, "resource.status['mine'] = 1", UNMANAGED)
    assert eventually(lambda: cluster.get(resource)["status"]) == {"mine": 1}
