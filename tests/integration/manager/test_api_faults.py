"""The operator against an API server, a network and credentials that fail."""

import asyncio
import json
import sys
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from helpers import Kind, config_map
from scripted_operator import grant, new, runs, scripted_project, secret, settles_at, warnings
from tcp_relay import TcpRelay
from watchkeeper.kube.client import connect
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.kube.objects import CONFIG_MAP, Ref
from watchkeeper.kube.transport import Response
from watchkeeper.kube.watch.cache import Cache
from watchkeeper.kube.watch.watcher import Watcher
from watchkeeper.support.errors import UserError
from watchkeeper.testing import Cluster, Operator, Sandbox, condition, consistently, eventually

WIDGET = Kind()
CHILD = 'await client.apply(cm(resource.name, {"size": str(spec.get("size", 1))}))'
OWN_KIND = (WIDGET.group, "widgets,widgets/status", "get,list,watch,patch")


async def test_a_watch_that_falls_silent_is_resumed_and_misses_nothing(sandbox, cluster):
    seen = asyncio.Queue()
    cache = Cache(lambda old, new, listed: seen.put_nowait((new["metadata"]["name"], listed)))
    cluster.create(config_map("before", labels={"a": ""}))
    with TcpRelay(sandbox) as relay:
        async with connect(CredentialSource(relay.kubeconfig({"token": sandbox.tokens["admin"]}))) as pair:
            watcher = Watcher(*pair, CONFIG_MAP, cluster.namespace, cache, labels="a", silence=1)
            watching = asyncio.create_task(watcher.run())
            assert await seen.get() == ("before", True)
            cluster.create(config_map("heard", labels={"a": ""}))
            assert await seen.get() == ("heard", False)
            relay.silence()
            cluster.create(config_map("unheard", labels={"a": ""}))
            assert await seen.get() == ("unheard", False)
            watching.cancel()


async def test_a_list_is_paged(sandbox, cluster):
    for number in range(5):
        cluster.create(config_map(f"c{number}", labels={"a": ""}))
    async with connect(CredentialSource(sandbox.kubeconfig)) as (_, client):
        pages = [page async for page in client.pages(CONFIG_MAP, cluster.namespace, labels="a", page_size=2)]
    assert [len(page["items"]) for page in pages] == [2, 2, 1]


async def test_429_is_waited_out(sandbox, cluster):
    async with connect(CredentialSource(sandbox.kubeconfig)) as (connection, client):
        send, refusals = (
            connection.send,
            [Response(429, b"Too many requests", headers=(("Retry-After", "0"),))],
        )

        async def throttled(request):
            return refusals.pop() if refusals and request.method == "POST" else await send(request)

        connection.send = throttled
        await client.create(config_map("a", namespace=cluster.namespace))
    assert not refusals
    assert cluster.find("ConfigMap", "a")


def exec_plugin(sandbox, script):
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", script],
    }
    return CredentialSource(sandbox.write_kubeconfig({"exec": plugin}))


