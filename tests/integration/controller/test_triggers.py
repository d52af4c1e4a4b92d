"""What starts a run, and what doesn't."""

import itertools

import pytest

from helpers import Kind, config_map
from scripted_operator import (
    FINALIZER,
    annotate,
    claim,
    deployment,
    new,
    runs,
    scripted_project,
    secret,
    settles_at,
    volume_for,
    warnings,
)
from watchkeeper.kube.objects import GVK
from watchkeeper.testing import consistently, eventually

GROUP = Kind().group
PLAIN, SELECTED, TRIGGERED, ECHOING, DEAF, WIDE = (
    Kind(name, GROUP) for name in ("Plain", "Selected", "Triggered", "Echoing", "Deaf", "Wide")
)
GLOBAL = Kind("Global", GROUP, namespaced=False)
CHILD = 'await client.apply(cm("child", {"size": str(spec.get("size", 1))}))'


def trigger(gvk, **keys):
    return gvk._asdict() | keys


@pytest.fixture(scope="module")
def operator(start_module_operator, tmp_path_factory):
    entries = {
        PLAIN: {},
        GLOBAL: {},
        SELECTED: {"selector": {"matchLabels": {"team": "a"}}, "finalizer": FINALIZER},
        TRIGGERED: {
            "triggers": [
                trigger(GVK("", "v1", "PersistentVolumeClaim"), childStatus=True),
                trigger(GVK("", "v1", "ServiceAccount"), byName=True),
                trigger(GVK("", "v1", "ConfigMap"), byLabel="wakes"),
            ]
        },
        ECHOING: {"watchOwnWrites": True, "watchAnnotationsChanges": True, "watchReadResources": False},
        DEAF: {"blacklist": [{"version": "v1", "kind": "ConfigMap"}], "watchClusterScopedResources": False},
        WIDE: {"watchClusterScopedResources": True},
    }
    return start_module_operator(scripted_project(tmp_path_factory.mktemp("project"), entries))


def cluster_role(name):
    return {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}}


def test_one_spec_edit_is_one_run(operator, cluster):
    resource = cluster.wait_ready(cluster.create(new(PLAIN, CHILD)))
    cluster.patch(resource, {"spec": {"size": 2}})
    settles_at(operator, resource, 2)
    assert cluster.get("ConfigMap", "child")["data"] == {"size": "2"}


def test_labels_annotations_and_status_of_the_resource_start_no_run(operator, cluster):
    resource = cluster.wait_ready(cluster.create(new(PLAIN)))
    cluster.patch(resource, {"metadata": {"labels": {"a": "b"}, "annotations": {"a": "b"}}})
    cluster.set_status(resource, {"note": "x"})
    settles_at(operator, resource, 1)


def test_an_edited_or_deleted_child_is_put_back(operator, cluster):
    resource = cluster.wait_ready(cluster.create(new(PLAIN, CHILD)))
    cluster.patch(cluster.get("ConfigMap", "child"), {"data": {"size": "9"}})
    eventually(lambda: cluster.get("ConfigMap", "child")["data"] == {"size": "1"})
    cluster.delete("ConfigMap", "child")
    cluster.wait_for("ConfigMap", "child")
    settles_at(operator, resource, 3)


def test_the_clusters_own_bookkeeping_starts_no_run(operator, cluster):
    script = f"await client.apply({deployment('web')}); await client.apply({claim('data')})"
    resource = cluster.wait_ready(cluster.create(new(PLAIN, script)))
    cluster.create(volume_for(cluster.get(claim("data"))))
    eventually(lambda: cluster.get("PersistentVolumeClaim", "data")["status"]["phase"] == "Bound")
    eventually(
        lambda: cluster.get("Deployment", "web")["metadata"]["annotations"][
            "deployment.kubernetes.io/revision"
        ]
    )
    settles_at(operator, resource, 1)


