"""One operator with certificate files, called directly and through the API server."""

import json
import time
from contextlib import closing

import jsonpatch
import pytest

from helpers import Kind, config_map, write_project
from watchkeeper.kube.blocking import BlockingConnection
from watchkeeper.kube.objects import Ref
from watchkeeper.testing import eventually
from watchkeeper.webhooks import configurations
from webhook_helpers import JSON, Server, patch_of, refusal, review

WIDGET = Kind()
GADGET = Kind("Gadget", WIDGET.group, "v2")

HOOKS = """
import sys, threading
from kubernetes.client import V1Pod
from watchkeeper import Admission, Denied, Model, Resource

class Spec(Model):
    size: int = 1

class Widget(Resource[Spec]):
    pass

def reconcile(resource, client):
    if resource.spec.get("hang"):
        threading.Event().wait()

def check(admission: Admission[Widget], client):
    widget = admission.object
    admission.warnings.append(f"{admission.operation} by\\n{admission.user.get('username')}")
    if widget.name == "hang":
        threading.Event().wait()
    if widget.name == "crash":
        raise KeyError("oops")
    if widget.name == "exit":
        sys.exit(3)
    if widget.name == "false":
        return False
    if admission.old_object and widget.name.startswith("frozen"):
        raise Denied(f"frozen at {admission.old_object.spec.size}")

async def label(admission: Admission[V1Pod]):
    admission.object.spec.containers[0].image = "pinned"

def write(admission, client):
    client.get("Namespace", "default")
    client.apply(admission.object)

def leak(admission):
    raise Denied(f"bad value {admission.object['data']['key']}")
"""
ROLE = """
- set_fact: {admission_warnings: ["{{ greeting }} {{ admission.user.username }}"]}
- assert: {that: item < 5, fail_msg: "{{ item }} is too many"}
  loop: "{{ admission.object.spec.counts | default([]) }}"
- fail: {msg: "{{ admission.object.spec.missing }}"}
  when: admission.object.spec.broken is defined
- set_fact:
    admission_object: "{{ admission.object | combine({'copy': admission.object.spec.text}) }}"
"""
CONVERT = """
- hosts: localhost
  gather_facts: false
  tasks:
    - set_fact:
        converted_object: "{{ conversion.object | combine({'apiVersion': to, 'route': route}) }}"
      vars:
        to: "{{ conversion.desired_api_version }}"
        route: "{{ conversion.object.route + [to | basename] }}"
      when: not to.endswith('v9')
"""


def hook(type_, path, **keys):
    return {"type": type_, "path": path, **keys}


@pytest.fixture(scope="module")
def server():
    return Server()


@pytest.fixture(scope="module", autouse=True)
def operator(server, start_module_operator, tmp_path_factory):
    widget_hooks = [
        hook("validating", "check", handler="hooks:check"),
        hook("validating", "/hasty", handler="hooks:check", timeoutSeconds=1),
        hook("validating", "/write", handler="hooks:write"),
        hook("validating", "/may-write", handler="hooks:write", sideEffects="NoneOnDryRun"),
        hook("mutating", "/role", role="edit", timeoutSeconds=30),
    ]
    finalizer = {"name": "example.com/held", "handler": "hooks:reconcile"}
    watches = [
        WIDGET.watch(
            handler="hooks:reconcile",
            finalizer=finalizer,
            maxConcurrentReconciles=2,
            vars={"greeting": "hello"},
            webhooks=widget_hooks,
        ),
        GADGET.watch(webhooks=[{"type": "conversion", "playbook": "convert.yml", "timeoutSeconds": 30}]),
        {"version": "v1", "kind": "Pod", "webhooks": [{"type": "mutating", "handler": "hooks:label"}]},
        {"version": "v1", "kind": "Secret", "webhooks": [hook("validating", "/leak", handler="hooks:leak")]},
    ]
    files = {"hooks.py": HOOKS, "roles/edit/tasks/main.yml": ROLE, "convert.yml": CONVERT}
    project = write_project(tmp_path_factory.mktemp("answers"), watches, files, [WIDGET])
    server.write_certificate(project / "certs")
    return start_module_operator(project, args=[*server.flags, "--webhook-cert-path=certs"])


@pytest.fixture
def registered(cluster, server):
    entry = {
        "name": "check.example.com",
        "clientConfig": server.client_config("/check"),
        "rules": [configurations.rule(WIDGET.gvk, WIDGET.plural, ["CREATE", "UPDATE"])],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}},
        "admissionReviewVersions": ["v1beta1"],
        "sideEffects": "None",
    }
    cluster.create(configurations.configuration("validating", cluster.namespace, [entry]))
    eventually(lambda: "oops" in (refusal(cluster.create, WIDGET.new("crash"), dry_run=True) or ""))