async def test_an_exec_plugin_runs_again_only_when_its_token_is_refused(sandbox, cluster, tmp_path):
    expiry = (datetime.now(UTC) + timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
    head = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    answers = [
        json.dumps(head | {"status": {"token": token, "expirationTimestamp": expiry}})
        for token in ("stale", sandbox.tokens["admin"])
    ]
    calls = tmp_path / "calls"
    script = f"file = open({str(calls)!r}, 'a'); print({answers}[file.tell()]); file.write('x')"
    stored = cluster.create(config_map("a"))
    async with connect(exec_plugin(sandbox, script)) as (_, client):
        assert await asyncio.gather(*(client.get(Ref.of(stored)) for _ in range(3))) == [stored] * 3
    assert calls.read_text() == "xx"


def test_a_failing_exec_plugin_is_an_error_with_its_words(sandbox):
    with pytest.raises(UserError, match=r"cannot load credentials from .*please log in"):
        exec_plugin(sandbox, "raise SystemExit('please log in')").load()


@pytest.mark.slow
def test_the_token_file_is_replaced_and_the_old_token_refused(start_operator, sandbox, cluster, tmp_path):
    def token_of(account):
        grant(
            cluster,
            f"system:serviceaccount:{cluster.namespace}:{account}",
            OWN_KIND,
            ("", "configmaps,events", "*"),
        )
        return sandbox.service_account_token(cluster.namespace, account)

    token_file = tmp_path / "token"
    token_file.write_text(token_of("old") + "\n")
    with TcpRelay(sandbox) as relay:
        kubeconfig = relay.kubeconfig({"tokenFile": str(token_file)})
        start_operator(scripted_project(tmp_path, {WIDGET: {}}), kubeconfig=kubeconfig)
        resource = cluster.wait_ready(cluster.create(new(WIDGET, CHILD)))
        token_file.write_text(token_of("new"))
        cluster.delete("ServiceAccount", "old")
        cluster.delete("RoleBinding", f"system:serviceaccount:{cluster.namespace}:old")
        relay.cut()
        cluster.wait_ready(cluster.patch(resource, {"spec": {"size": 2}}))
        cluster.delete("ConfigMap", "sample")
        assert cluster.wait_for("ConfigMap", "sample")["data"] == {"size": "2"}


def test_get_on_one_secret_is_enough_and_a_missing_rule_is_named(start_operator, sandbox, cluster, tmp_path):
    upstreams_least = (WIDGET.group, "widgets,widgets/status", "get,list,watch,update")
    grant(cluster, "narrow", upstreams_least, ("", "secrets", "get", "login"), ("", "events", "create"))
    cluster.create(secret("login", password="a-long-password"))
    operator = start_operator(
        scripted_project(tmp_path, {WIDGET: {}}), kubeconfig=sandbox.user_kubeconfig("narrow")
    )
    cluster.wait_ready(cluster.create(new(WIDGET, 'await client.get("Secret", "login")')))
    eventually(lambda: operator.metric("rest_client_requests_total", code="403", method="GET") >= 3)
    [warning] = warnings(operator)
    assert "Cannot watch Secret" in warning and "allow `list` and `watch`" in warning

    refused = cluster.create(new(WIDGET, 'await client.create(cm("a"))', "refused"))
    message = condition(cluster.wait_condition(refused, "Ready", "False"), "Ready")["message"]
    assert (
        f'in namespace {cluster.namespace}: {{apiGroups: [""], resources: [configmaps], verbs: [create]}}'
        in message
    )


@pytest.mark.slow
def test_nothing_is_missed_across_an_outage_and_a_compaction(tmp_path):
    with (
        Sandbox(workloads=False) as sandbox,
        Cluster(sandbox.kubeconfig) as cluster,
        TcpRelay(sandbox) as relay,
    ):
        project, kubeconfig = (
            scripted_project(tmp_path, {WIDGET: {}}),
            relay.kubeconfig({"token": sandbox.tokens["admin"]}),
        )
        with Operator(project, sandbox, kubeconfig=kubeconfig) as operator:
            edited, tampered, robbed, deleted, untouched = (
                cluster.wait_ready(cluster.create(new(WIDGET, CHILD, name))) for name in "abcde"
            )
            # The last status shows before its answer has crossed the relay, and a lost answer means a retry.
            eventually(lambda: operator.metric("controller_runtime_reconcile_total", result="success") == 5)
            relay.silence()
            cluster.patch(edited, {"spec": {"size": 2}})
            cluster.patch(config_map("b"), {"data": {"size": "9"}})
            cluster.delete("ConfigMap", "c")
            cluster.delete(deleted)
            sandbox.compact_etcd()
            sandbox.stop_api_server()
            consistently(lambda: operator.probe("/healthz") == operator.probe("/readyz") == 200, 10)
            sandbox.start_api_server()

            for name, size in zip("abc", "211", strict=True):
                eventually(lambda: cluster.get("ConfigMap", name)["data"] == {"size": size})  # noqa: B023
            for resource in (edited, tampered, robbed):
                settles_at(operator, resource, 2, 0.1)
            assert runs(operator, untouched) == 1
            assert not operator.metric("resource_created_at_seconds", name="d")
            assert len(warnings(operator, "Cannot watch Widget")) <= 3


@pytest.mark.slow
def test_memory_follows_what_is_managed_and_not_the_size_of_the_cluster(tmp_path):
    with (
        Sandbox(workloads=False) as sandbox,
        Cluster(sandbox.kubeconfig) as cluster,
        Operator(scripted_project(tmp_path, {WIDGET: {}}), sandbox) as operator,
    ):
        cluster.wait_ready(cluster.create(new(WIDGET, name="warm-up")))
        before = psutil.Process(operator.pid).memory_info().rss
        for number in range(5000):
            if number == 4000:  # Most are listed, and the rest come through the watch.
                owner = cluster.wait_ready(
                    cluster.create(new(WIDGET, f"await client.apply({secret('own')})"))
                )
            cluster.create(secret(f"unrelated-{number}", value="x" * 100_000))
        cluster.delete("Secret", "own")
        settles_at(operator, owner, 2)
        assert psutil.Process(operator.pid).memory_info().rss - before < 30 * 2**20
