"""Something between the operator and the API server answers in its place."""

import asyncio
import json

import pytest

from helpers import Kind, config_map
from http_relay import GONE, HTML, HttpRelay
from scripted_operator import new, runs, scripted_project, settles_at, warnings
from watchkeeper.controller.status.events import EventRecorder
from watchkeeper.kube.client import connect
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.kube.errors import Unreachable
from watchkeeper.kube.objects import CONFIG_MAP, GVK, Ref
from watchkeeper.kube.watch.cache import Cache
from watchkeeper.kube.watch.watcher import Watcher
from watchkeeper.testing import eventually

WIDGET = Kind()
STATUS = {"kind": "Status", "apiVersion": "v1", "metadata": {}}
GARBAGE = {
    "html": HTML,
    "empty": b"",
    "truncated": b'{"kind":"ConfigMapList","apiVersion":"v1","metadata":{"resourceVersion":"1"},"items":[',
    "object": b"{}",
    "array": b"[]",
    "null": b"null",
    "failure": json.dumps(STATUS | {"status": "Failure", "code": 404}).encode(),
    "success": json.dumps(STATUS | {"status": "Success"}).encode(),
    "no items": b'{"kind":"ConfigMapList","apiVersion":"v1","metadata":{"resourceVersion":"1"}}',
    "any list": b'{"kind":"List","apiVersion":"v1","metadata":{"resourceVersion":"1"},"items":[]}',
}
CHILD = 'await client.apply(cm(resource.name, {"size": "1"}))'


@pytest.fixture(scope="module")
def shared_relay(sandbox):
    with HttpRelay(sandbox) as started:
        yield started


@pytest.fixture
def relay(shared_relay):
    yield shared_relay
    shared_relay.reset()


@pytest.fixture(scope="module")
def operator(start_module_operator, shared_relay, module_cluster, tmp_path_factory):
    namespace = module_cluster.namespace
    return start_module_operator(
        scripted_project(tmp_path_factory.mktemp("spoiled"), {WIDGET: {}}),
        kubeconfig=shared_relay.kubeconfig,
        namespace=namespace,
        args=["--leader-elect", "--leader-election-id=lock", f"--leader-election-namespace={namespace}"],
    )


@pytest.mark.parametrize("body", GARBAGE.values(), ids=GARBAGE)
async def test_garbage_is_an_error_for_every_verb(relay, body):
    obj = config_map("a", namespace="default")
    async with connect(CredentialSource(relay.kubeconfig)) as (_, client):
        await client.discovery.resource(CONFIG_MAP)
        relay.answer("", body)
        for call in (
            lambda: client.list(CONFIG_MAP),
            lambda: client.find(Ref.of(obj)),
            lambda: client.replace(obj),
            lambda: client.apply(obj),
            lambda: client.patch(Ref.of(obj), {}, subresource="status"),
            lambda: client.delete(Ref.of(obj)),
            lambda: client.create({"apiVersion": "v1", "kind": "Secret", "metadata": obj["metadata"]}),
            lambda: client.discovery.resource(GVK("apps", "v1", "Deployment")),
            lambda: client.call("GET", "/version"),
            lambda: client.call("GET", "/apis"),
        ):
            with pytest.raises(Unreachable, match="proxy or load balancer"):
                await call()


async def test_a_web_page_that_says_not_found_does_not_mean_that_the_object_is_gone(relay):
    relay.answer("configmaps/a", HTML, status=404)
    async with connect(CredentialSource(relay.kubeconfig)) as (_, client):
        with pytest.raises(Unreachable):
            await client.find(Ref(CONFIG_MAP, "default", "a"))


async def test_garbage_in_a_list_or_watch_removes_nothing_and_loses_nothing(relay, cluster, monkeypatch):
    monkeypatch.setattr("watchkeeper.kube.watch.watcher.LONGEST_PAUSE", 0.01)
    seen = asyncio.Queue()
    cache = Cache(lambda old, new, listed: seen.put_nowait(new and new["metadata"]["name"]))
    cluster.create(config_map("before", labels={"a": ""}))
    async with connect(CredentialSource(relay.kubeconfig)) as pair:
        watching = asyncio.create_task(Watcher(*pair, CONFIG_MAP, cluster.namespace, cache, labels="a").run())
        assert await seen.get() == "before"
        cluster.create(config_map("heard", labels={"a": ""}))
        assert await seen.get() == "heard"
        calls = f"{cluster.namespace}/configmaps\\?"
        rules = [relay.answer(f"{calls}watch", body, times=1) for body in (*GARBAGE.values(), GONE)]
        rules += [relay.answer(f"{calls}label", body, times=1) for body in GARBAGE.values()]
        relay.end_watches(calls)
        cluster.create(config_map("meanwhile", labels={"a": ""}))
        assert await seen.get() == "meanwhile"
        assert all(rule.used for rule in rules)
        watching.cancel()