def conversion(desired, *versions):
    objects = [
        {"apiVersion": f"{GADGET.group}/{version}", "kind": "Gadget", "route": [version]}
        for version in versions
    ]
    request = {"uid": "u-1", "desiredAPIVersion": f"{GADGET.group}/{desired}", "objects": objects}
    return {"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "request": request}


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_the_version_and_uid_are_echoed(server, version):
    body = review(WIDGET.new(), version, userInfo={"username": "ann"})
    response = {"uid": "u-1", "allowed": True, "status": {"code": 200}, "warnings": ["CREATE by ann"]}
    assert server.post("/check", body, {"Content-Type": "application/json; charset=utf-8"}) == (
        200,
        {"apiVersion": f"admission.k8s.io/{version}", "kind": "AdmissionReview", "response": response},
    )


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "words", "uid"),
    [
        ("/check", b"", JSON, 400, "empty", ""),
        ("/check", b"[1", JSON, 400, "not a JSON object", ""),
        ("/check", b'{"request": {"uid": "u-1", "obj', JSON, 400, "not a JSON object", "u-1"),
        ("/check", {"kind": "AdmissionReview"}, JSON, 400, "no `request`", ""),
        ("/check", review({}, "v7"), JSON, 400, "admission.k8s.io/v1", "u-1"),
        ("/check", review({}, operation=["EAT"]), JSON, 400, "operation", "u-1"),
        ("/check", review({}, operation="UPDATE"), JSON, 400, "oldObject", "u-1"),
        ("/check", review({}), {"Content-Type": "text/plain"}, 415, "text/plain", "u-1"),
        ("/check", review({}), {}, 415, "missing", "u-1"),
        ("/check", review({"text": "x" * (8 << 20)}), JSON, 413, "7 MiB", "u-1"),
        ("/nowhere", review({}), JSON, 404, "/nowhere", "u-1"),
        ("/convert", b"", JSON, 400, "ConversionReview", ""),
        ("/convert", {"request": {"uid": "u-1"}}, JSON, 400, "desiredAPIVersion", "u-1"),
    ],
    ids=lambda value: value if isinstance(value, str | int) else "",
)
def test_a_bad_request_gets_a_real_status(server, path, body, headers, status, words, uid):
    code, answer = server.post(path, body, headers)
    response = answer["response"]
    details = response.get("status") or response["result"]
    assert (code, details["code"], response["uid"]) == (status, status, uid)
    assert not response.get("allowed")
    assert words in details["message"]


@pytest.mark.parametrize(
    ("path", "name", "code", "words"),
    [
        ("/check", "crash", 500, "KeyError: 'oops'"),
        ("/check", "exit", 500, "SystemExit"),
        ("/check", "false", 500, "raise Denied"),
        ("/hasty", "hang", 500, "timed out"),
        ("/check?timeout=1s", "hang", 500, "timed out after 0.7s"),
    ],
)
def test_a_broken_handler_is_named_in_a_refusal(server, path, name, code, words):
    response = server.ask(path, WIDGET.new(name))
    assert (response["allowed"], response["status"]["code"]) == (False, code)
    assert "hooks:check" in response["status"]["message"]
    assert words in response["status"]["message"]


def test_update_and_delete_see_the_old_object(server):
    old = WIDGET.new("frozen", {"size": 2})
    for operation, new in (("UPDATE", WIDGET.new("frozen")), ("DELETE", None)):
        response = server.ask("/check", new, operation=operation, oldObject=old)
        assert (response["status"]["code"], response["status"]["message"]) == (403, "frozen at 2")
        assert response["warnings"] == [f"{operation} by None"]


def test_what_does_not_fit_the_model_is_refused_but_can_be_mended(server):
    bad = WIDGET.new(spec={"size": "many"})
    status = server.ask("/check", bad)["status"]
    assert status["code"] == 422
    assert "spec.size" in status["message"]
    assert server.ask("/check", WIDGET.new(), operation="UPDATE", oldObject=bad)["allowed"]


def test_a_typed_mutation_keeps_unknown_fields(server):
    spec = {"containers": [{"name": "a", "image": "x", "fromTheFuture": 1}], "alsoNew": True}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec}
    patch = patch_of(server.ask("/mutate--v1-pod", pod))
    assert patch == [{"op": "replace", "path": "/spec/containers/0/image", "value": "pinned"}]
    assert "patch" not in server.ask("/mutate--v1-pod", jsonpatch.apply_patch(pod, patch))


def test_a_write_needs_declared_side_effects_and_no_dry_run(server, cluster):
    note = config_map("note", namespace=cluster.namespace)
    assert "NoneOnDryRun" in server.ask("/write", note)["status"]["message"]
    assert "dry run" in server.ask("/may-write", note, dryRun=True)["status"]["message"]
    assert cluster.find(note) is None
    assert server.ask("/may-write", note)["allowed"]
    assert cluster.get(note)


