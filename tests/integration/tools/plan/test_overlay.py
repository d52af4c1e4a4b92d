"""The overlay against a real API server. Where it can, a test makes the same calls for real and compares."""

import asyncio
import copy
import json
from types import SimpleNamespace

import pytest

from commands import secret, workload
from helpers import Kind, config_map
from watchkeeper.kube.client import Client, connect
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.kube.errors import ApiError
from watchkeeper.kube.objects import CONFIG_MAP, GVK, Ref
from watchkeeper.kube.transport import JSON, JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, Request
from watchkeeper.project import manifests
from watchkeeper.project.rules import MANAGE, rule
from watchkeeper.proxy.masking import Masker
from watchkeeper.tools.plan.changes import UNKNOWN, changes_in
from watchkeeper.tools.plan.differences import content_of
from watchkeeper.tools.plan.overlay import Overlay


class Audit:
    """Keeps every request that reaches the API server."""

    def __init__(self, connection):
        self.connection, self.requests = connection, []

    async def send(self, request):
        self.requests.append(request)
        return await self.connection.send(request)


@pytest.fixture
async def plan(sandbox, cluster):
    async with connect(CredentialSource(sandbox.kubeconfig)) as (connection, real):
        audit = Audit(connection)
        overlay = Overlay(audit)
        yield SimpleNamespace(
            overlay=overlay,
            client=Client(overlay, overlay.discovery),
            real=real,
            audit=audit,
            changes=lambda: {
                each.ref.name: each for each in changes_in(overlay.state.values(), [], Masker())
            },
        )
    for request in audit.requests:
        if request.method == "DELETE":
            assert json.loads(request.body)["dryRun"] == ["All"]
        assert request.method == "GET" or request.params["dryRun"] == "All"


@pytest.fixture
def placed(cluster):
    return lambda obj: obj | {"metadata": {"namespace": cluster.namespace} | obj["metadata"]}


def pod_patch(**spec):
    return {"spec": {"template": {"spec": spec}}}


ENV = [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]
SECOND_WRITES = {
    "merge": (MERGE_PATCH, {"spec": {"minReadySeconds": 3}, "metadata": {"labels": {"first": None}}}),
    "json": (JSON_PATCH, [{"op": "remove", "path": "/spec/template/spec/containers/0/env/0"}]),
    "strategic": (
        STRATEGIC_PATCH,
        pod_patch(containers=[{"name": "main", "env": [{"name": "B", "value": "3"}]}]),
    ),
    "strategic-add": (STRATEGIC_PATCH, pod_patch(containers=[{"name": "side", "image": "example/side:1"}])),
    "strategic-delete": (
        STRATEGIC_PATCH,
        pod_patch(containers=[{"name": "main", "env": [{"name": "A", "$patch": "delete"}], "args": ["b"]}]),
    ),
    "strategic-order": (
        STRATEGIC_PATCH,
        pod_patch(containers=[{"name": "main", "$setElementOrder/env": [{"name": "B"}, {"name": "A"}]}]),
    ),
    "strategic-retain": (
        STRATEGIC_PATCH,
        {"spec": {"strategy": {"$retainKeys": ["type"], "type": "Recreate"}}},
    ),
}


@pytest.mark.parametrize("exists", [False, True], ids=["only-planned", "live"])
@pytest.mark.parametrize("write", [*SECOND_WRITES, "apply", "replace", "scale"])
async def test_a_second_write_ends_as_it_does_for_real(plan, placed, write, exists):
    first = placed(workload("web", env=ENV, args=["a"], ports=[{"containerPort": 80}]))
    first["spec"]["paused"] = True
    ref = Ref.of(first)
    if exists:
        await plan.real.apply(first)

    async def both_writes(client):
        if not exists:
            await client.apply(first)
        latest = await client.patch(ref, {"metadata": {"labels": {"first": "1", "stays": "1"}}})
        if write == "apply":
            second = copy.deepcopy(first)
            container = second["spec"]["template"]["spec"]["containers"][0]
            container |= {"env": ENV[1:], "ports": [{"containerPort": 80, "name": "http"}]}
            del container["args"]
            await client.apply(second)
        elif write == "replace":
            latest["metadata"].pop("resourceVersion")  # The Deployment's controller writes too.
            await client.replace(latest | {"spec": latest["spec"] | {"minReadySeconds": 7}})
        elif write == "scale":
            scale = await client.patch(ref, {"spec": {"replicas": 2}}, subresource="scale")
            assert (scale["kind"], scale["spec"]) == ("Scale", {"replicas": 2})
        else:
            await client.patch(ref, SECOND_WRITES[write][1], patch_type=SECOND_WRITES[write][0])
        found = await client.get(ref)
        return found["spec"], found["metadata"]["labels"]

    planned = await both_writes(plan.client)
    assert bool(await plan.real.find(ref)) == exists
    assert planned == await both_writes(plan.real)