def test_no_form_of_own_write_starts_a_run(operator, cluster):
    script = f"""
        for _ in range(12):
            await client.apply(cm("random", {{"value": secrets.token_hex()}}))
        await client.delete("ConfigMap", "remade")
        await client.create(cm("remade"))
        await client.apply({deployment("web")})
        await client.patch("Deployment", {{"spec": {{"replicas": 3}}}}, name="web", subresource="scale")
    """
    resource = cluster.wait_ready(cluster.create(new(PLAIN, script)))
    settles_at(operator, resource, 1)
    annotate(cluster, resource, reconcile_at="now")
    settles_at(operator, resource, 2)


def test_someone_elses_write_in_mid_run_is_not_lost_among_own_writes(operator, cluster, tmp_path):
    script = f"""
        {CHILD}
        await released("{tmp_path}/go")
        await client.patch("ConfigMap", {{"data": {{"last": secrets.token_hex()}}}}, name="child")
    """
    resource = cluster.wait_ready(cluster.create(new(PLAIN, CHILD)))
    cluster.patch(resource, {"spec": new(PLAIN, script, spec={"size": 2})["spec"]})
    eventually(lambda: cluster.get("ConfigMap", "child")["data"]["size"] == "2")
    cluster.patch(cluster.get("ConfigMap", "child"), {"data": {"size": "9"}})
    (tmp_path / "go").touch()
    settles_at(operator, resource, 3)
    assert cluster.get("ConfigMap", "child")["data"]["size"] == "2"


def test_edits_during_a_run_coalesce_into_one_more(operator, cluster, tmp_path):
    resource = cluster.create(new(PLAIN, f'await released("{tmp_path}/go"); {CHILD}'))
    eventually(lambda: runs(operator, resource))
    for size in range(2, 9):
        cluster.patch(resource, {"spec": {"size": size}})
    consistently(lambda: runs(operator, resource) == 1, 0.5)
    (tmp_path / "go").touch()
    settles_at(operator, resource, 2)
    assert cluster.get("ConfigMap", "child")["data"] == {"size": "8"}


def test_a_fight_over_a_child_is_damped_with_one_warning(operator, cluster):
    resource = cluster.wait_ready(cluster.create(new(PLAIN, CHILD, name="fought")))

    def fight_back():
        cluster.patch(cluster.get("ConfigMap", "child"), {"data": {"size": "9"}})
        return True

    eventually(lambda: fight_back() and warnings(operator, cluster.namespace))
    before = runs(operator, resource)
    for _ in range(8):
        consistently(fight_back, 0.25)
    assert runs(operator, resource) <= before + 3
    [warning] = warnings(operator, cluster.namespace)
    assert f"ConfigMap {cluster.namespace}/child keeps being changed back by test," in warning
    assert "data.size" in warning


def test_a_read_secret_wakes_its_reader_and_no_other(operator, cluster):
    stored = cluster.create(secret("login", password="first-value"))
    reader = cluster.wait_ready(cluster.create(new(PLAIN, 'await client.get("Secret", "login")', "reader")))
    other = cluster.wait_ready(cluster.create(new(PLAIN, 'await client.list("Secret")', "other")))
    cluster.patch(stored, {"stringData": {"password": "second-value"}})
    settles_at(operator, reader, 2)
    assert runs(operator, other) == 1

    cluster.wait_ready(cluster.patch(reader, {"spec": {"script": ""}}))
    cluster.patch(stored, {"stringData": {"password": "third-value"}})
    settles_at(operator, reader, 3)


def test_a_config_map_found_missing_wakes_its_reader_when_it_appears(operator, cluster):
    resource = cluster.wait_ready(cluster.create(new(PLAIN, 'await client.find("ConfigMap", "late")')))
    cluster.create(config_map("late"))
    settles_at(operator, resource, 2)


