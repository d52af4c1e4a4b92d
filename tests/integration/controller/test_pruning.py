"""`prune: true`."""

import json

import pytest

from helpers import Kind, config_map
from scripted_operator import annotate, messages, new, recorded, runs, scripted_project, secret, settles_at
from watchkeeper.testing import condition, consistently, eventually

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


@pytest.fixture(params=["format 1", "format 2"])
def listing(request):
    """Return a function that gives the annotations of an inventory."""
    if request.param == "format 1":
        return lambda kinds: {"watchkeeper.dev/inventory": json.dumps({"v1": kinds})}
    return lambda kinds: {"watchkeeper.dev/record": json.dumps({"format": 2, "inventory": kinds})}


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
def test_a_changed_record_deletes_nothing_that_is_not_ours(operator, cluster, listing, forged):
    victim = cluster.create(config_map("victim"))
    record = listing({"v1/ConfigMap": {f"{cluster.namespace}/victim": victim["metadata"]["uid"]}})
    annotations = {key: text if forged else text[:-5] for key, text in record.items()}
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


def test_a_deletion_and_a_refusal_each_leave_an_event_and_a_history_entry(operator, cluster):
    resource = cluster.wait_ready(keep_only(cluster, create(cluster, config_map("a"), secret("data"))))
    gone, kept = (
        f"ConfigMap {cluster.namespace}/a: a whole run",
        f"Secret {cluster.namespace}/data: it may hold",
    )
    last_run = resource["status"]["watchkeeper"]["runs"][0]
    assert (last_run["deleted"][0].startswith(gone), last_run["kept"][0].startswith(kept)) == (True, True)
    eventually(lambda: [gone in text for text in messages(cluster, resource, "Deleted")] == [True])
    eventually(lambda: [kept in text for text in messages(cluster, resource, "Kept")] == [True])


def test_a_swallowed_failure_holds_pruning_back_and_ready_says_so(operator, cluster):
    resource = create(cluster, config_map("a"))
    script = 'try:\n  await client.create(cm("Bad Name"))\nexcept ApiError:\n  await client.create(cm("b"))'
    resource = cluster.wait_ready(keep_only(cluster, resource, script=script))
    assert names(cluster) == {"a", "b"}
    assert "nothing was pruned: the call to create configmaps Bad" in condition(resource, "Ready")["message"]


def test_a_refused_create_wants_its_own_object_whatever_follows(operator, cluster):
    resource = create(cluster, config_map("a"), config_map("old"))
    script = 'try:\n  await client.create(cm("a"))\nexcept ApiError:\n  await client.apply(cm("b"))\n'
    script += 'await client.create(cm("c"))'
    cluster.wait_ready(keep_only(cluster, resource, script=script))
    assert names(cluster) == {"a", "b", "c"}


def test_nothing_shows_of_a_secret_that_a_forged_record_names(operator, cluster, listing):
    far = cluster.new_namespace()
    victim = far.create(secret("theirs", first="1"))
    record = listing({"v1/Secret": {f"{far.namespace}/theirs": victim["metadata"]["uid"]}})
    resource = cluster.wait_ready(cluster.create(new(PRUNED, annotations=record)))
    far.patch(victim, {"stringData": {"root-password": "2"}})
    settles_at(operator, resource, 1)
    assert "theirs" not in json.dumps([cluster.get(resource)["status"], cluster.events(resource)])


def test_no_damage_to_the_record_blocks_a_run_or_a_deletion(operator, cluster, listing):
    places = {
        "a/b/c": "1",
        "/": "2",
        "/nowhere": "3",
        "x/%2F..": "4",
        "x/..": "5",
        "../x": "6",
        "x/\u00e9 ": "7",
    }
    kinds = ("v1/ConfigMap", "v1/Namespace", "v1/Binding", "no/v9/Such", "a b/%/X")
    stored = {kind: {place: kind + uid for place, uid in places.items()} for kind in kinds}
    stored["v1/Pod"] = {f"{cluster.namespace}/{n}": str(n) for n in range(1501)}
    record = listing(stored)
    resource = cluster.wait_ready(cluster.create(new(PRUNED, annotations=record)), timeout=90)
    assert (list(resource["metadata"]["annotations"]), recorded(resource)) == (
        ["watchkeeper.dev/record"],
        {"format": 2},
    )
    cluster.patch(resource, {"metadata": {"annotations": record}})
    cluster.delete(resource)
    cluster.wait_gone(resource)


@pytest.mark.slow
def test_renaming_more_than_half_of_the_limit_goes_through(operator, cluster):
    script = 'for n in range(760):\n  await client.apply(cm(spec["prefix"] + str(n)))'
    resource = cluster.wait_ready(cluster.create(new(PRUNED, script, spec={"prefix": "a"})), timeout=100)
    cluster.wait_ready(cluster.patch(resource, {"spec": {"prefix": "b"}}), timeout=130)
    assert names(cluster) == {f"b{n}" for n in range(760)}
    cluster.delete(resource, propagation="Orphan")


@pytest.mark.parametrize("down", [False, True], ids=["running", "down"])
def test_orphaning_keeps_children_in_other_namespaces(operator, cluster, down):
    far = cluster.new_namespace()
    near = [config_map("near")] if down else []  # Only an orphaned child shows it afterwards.
    resource = create(cluster, config_map("far", namespace=far.namespace), *near)
    if down:
        operator.kill()
    cluster.delete(resource, propagation="Orphan")
    if down:
        eventually(lambda: "orphan" not in cluster.get(resource)["metadata"]["finalizers"], 60)
        operator.start()
    cluster.wait_gone(resource, timeout=60)
    assert (names(far), len(names(cluster))) == ({"far"}, len(near))