async def test_what_a_dry_run_made_up_is_not_sent_back_or_shown(plan, placed):
    head = {"metadata": {"name": "web"}}
    service = {"apiVersion": "v1", "kind": "Service", "spec": {"type": "NodePort", "ports": [{"port": 80}]}}
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "example/app:1"}]}
    job = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "job"},
        "spec": {"template": {"spec": pod}},
    }
    for obj in (service | head, job):
        created = await plan.client.create(placed(obj))
        patched = await plan.client.patch(Ref.of(created), {"metadata": {"labels": {"a": "b"}}})
        assert patched["metadata"]["uid"] == created["metadata"]["uid"]

    spec = plan.changes()["web"].after["spec"]
    assert (spec["clusterIP"], spec["ports"][0]["nodePort"]) == (UNKNOWN, UNKNOWN)
    assert list(plan.changes()["job"].after["spec"]["selector"]["matchLabels"].values()) == [UNKNOWN]


async def test_the_server_still_refuses_a_bad_second_write(plan, placed):
    ref = Ref.of(await plan.client.create(placed(workload("web"))))
    with pytest.raises(ApiError, match="must be greater than or equal to 0"):
        await plan.client.patch(ref, {"spec": {"replicas": -1}})
    with pytest.raises(ApiError, match="already exists"):
        await plan.client.create(placed(workload("web")))
    assert (await plan.client.get(ref))["spec"]["replicas"] == 0


async def test_lists_and_watches_see_planned_writes(plan, cluster, placed):
    for name in ("gone", "relabelled", "untouched"):
        cluster.create(config_map(name, labels={"tier": "web"}))
    await plan.client.create(placed(config_map("new", labels={"tier": "web", "fresh": ""})))
    await plan.client.delete(Ref(CONFIG_MAP, cluster.namespace, "gone"))
    await plan.client.patch(
        Ref(CONFIG_MAP, cluster.namespace, "relabelled"), {"metadata": {"labels": {"tier": "db"}}}
    )

    async def names(**selectors):
        return [
            obj["metadata"]["name"]
            for obj in await plan.client.list(CONFIG_MAP, cluster.namespace, **selectors)
        ]

    assert await names(labels="tier=web") == ["new", "untouched"]
    assert await names(labels="tier in (db, x),!fresh") == ["relabelled"]
    assert await names(labels="tier notin (db),fresh") == ["new"]
    assert await names(fields="metadata.name=new") == ["new"]
    assert await plan.client.find(Ref(CONFIG_MAP, cluster.namespace, "gone")) is None

    path = f"/api/v1/namespaces/{cluster.namespace}/configmaps"
    events = (await plan.overlay.send(Request("GET", path, "watch=1&labelSelector=tier%3Dweb"))).body
    assert [json.loads(line)["object"]["metadata"]["name"] for line in events.splitlines()] == [
        "new",
        "untouched",
    ]


async def test_deleting_and_creating_is_a_replacement(plan, cluster, placed):
    live = cluster.create(workload("web"))
    await plan.client.delete(Ref.of(live))
    await plan.client.create(placed(workload("web", image="example/app:2")))

    change = plan.changes()["web"]
    assert (change.action, change.unverified) == ("replace", "")
    assert "spec.template.spec.containers[main].image" in [each.path for each in change.differences]
    assert "plan-" not in json.dumps(change.after)
    assert cluster.get(live)["metadata"]["uid"] == live["metadata"]["uid"]


@pytest.mark.parametrize(
    ("suffix", "query", "body"),
    [
        ("/kept", "", b""),
        ("/kept", "dryRun=", b'{"dryRun": []}'),
        ("/kept", "", b"{}"),
        ("", "labelSelector=a", b"{}"),
    ],
)
async def test_no_form_of_deletion_gets_through(plan, cluster, suffix, query, body):
    live = cluster.create(config_map("kept", labels={"a": "b"}))
    path = f"/api/v1/namespaces/{cluster.namespace}/configmaps{suffix}"
    assert (await plan.overlay.send(Request("DELETE", path, query, body, JSON))).ok
    assert cluster.get(live) == live
    if "dryRun" not in query:
        assert plan.changes()["kept"].action == "delete"


async def test_writes_that_change_nothing_are_no_part_of_the_plan(plan, cluster, placed):
    cluster.create(config_map("same", {"a": "1"}))
    await plan.client.apply(placed(config_map("same", {"a": "1"})))
    await plan.client.create(placed(config_map("tried")), dry_run=True)
    path = f"/api/v1/namespaces/{cluster.namespace}/configmaps/same"
    await plan.client.call("DELETE", path, {"dryRun": ["All"]})
    assert plan.changes() == {}


