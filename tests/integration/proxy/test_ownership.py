"""Ownership is set however an object is written."""

import json

import pytest
import yaml

from helpers import config_map
from scripted_operator import claim, grant
from watchkeeper.kube.errors import ApiError
from watchkeeper.kube.objects import Ref
from watchkeeper.kube.transport import APPLY_PATCH, MERGE_PATCH, STRATEGIC_PATCH, Request
from watchkeeper.proxy.ownership import Policy
from watchkeeper.testing import consistently, eventually


def owners(cluster, name="child", kind="ConfigMap"):
    return [ref["name"] for ref in cluster.get(kind, name)["metadata"].get("ownerReferences", [])]


def child(cluster, mode=None, data=None):
    marks = {"annotations": {"watchkeeper.dev/ownership": mode}} if mode else {}
    return config_map("child", data, namespace=cluster.namespace, **marks)


@pytest.mark.parametrize(
    "command",
    ["create -f-", "apply -f-", "apply --server-side -f-", "create configmap child --from-literal=a=b"],
    ids=["post", "apply", "server-side apply", "protobuf"],
)
async def test_what_is_created_is_owned_and_stays_so(run, cluster, command):
    await run.kubectl(*command.split(), stdin=json.dumps(child(cluster)))
    expected = [
        {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": run.owner["metadata"]["uid"]}
    ]
    assert cluster.get("ConfigMap", "child")["metadata"]["ownerReferences"] == expected
    for rewrite in (run.session.client.apply, run.session.client.replace):
        written = await rewrite(child(cluster, data={"by": rewrite.__name__}))
        assert written["metadata"]["ownerReferences"] == expected
    assert run.session.ledger.objects[Ref.of(written)].created


@pytest.mark.parametrize("patch_type", [MERGE_PATCH, STRATEGIC_PATCH])
async def test_a_template_with_empty_annotations_changes_nothing_the_second_time(run, cluster, patch_type):
    made = await run.session.client.create(
        config_map("child", namespace=cluster.namespace, annotations={"a": "b"})
    )
    emptying = {"metadata": {"annotations": None}}

    first = await run.session.client.patch(Ref.of(made), emptying, patch_type=patch_type)
    second = await run.session.client.patch(Ref.of(made), emptying, patch_type=patch_type)

    assert list(first["metadata"]["annotations"]) == ["watchkeeper.dev/owned-by"]
    assert second == first


async def test_a_yaml_body_keeps_its_text(run, cluster):
    body = yaml.safe_dump(child(cluster)).replace("data: {}", "data: {day: 2026-01-02}").encode()
    path = f"/api/v1/namespaces/{cluster.namespace}/configmaps/child"
    assert (await run.session.send(Request("PATCH", path, "fieldManager=a", body, APPLY_PATCH))).status == 201
    assert (owners(cluster), cluster.get("ConfigMap", "child")["data"]) == (["owner"], {"day": "2026-01-02"})


async def test_what_was_there_before_is_adopted_only_when_asked(run, cluster):
    ref, client = Ref.of(cluster.create(child(cluster))), run.session.client
    await client.patch(ref, {"data": {"a": "1"}})
    await client.apply(child(cluster, data={"a": "2"}))
    await client.replace(child(cluster, data={"a": "3"}))
    assert owners(cluster) == []
    answer = await client.patch(ref, {"metadata": {"annotations": {"watchkeeper.dev/ownership": "adopt"}}})
    assert answer == cluster.get("ConfigMap", "child")
    assert owners(cluster) == ["owner"]


async def test_an_owner_that_a_patch_strips_is_not_put_back(run, cluster):
    ref = Ref.of(await run.session.client.create(child(cluster)))
    await run.session.client.patch(ref, {"metadata": {"ownerReferences": None}})
    await run.session.client.patch(ref, {"data": {"a": "1"}})
    await run.session.client.apply(child(cluster))
    assert owners(cluster) == []


@pytest.mark.parametrize("verb", ["create", "apply", "replace", "patch"])
async def test_what_is_marked_keep_outlives_its_resource(run, cluster, verb):
    client, kept = run.session.client, child(cluster, "keep")
    if verb != "create":
        await client.create(child(cluster))
    await (client.patch(Ref.of(kept), kept) if verb == "patch" else getattr(client, verb)(kept))
    assert owners(cluster) == []


async def test_a_kept_volume_survives_the_collection_of_its_siblings(run, cluster):
    await run.session.client.create(child(cluster))
    marks = {"watchkeeper.dev/ownership": " Keep"}
    await run.session.client.create(claim("data", namespace=cluster.namespace, annotations=marks))
    cluster.delete(run.owner)
    cluster.wait_gone("ConfigMap", "child")
    assert "deletionTimestamp" not in cluster.get("PersistentVolumeClaim", "data")["metadata"]


async def test_a_misspelt_mode_is_refused_and_not_guessed_at(run, cluster):
    with pytest.raises(ApiError, match="'kept'; use one of: keep, shared, adopt"):
        await run.session.client.create(child(cluster, "kept"))
    assert cluster.find("ConfigMap", "child") is None


@pytest.mark.parametrize("verb", ["apply", "replace", "patch"])
async def test_a_shared_object_stays_until_its_last_owner_goes(open_session, cluster, verb):
    first, second, shared = (
        await open_session("first"),
        await open_session("second"),
        child(cluster, "shared"),
    )
    await first.session.client.create(shared)
    for client in (second.session.client, first.session.client, second.session.client):
        await (client.patch(Ref.of(shared), shared) if verb == "patch" else getattr(client, verb)(shared))
        assert owners(cluster) == ["first", "second"]
    cluster.delete(first.owner)
    eventually(lambda: owners(cluster) == ["second"])
    consistently(lambda: cluster.find(shared), 0.2)
    cluster.delete(second.owner)
    cluster.wait_gone(shared)


async def test_own_on_apply_can_be_turned_off(open_session, cluster):
    run = await open_session(policy=Policy(on_apply=False))
    await run.session.client.apply(child(cluster))
    assert owners(cluster) == []


async def test_ownership_needs_no_permission_that_the_write_does_not(open_session, cluster, sandbox):
    grant(cluster, "applier", ("", "configmaps", "create,patch"))
    run = await open_session(kubeconfig=sandbox.user_kubeconfig("applier"))
    for value in "12":
        await run.session.client.apply(child(cluster, data={"a": value}))
        assert owners(cluster) == ["owner"]
    assert not run.session.ledger.denied