def test_labelling_into_and_out_of_the_selector(operator, cluster):
    resource = cluster.create(new(SELECTED, CHILD, spec={"finalize": 'resource.status["done"] = True'}))
    consistently(lambda: runs(operator, resource) == 0, 0.5)
    cluster.wait_ready(cluster.patch(resource, {"metadata": {"labels": {"team": "a"}}}))
    cluster.patch(resource, {"metadata": {"labels": {"team": "b"}}})
    eventually(lambda: not operator.metric("resource_created_at_seconds", namespace=cluster.namespace))
    cluster.delete("ConfigMap", "child")
    settles_at(operator, resource, 1)
    cluster.delete(resource)
    cluster.wait_gone(resource)
    assert runs(operator, resource) == 2


def test_children_that_no_reference_reaches_are_put_back_too(operator, cluster):
    elsewhere = cluster.new_namespace()
    role = cluster_role(cluster.namespace)
    script = f'await client.apply(cm("far", namespace="{elsewhere.namespace}")); await client.apply({role})'
    cluster.wait_ready(cluster.create(new(WIDE, script)))
    for view, child in ((elsewhere, config_map("far")), (cluster, role)):
        marks = view.get(child)["metadata"]
        assert "ownerReferences" not in marks
        assert marks["annotations"] == {
            "operator-sdk/primary-resource": f"{cluster.namespace}/sample",
            "operator-sdk/primary-resource-type": f"Wide.{GROUP}",
        }
        view.delete(child)
        view.wait_for(child)


def test_a_cluster_scoped_resource_owns_by_reference_everywhere(operator, cluster):
    script = f'await client.apply(cm("child", namespace="{cluster.namespace}"))'
    resource = cluster.wait_ready(cluster.create(new(GLOBAL, script, cluster.namespace)))
    cluster.delete("ConfigMap", "child")
    child = cluster.wait_for("ConfigMap", "child")
    assert child["metadata"]["ownerReferences"][0]["uid"] == resource["metadata"]["uid"]
    assert eventually(lambda: cluster.events(resource))[0]["reason"] == "RunSucceeded"


def test_blacklisted_and_cluster_scoped_children_can_be_left_unwatched(operator, cluster):
    role = cluster_role(cluster.namespace)
    resource = cluster.wait_ready(cluster.create(new(DEAF, f"{CHILD}; await client.apply({role})")))
    assert cluster.get("ConfigMap", "child")["metadata"]["ownerReferences"]
    cluster.delete("ConfigMap", "child")
    cluster.delete(role)
    settles_at(operator, resource, 1)


def test_the_ways_back_to_upstreams_triggers(operator, cluster):
    script = f'{CHILD}; await client.find("Secret", "login")'
    resource = cluster.wait_ready(cluster.create(new(ECHOING, script)))
    cluster.create(secret("login"))
    settles_at(operator, resource, 1)
    cluster.patch(resource, {"spec": {"size": 2}})
    settles_at(operator, resource, 3)
    cluster.patch(resource, {"metadata": {"annotations": {"any": "thing"}}})
    settles_at(operator, resource, 4)


def test_triggers_by_child_status_name_and_label(operator, cluster):
    script = f"""
        await client.apply({claim("data")})
        await client.apply(cm("own", {{"value": secrets.token_hex()}}, labels={{"wakes": "sample"}}))
    """
    resource, count = cluster.wait_ready(cluster.create(new(TRIGGERED, script))), itertools.count(1)
    settles_at(operator, resource, next(count))
    cluster.set_status(claim("data"), {"capacity": {"storage": "2Gi"}})
    settles_at(operator, resource, next(count), 0.3)
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "sample"}})
    settles_at(operator, resource, next(count), 0.3)
    cluster.create(config_map("unrelated", labels={"wakes": "another"}))
    related = cluster.create(config_map("related", labels={"wakes": "sample"}))
    settles_at(operator, resource, next(count), 0.3)
    cluster.patch(related, {"metadata": {"labels": {"wakes": None}}})
    settles_at(operator, resource, next(count), 0.3)
