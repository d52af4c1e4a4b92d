"""`prune: true`."""

import json

import pytest

from helpers import Kind, config_map
from scripted import annotate, new, runs, scripted_project, secret, settles_at
from watchkeeper.testing import consistently, eventually

PRUNED = Kind("Pruned")
APPLY = """
for obj in spec.get("objects", []):
    await client.apply(obj)
"""


@pytest.fixture(scope="module")
def operator(start_module_operator, tmp_path_factory):
    return start_module_operator(
        scripted_project(tmp_path_factory.mktemp("project"), {PRUNED: {"prune": True}})
    )


def create(cluster, *objects, name="sample"):
    return cluster.wait_ready(cluster.create(new(PRUNED, APPLY, name, {"objects": objects})))


def keep_only(cluster, resource, *objects, script=""):
    return cluster.patch(resource, {"spec": {"objects": objects, "script": APPLY + script}})


def names(cluster, kind="ConfigMap"):
    return {obj["metadata"]["name"] for obj in cluster.list(kind)} - {"kube-root-ca.crt"}


def test_what_a_run_no_longer_touches_goes_even_after_a_restart(operator, cluster):
    resource = create(cluster, config_map("a"), config_map("b"), config_map("read"))
    operator.kill()
    keep_only(cluster, resource, config_map("a"), script='await client.get("ConfigMap", "read")')
    operator.start()
    cluster.wait_ready(resource)
    assert names(cluster) == {"a", "read"}
    settles_at(operator, resource, 2)


@pytest.mark.parametrize("ending", ['raise TemporaryError("no")', "return Requeue(after=600)"])
def test_nothing_goes_after_an_unfinished_run_and_what_it_made_is_recorded(operator, cluster, ending):
    resource = create(cluster, config_map("a"))
    keep_only(cluster, resource, config_map("b"), script=ending)
    eventually(lambda: cluster.get(resource)["status"]["observedGeneration"] == 2)
    assert names(cluster) == {"a", "b"}
    cluster.wait_ready(keep_only(cluster, resource))
    assert names(cluster) == set()


def test_a_failed_call_that_the_run_ignored_still_wants_its_object(operator, cluster):
    resource = create(cluster, config_map("a"))
    script = 'try:\n  await client.create(cm("a"))\nexcept ApiError:\n  pass'
    cluster.wait_ready(keep_only(cluster, resource, script=script))
    assert names(cluster) == {"a"}


def test_what_is_kept_shared_replaced_or_holds_data_stays(operator, cluster):
    shared = config_map("shared", annotations={"watchkeeper.dev/ownership": "shared"})
    asked = secret("asked") | {
        "metadata": {"name": "asked", "annotations": {"watchkeeper.dev/prune": "true"}}
    }
    resource = create(cluster, config_map("kept"), config_map("replaced"), shared, secret("data"), asked)
    create(cluster, shared, name="other")
    cluster.wait_condition(annotate(cluster, resource, paused="true"), "Paused")
    annotate(cluster, config_map("kept"), ownership="keep")
    cluster.delete("ConfigMap", "replaced")
    cluster.create(config_map("replaced"))
    keep_only(cluster, resource)
    cluster.wait_ready(annotate(cluster, resource, paused=None))
    assert (names(cluster), names(cluster, "Secret")) == ({"kept", "replaced", "shared"}, {"data"})


@pytest.mark.parametrize("forged", [True, False], ids=["forged", "damaged"])
def test_a_changed_record_deletes_nothing_that_is_not_ours(operator, cluster, forged):
    victim = cluster.create(config_map("victim"))
    record = json.dumps({"v1": {"v1/ConfigMap": {f"{cluster.namespace}/victim": victim["metadata"]["uid"]}}})
    annotations = {"watchkeeper.dev/inventory": record if forged else record[:-5]}
    cluster.wait_ready(cluster.create(new(PRUNED, annotations=annotations)))
    assert names(cluster) == {"victim"}


def test_deletion_takes_what_no_reference_reaches(operator, cluster):
    far = cluster.new_namespace()
    kept = config_map("kept", namespace=far.namespace, annotations={"watchkeeper.dev/ownership": "keep"})
    resource = create(cluster, config_map("far", namespace=far.namespace), kept, config_map("near"))
    assert resource["metadata"]["finalizers"] == ["watchkeeper.dev/prune"]
    cluster.delete(resource)
    cluster.wait_gone(resource)
    assert names(far) == {"kept"}
    cluster.wait_gone("ConfigMap", "near")
    consistently(lambda: runs(operator, resource) == 1, 0.2)