async def test_an_event_is_written_once_in_spite_of_garbage(relay, cluster):
    resource = cluster.create(config_map("a"))
    relay.answer("POST .*/events", b"{}", times=2)
    async with connect(CredentialSource(relay.kubeconfig)) as (_, client):
        recorder = EventRecorder(client)
        writing = asyncio.create_task(recorder.run())
        recorder.record(resource, "Normal", "Done", "It is done")
        await recorder.flush(30)
        writing.cancel()
    assert [event["message"] for event in cluster.events(resource)] == ["It is done"]


@pytest.mark.slow
async def test_each_of_1500_deletions_leaves_an_event_though_the_queue_is_full(sandbox, cluster):
    resource, messages = cluster.create(config_map("a")), [f"Deleted Pod p{n}" for n in range(1500)]
    async with connect(CredentialSource(sandbox.kubeconfig)) as (_, client):
        recorder = EventRecorder(client)
        for _ in range(2100):
            recorder.record(resource, "Normal", "Noise", "Again")
        for message in messages:
            recorder.record(resource, "Normal", "Deleted", message)
        writing = asyncio.create_task(recorder.run())

        def all_there():
            deleted = [event["message"] for event in cluster.events(resource) if event["reason"] == "Deleted"]
            return sorted(deleted) == sorted(messages)

        await recorder.flush(0)
        await asyncio.to_thread(eventually, all_there)
        writing.cancel()


def test_a_lease_is_renewed_after_a_renewal_is_answered_with_html(operator, relay, module_cluster):
    module_cluster.wait_for("Lease", "lock")
    rule = relay.answer("PUT .*/leases/lock", HTML, times=1)
    eventually(lambda: rule.used)
    renewed = module_cluster.get("Lease", "lock")["spec"]["renewTime"]
    eventually(lambda: module_cluster.get("Lease", "lock")["spec"]["renewTime"] != renewed, timeout=15)
    assert warnings(operator, "bytes of text/html")


def test_a_child_deleted_during_a_410_is_made_again_though_a_get_fails(operator, relay, module_cluster):
    resource = module_cluster.wait_ready(module_cluster.create(new(WIDGET, CHILD, "robbed")))
    watch = f"{module_cluster.namespace}/configmaps\\?watch"
    eventually(
        lambda: any("configmaps?watch" in call and module_cluster.namespace in call for call in relay.calls)
    )
    outage = relay.answer(watch, b"{}", status=503)
    relay.end_watches(watch)
    eventually(lambda: outage.used)
    module_cluster.delete("ConfigMap", "robbed")
    failed_get = relay.answer("GET .*/configmaps/robbed", b"{}", status=500, times=1)
    relay.answer(watch, GONE, times=1)
    outage.left = 0
    eventually(lambda: module_cluster.find("ConfigMap", "robbed") is not None, timeout=15)
    assert failed_get.used
    settles_at(operator, resource, 2, 0.1)


def test_a_handler_never_sees_garbage_as_an_empty_list(operator, relay, module_cluster):
    relay.answer("GET .*/services", b'{"metadata": {}}', times=1)
    resource = module_cluster.create(new(WIDGET, 'await client.list("Service")', "lister"))
    module_cluster.wait_ready(resource)
    assert runs(operator, resource) == 2


def test_the_death_of_an_essential_task_ends_the_process(start_operator, cluster, tmp_path):
    flags = [
        "--leader-elect",
        "--leader-election-id=lock",
        f"--leader-election-namespace={cluster.namespace}",
    ]
    flags += ["--leader-elect-renew-deadline=4s"]
    operator = start_operator(scripted_project(tmp_path, {WIDGET: {}}), args=flags)
    cluster.create(new(WIDGET, "import watchkeeper.kube.leases as leases; leases.HeldLease.renew = None"))
    eventually(lambda: operator.exit_code is not None, timeout=20)
    assert operator.exit_code == 1
    assert "cannot work without its task 'coordinate'" in operator.logs
