"""The client's methods for subresources, on a real API server with a simulated node."""

import inspect
import json
from types import SimpleNamespace

import pytest

from handler_client import handler_client
from pod_specs import container, controlled, pod
from scripted_operator import secret
from watchkeeper import ApiError, EvictionBlocked, ExecFailed, ExecResult
from watchkeeper.api.subresources import AsyncSubresources, Subresources
from watchkeeper.kube.transport import Response
from watchkeeper.proxy.target import may_change_state
from watchkeeper.testing import eventually
from watchkeeper.tools.plan.overlay import Overlay

LIKE_A_POD = json.dumps(pod("imagined"))
PASSWORD = "correct-horse-battery"
ANSWERS = [
    {"command": "echo a b&c", "stdout": "é\n", "stderr": "note"},
    {"command": "fail*", "stderr": f"{PASSWORD}{'.' * 490}", "rc": 3},
]


@pytest.fixture(scope="class")
def node(sandbox):
    with sandbox.simulated_node() as started:
        yield started


@pytest.fixture(scope="class")
def cluster(module_cluster, node):
    node.add_rules({"match": {"container": "main"}, "exec": ANSWERS, "logs": f"first\n{LIKE_A_POD}"})
    module_cluster.wait_for("ServiceAccount", "default")
    running(module_cluster, pod("db", container(), container("other")))
    return module_cluster


@pytest.fixture
def opened(sandbox, cluster):
    return lambda kubeconfig=sandbox.kubeconfig, **options: handler_client(
        kubeconfig, cluster.namespace, **options
    )


def running(cluster, obj):
    created = cluster.create(obj)
    eventually(lambda: cluster.get(created)["status"]["phase"] == "Running")
    return created


@pytest.mark.parametrize("name", ["logs", "exec", "evict", "scale", "subresource"])
def test_the_blocking_client_takes_and_passes_on_every_argument(name):
    signature, passed = inspect.signature(getattr(AsyncSubresources, name)), {}
    assert inspect.signature(getattr(Subresources, name)) == signature

    async def note(*args, **kwargs):
        passed.update(signature.bind("self", *args, **kwargs).arguments)

    client, given = Subresources(), {each: each for each in signature.parameters if each != "self"}
    client._client = SimpleNamespace(**{name: note})
    getattr(client, name)(**given)
    assert passed == given | {"self": "self"}


class TestWithTheNode:
    async def test_a_command_gives_its_outputs_and_a_failure_is_raised(self, opened, cluster, node):
        cluster.create(secret("login", password=PASSWORD))
        async with opened() as (client, ledger):
            result = await client.exec("db", ["echo", "a b&c"], container="main", stdin="input")
            assert result == ExecResult(0, "é\n".encode(), "note")
            assert (result.stdout, node.execs[-1].argv) == ("é\n", ("echo", "a b&c"))
            assert [(each.resource, each.name) for each in ledger.calls] == [("pods/exec", "db")]
            assert [(each.plural, each.name) for each in ledger.mentions] == [("pods", "db")]

            await client.get("Secret", "login")
            assert (await client.exec("db", ["fail"], container="main", check=False)).exit_code == 3
            with pytest.raises(
                ExecFailed, match=r"fail exited with 3 in Pod \S+/db: \*{8}\.{490}$"
            ) as failed:
                await client.exec("db", ["fail", "an argument"], container="main")
            assert failed.value.result.exit_code == 3
            with pytest.raises(ValueError, match="more than 6 bytes"):
                await client.exec("db", ["echo", "a b&c"], container="main", limit=6)
            with pytest.raises(ApiError, match="a container name must be specified"):
                await client.exec("db", ["true"])
            with pytest.raises(TypeError, match="no shell"):
                await client.exec("db", "echo a")

    async def test_a_log_is_whole_or_an_error_and_never_an_object(self, opened, cluster):
        async with opened() as (client, ledger):
            assert await client.logs("db", container="main", since=60) == f"first\n{LIKE_A_POD}\n"
            assert await client.logs(cluster.get("Pod", "db"), container="main", tail=1) == f"{LIKE_A_POD}\n"
            assert await client.logs("db", container="main", tail=0) == ""
            assert not ledger.objects
            with pytest.raises(ValueError, match="more than 5 bytes"):
                await client.logs("db", container="main", limit=5)
            with pytest.raises(ApiError, match="previous terminated"):
                await client.logs("db", container="main", previous=True)

    async def test_an_eviction_respects_the_budget_and_spares_a_namesake(self, opened, cluster):
        old = running(cluster, pod("web"))
        head = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "guard"}}
        budget = cluster.create(
            head | {"spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}}
        )
        async with opened() as (client, ledger):
            with pytest.raises(EvictionBlocked, match=r"web can't be evicted yet: .*guard"):
                await client.evict(old)
            assert len(ledger.timeline) == 1
            cluster.delete(budget)
            assert await client.evict(old)
            cluster.wait_gone(old)
            assert not await client.evict("web")
            new = running(cluster, pod("web"))
            assert not await client.evict(old)
            assert "deletionTimestamp" not in cluster.get(new)["metadata"]

    async def test_other_subresources_are_read_created_and_updated(self, opened, cluster):
        app = cluster.create(controlled("Deployment", pod("app"), replicas=0, paused=True))
        unplaced = cluster.create(pod("unplaced", schedulerName="nobody"))
        async with opened() as (client, ledger):
            await client.scale("Deployment", 2, name="app")
            assert (await client.subresource(app, "scale"))["spec"] == {"replicas": 2}
            await client.subresource(app, "scale", update={"spec": {"replicas": 1}})
            assert cluster.get(app)["spec"]["replicas"] == 1
            await client.subresource(unplaced, "binding", create={"target": {"name": "simulated"}})
            assert cluster.get(unplaced)["spec"]["nodeName"] == "simulated"
            made = await client.subresource("ServiceAccount", "token", name="default", create={})
            assert ledger.mask(made["status"]["token"]) == "********"
            with pytest.raises(ValueError, match=r"use exec\(\)"):
                await client.subresource(unplaced, "exec")

    async def test_a_missing_permission_names_the_rule(self, opened, sandbox):
        async with opened(sandbox.user_kubeconfig("nobody")) as (client, ledger):
            with pytest.raises(ApiError) as refused:
                await client.exec("db", ["true"])
            rule = '{"apiGroups": [""], "resources": ["pods/exec"], "verbs": ["create", "get"]}'
            assert f"add rules=[{rule}] to @reconciler" in str(refused.value)
            assert {each.verb for each in ledger.denied} == {"get", "create"}
            with pytest.raises(ApiError, match=r'"pods/eviction"\], "verbs": \["create"\]'):
                await client.evict("db")

    @pytest.mark.parametrize(
        ("options", "words"),
        [
            ({"transport": Overlay}, "operator plan refuses e"),
            (
                {"gate": lambda call: Response.refusal(503, "lost") if may_change_state(call) else None},
                "lost",
            ),
        ],
    )
    async def test_a_plan_or_a_replica_without_its_lease_only_reads(
        self, opened, cluster, node, options, words
    ):
        before = len(node.execs)
        async with opened(**options) as (client, _):
            with pytest.raises(ApiError, match=words):
                await client.exec("db", ["fail"], container="main")
            with pytest.raises(ApiError, match=words):
                await client.evict("db")
            assert "first" in await client.logs("db", container="main")
        assert len(node.execs) == before
        assert "deletionTimestamp" not in cluster.get("Pod", "db")["metadata"]