def test_the_values_of_a_secret_under_review_are_masked(server, operator):
    value = "aHVudGVyMi1odW50ZXIy"
    assert server.ask("/leak", {"data": {"key": value}})["status"]["message"] == "bad value ********"
    assert value not in operator.logs


def test_a_role_gets_text_as_data_and_changes_only_what_it_means_to(server):
    awkward = {
        "text": "{{ 6 * 7 }} {% raw %}",
        "camelCase": ["007", "true", "[1, 2]", "", None, 1.5, "2024-01-01", "a\n", "é"],
        "{{ key }}": {"__ansible_unsafe": "x"},
        "_ansible_note": {"ansible_facts": {}},
        "large": "x" * 800_000,
    }
    response = server.ask("/role", WIDGET.new(spec=awkward), userInfo={"username": "{{ 1 }}"})
    assert response["warnings"] == ["hello {{ 1 }}"]
    assert patch_of(response) == [{"op": "add", "path": "/copy", "value": awkward["text"]}]


def test_an_assertion_denies_and_any_other_failure_is_an_error(server):
    def ask(**spec):
        response = server.ask("/role", WIDGET.new(spec=spec), userInfo={"username": "ann"})
        assert (response["allowed"], response["warnings"]) == (False, ["hello ann"])
        return response["status"]["code"], response["status"]["message"]

    assert ask(counts=[1, 7]) == (403, "7 is too many")
    code, message = ask(broken=True)
    assert code == 500
    assert "webhook edit failed" in message
    assert "main.yml:4" in message


def test_conversion_goes_through_the_hub_and_keeps_the_order(server):
    response = server.post("/convert", conversion("v3", "v1", "v2"))[1]["response"]
    assert (response["uid"], response["result"]) == ("u-1", {"status": "Success"})
    assert [obj["route"] for obj in response["convertedObjects"]] == [["v1", "v2", "v3"], ["v2", "v3"]]


@pytest.mark.parametrize(("desired", "words"), [("v9", "converted_object"), ("v2", "not another version")])
def test_a_failed_conversion_gives_no_objects(server, desired, words):
    status, answer = server.post("/convert", conversion(desired, "v2"))
    assert (status, answer["response"]["result"]["status"]) == (200, "Failure")
    assert words in answer["response"]["result"]["message"]
    assert "convertedObjects" not in answer["response"]


def test_our_bookkeeping_passes_but_nobody_who_borrows_its_name(registered, cluster, sandbox):
    widget = cluster.wait_ready(cluster.create(WIDGET.new("frozen")))
    assert widget["metadata"]["finalizers"] == ["example.com/held"]

    def borrow(kubeconfig, patch):
        with closing(BlockingConnection(kubeconfig, "watchkeeper-controller")) as connection:
            return refusal(connection.run, connection.client.patch(Ref.of(widget), patch))

    other = sandbox.user_kubeconfig("other", ["system:masters"])
    assert "frozen" in borrow(other, {"metadata": {"finalizers": []}})
    assert "frozen" in borrow(sandbox.kubeconfig, {"spec": {"size": 9}})
    assert "frozen" in borrow(sandbox.kubeconfig, {"metadata": {"labels": {"a": "b"}}})
    cluster.delete(widget)
    cluster.wait_gone(widget)


def test_a_renewed_certificate_is_served_with_no_dropped_request(server, operator):
    folder, body = operator.project / "certs", json.dumps(review(WIDGET.new()))
    with closing(server.connect()) as kept:

        def both_work():
            kept.request("POST", "/check", body, JSON)
            assert json.load(kept.getresponse())["response"]["allowed"]
            assert server.ask("/check", WIDGET.new())["allowed"]

        both_work()
        socket, deadline = kept.sock, time.monotonic() + 60
        (folder / "tls.key").write_text("half written")
        while "Keeping the old certificate" not in operator.logs and time.monotonic() < deadline:
            both_work()
            time.sleep(0.05)
        renewed = server.write_certificate(folder)
        while server.certificate() != renewed.certificate:
            assert time.monotonic() < deadline
            both_work()
            time.sleep(0.05)
        both_work()
        assert kept.sock is socket
    assert operator.metric("certwatcher_read_certificate_errors_total") >= 1


def test_admission_does_not_wait_for_a_full_queue(registered, cluster, operator):
    """It comes last, since it leaves the kind's workers blocked."""
    answered = operator.metric("controller_runtime_webhook_requests_total", webhook="/check", code="200")
    for index in range(5):
        cluster.create(WIDGET.new(f"slow-{index}", {"hang": True}))
    eventually(lambda: operator.metric("controller_runtime_active_workers") == 2)
    assert "oops" in refusal(cluster.create, WIDGET.new("crash"))
    assert operator.metric("workqueue_depth") >= 3
    now = operator.metric("controller_runtime_webhook_requests_total", webhook="/check", code="200")
    assert now >= answered + 6