async def test_second_writes_go_on_when_the_live_object_changes_meanwhile(plan, cluster):
    live = cluster.create(config_map("busy"))
    ref = Ref.of(live)
    await plan.client.patch(ref, {"data": {"a": "1"}})
    for count in "12":
        cluster.patch(live, {"metadata": {"labels": {"count": count}}})
        latest = await plan.client.patch(ref, {"data": {"b": count}})
    cluster.patch(live, {"metadata": {"labels": {"count": "3"}}})
    replaced = await plan.client.replace(latest | {"data": latest["data"] | {"c": "3"}})
    assert replaced["data"] == {"a": "1", "b": "2", "c": "3"}


async def test_a_planned_status_outlasts_a_later_write(plan, cluster):
    ref = Ref.of(cluster.create(workload("web")))
    await plan.client.patch(ref, {"status": {"collisionCount": 5}}, subresource="status")
    await plan.client.patch(ref, {"spec": {"minReadySeconds": 2}})
    found = await plan.client.get(ref)
    assert (found["status"]["collisionCount"], found["spec"]["minReadySeconds"]) == (5, 2)


async def test_objects_in_a_planned_namespace_or_of_a_planned_crd_are_unverified(plan, cluster, placed):
    kind, name = Kind(), f"{cluster.namespace}-new"
    await plan.client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    await plan.client.create(kind.crd())
    inner = await plan.client.apply(
        secret("inner", a="b") | {"metadata": {"name": "inner", "namespace": name}}
    )
    custom = await plan.client.create(placed(kind.new("custom", {"size": 1})))
    await plan.client.patch(Ref.of(custom), {"spec": {"colour": "red"}})

    assert inner["data"] == {"a": "Yg=="}
    [listed] = await plan.client.list(kind.gvk, cluster.namespace)
    assert content_of(listed)["spec"] == {"size": 1, "colour": "red"}
    reasons = {name: change.unverified for name, change in plan.changes().items() if change.unverified}
    assert reasons == {"inner": f"the Namespace {name} is only planned", "custom": "its CRD is only planned"}
    with pytest.raises(ApiError, match="not found"):
        await plan.client.create(config_map("lost", namespace=f"{name}-not"))


async def test_a_pod_whose_account_is_only_planned_is_unverified(plan, placed):
    await plan.client.create(
        placed({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "app"}})
    )
    spec = {"serviceAccountName": "app", "containers": [{"name": "main", "image": "example/app:1"}]}
    await plan.client.create(
        placed({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": spec})
    )
    assert plan.changes()["pod"].unverified == "the ServiceAccount app is only planned"


@pytest.mark.parametrize(
    ("method", "tail", "listed"),
    [
        ("GET", "pods/db/exec", "exec on pods"),
        ("POST", "pods/db/eviction", "eviction on pods"),
        ("GET", "services/db/proxy/reset", "proxy on services"),
        ("POST", "serviceaccounts/db/token", "token on serviceaccounts"),
    ],
)
async def test_calls_with_no_dry_run_are_refused_and_listed(plan, cluster, method, tail, listed):
    response = await plan.overlay.send(Request(method, f"/api/v1/namespaces/{cluster.namespace}/{tail}"))
    assert response.status == 405
    assert plan.overlay.refused == [f"{listed} {cluster.namespace}/db"]
    assert plan.audit.requests == []


async def test_an_access_review_is_answered(plan):
    gvk = GVK("authorization.k8s.io", "v1", "SelfSubjectAccessReview")
    spec = {"resourceAttributes": {"verb": "get", "resource": "pods"}}
    review = await plan.client.create({"apiVersion": gvk.api_version, "kind": gvk.kind, "spec": spec})
    assert review["status"]["allowed"]
    assert plan.changes() == {}


async def test_the_administrator_of_one_namespace_can_plan(sandbox, cluster, placed):
    kind = Kind()
    sandbox.install_crds([kind.crd()])
    rules = [
        rule("", ["pods"], ["get"]),
        rule(kind.group, ["*"], ["*"]),
        rule(manifests.RBAC_GROUP, ["*"], MANAGE),
    ]
    cluster.create(manifests.role("Role", "author", "a", rules))
    cluster.create(manifests.binding("Role", "author", "author", "a", "author"))
    source = CredentialSource(sandbox.service_account_kubeconfig(cluster.namespace, "author"))

    async with connect(source) as (connection, _):
        async with asyncio.timeout(60):  # A new CRD's schema is published a moment after it is served.
            while not (await connection.send(Request("GET", f"/openapi/v3/apis/{kind.api_version}"))).ok:
                await asyncio.sleep(0.1)
        overlay = Overlay(connection)
        client = Client(overlay, overlay.discovery)
        await client.create(placed(kind.new()))
        await client.create(placed(manifests.role("Role", "reader", "a", rules[:1])))
        await client.create(placed(manifests.binding("Role", "reader", "reading", "a", "app")))
        with pytest.raises(ApiError, match="not found"):
            await client.create(placed(manifests.binding("Role", "unheard-of", "lost", "a", "app")))

    reasons = {key.name: planned.unverified for key, planned in overlay.state.items()}
    assert reasons == {"sample": "", "reader": "", "reading": "the Role reader is only planned"}
