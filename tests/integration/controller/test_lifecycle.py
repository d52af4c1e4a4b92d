"""Status, finalizers, periods and the annotations that steer a resource."""

import itertools
import subprocess

import pytest

from helpers import FREE_FORM, Kind, config_map, write_files
from scripted_operator import (
    FINALIZER,
    annotate,
    journal,
    new,
    recorded,
    runs,
    scripted_project,
    settles_at,
    warnings,
)
from watchkeeper.support import programs
from watchkeeper.testing import condition, consistently, eventually

GROUP = Kind().group
PLAIN, FINALIZED, STRICT, BARE, SILENT, HASTY = (
    Kind(name, GROUP) for name in ("Plain", "Finalized", "Strict", "Bare", "Silent", "Hasty")
)
SERVICE_ACCOUNT = Kind("ServiceAccount", "")
PERIOD = "ansible.sdk.operatorframework.io/reconcile-period"
FAIL = 'raise TemporaryError("not yet")'


def strict_crd():
    entry = {"type": {"type": "string", "enum": ["Mine"]}, "status": {"type": "string"}}
    conditions = {"type": "array", "items": {"type": "object", "properties": entry}}
    status = {
        "type": "object",
        "properties": {"conditions": conditions, "observedGeneration": {"type": "integer"}},
    }
    return STRICT.crd({"type": "object", "properties": {"spec": FREE_FORM, "status": status}})


@pytest.fixture(scope="module")
def operator(start_module_operator, tmp_path_factory):
    entries = {
        PLAIN: {},
        FINALIZED: {"finalizer": FINALIZER},
        STRICT: {},
        BARE: {},
        SILENT: {"manageStatus": False},
        HASTY: {"timeout": "500ms"},
        SERVICE_ACCOUNT: {"selector": {"matchLabels": {GROUP: "yes"}}},
    }
    project = scripted_project(tmp_path_factory.mktemp("project"), entries, install=False)
    crds = [
        strict_crd(),
        BARE.crd(status_subresource=False),
        *(k.crd() for k in (PLAIN, FINALIZED, SILENT, HASTY)),
    ]
    return start_module_operator(
        write_files(project, {f"deploy/crds/{n}.yaml": crd for n, crd in enumerate(crds)})
    )


def test_ready_follows_the_generation_through_failure_and_recovery(operator, cluster):
    resource = cluster.wait_condition(cluster.create(new(PLAIN, FAIL)), "Ready", "False")
    assert "not yet" in condition(resource, "Ready")["message"]
    resource = cluster.wait_ready(cluster.patch(resource, {"spec": {"script": ""}}))
    assert resource["status"]["observedGeneration"] == condition(resource, "Ready")["observedGeneration"] == 2
    expected = {("Warning", "RunFailed"), ("Normal", "RunSucceeded")}
    eventually(lambda: {(event["type"], event["reason"]) for event in cluster.events(resource)} == expected)


def test_retries_back_off_and_their_events_are_counted_not_repeated(operator, cluster):
    resource = cluster.create(new(PLAIN, FAIL))
    eventually(lambda: runs(operator, resource) >= 3)
    starts = [at for uid, _, at in journal(operator) if uid == resource["metadata"]["uid"]]
    first, second = (later - earlier for earlier, later in itertools.pairwise(starts[:3]))
    assert first >= 0.45 and second >= 0.9
    eventually(lambda: [event["count"] >= 3 for event in cluster.events(resource)] == [True])


def test_a_recheck_that_finds_nothing_writes_nothing(operator, cluster):
    resource = cluster.wait_ready(
        cluster.create(new(PLAIN, 'await client.apply(cm("a"))', annotations={PERIOD: "100ms"}))
    )
    eventually(lambda: runs(operator, resource) >= 5)
    assert cluster.get(resource)["metadata"]["resourceVersion"] == resource["metadata"]["resourceVersion"]


def test_other_status_and_the_contents_own_ready_survive(operator, cluster):
    resource = cluster.wait_ready(cluster.create(new(PLAIN)))
    own = [
        {"type": "Ready", "status": "False", "reason": "Warming"},
        {"type": "Mine", "status": "True", "extra": 1},
    ]
    cluster.set_status(resource, {"url": "x", "conditions": own})
    cluster.patch(resource, {"spec": {"size": 2}})
    eventually(lambda: cluster.get(resource)["status"]["observedGeneration"] == 2)
    status = cluster.get(resource)["status"]
    assert (status["url"], status["conditions"]) == ("x", own)


def test_a_strict_schema_gets_what_it_accepts(operator, cluster):
    resource = cluster.create(new(STRICT))
    eventually(lambda: cluster.get(resource)["status"]["observedGeneration"] == 1)
    eventually(lambda: recorded(cluster.get(resource)).get("runs"))
    settles_at(operator, resource, 1)
    assert len(warnings(operator, "schema refuses")) == 1


@pytest.mark.parametrize("kind", [BARE, SILENT], ids=["no subresource", "manageStatus false"])
def test_without_a_status_to_manage_none_is_written(operator, cluster, kind):
    resource = cluster.create(new(kind))
    settles_at(operator, resource, 1)
    assert "status" not in cluster.get(resource)
    assert len(warnings(operator, f"{kind.gvk} has no status subresource")) == (kind is BARE)


def test_pause_holds_runs_but_not_deletion(operator, cluster):
    resource = cluster.wait_ready(cluster.create(new(FINALIZED)))
    cluster.wait_condition(annotate(cluster, resource, paused="true"), "Paused")
    cluster.patch(resource, {"spec": {"size": 2}})
    settles_at(operator, resource, 1)
    assert condition(cluster.wait_ready(annotate(cluster, resource, paused=None)), "Paused") is None
    eventually(lambda: condition(annotate(cluster, resource, paused="true"), "Paused"))
    cluster.delete(resource)
    cluster.wait_gone(resource)
    assert runs(operator, resource) == 3


def test_a_failing_finalizer_holds_the_resource_until_it_is_skipped(operator, cluster):
    resource = cluster.wait_ready(
        cluster.create(new(FINALIZED, spec={"finalize": FAIL}, finalizers=["other.io/x"]))
    )
    cluster.delete(resource)
    cluster.wait_condition(resource, "Ready", "False")
    annotate(cluster, resource, skip_finalizer="true")
    eventually(lambda: cluster.get(resource)["metadata"]["finalizers"] == ["other.io/x"])
    eventually(
        lambda: (
            ("Warning", "FinalizerSkipped") in {(e["type"], e["reason"]) for e in cluster.events(resource)}
        )
    )
    cluster.patch(resource, {"metadata": {"finalizers": None}})


def test_deletion_in_mid_run_is_finalized_after_it(operator, cluster, tmp_path):
    resource = cluster.create(new(FINALIZED, f'await released("{tmp_path}/go")'))
    eventually(lambda: runs(operator, resource))
    cluster.delete(resource)
    consistently(lambda: runs(operator, resource) == 1, 0.4)
    (tmp_path / "go").touch()
    cluster.wait_gone(resource)
    assert runs(operator, resource) == 2


def test_a_namesake_does_not_get_the_status_of_the_old_run(operator, cluster, tmp_path):
    old = cluster.create(new(PLAIN, f'await released("{tmp_path}/go"); {FAIL}'))
    eventually(lambda: runs(operator, old))
    cluster.delete(old)
    namesake = cluster.create(new(PLAIN))
    (tmp_path / "go").touch()
    history = cluster.wait_ready(namesake)["status"]["watchkeeper"]
    assert [run["result"] for run in history["runs"]] == ["succeeded"]


def test_a_timeout_fails_the_run_and_says_so(operator, cluster):
    resource = cluster.wait_condition(
        cluster.create(new(HASTY, "await asyncio.sleep(600)")), "Ready", "False"
    )
    assert "timed out after 500ms" in condition(resource, "Ready")["message"]
    assert (
        operator.metric("controller_runtime_reconcile_timeouts_total", controller="hasty-v1-controller") >= 1
    )


def test_a_bad_period_blocks_the_run_but_not_its_mending_or_deletion(operator, cluster):
    resource = cluster.wait_condition(
        cluster.create(new(FINALIZED, annotations={PERIOD: "soon"})), "Ready", "False"
    )
    assert "Unable to parse reconcile period annotation: 'soon'" in condition(resource, "Ready")["message"]
    assert runs(operator, resource) == 0
    cluster.wait_ready(cluster.patch(resource, {"metadata": {"annotations": {PERIOD: "0"}}}))
    cluster.patch(resource, {"metadata": {"annotations": {PERIOD: "soon"}}})
    cluster.delete(resource)
    cluster.wait_gone(resource)


@pytest.mark.parametrize("levels", [120, 2000])
def test_a_resource_nested_past_the_limit_is_refused_and_stops_no_other(operator, cluster, sandbox, levels):
    path = f"/apis/{PLAIN.api_version}/namespaces/{cluster.namespace}/plains"
    deep = '{"a":' * levels + "1" + "}" * levels
    body = f'{{"apiVersion":"{PLAIN.api_version}","kind":"Plain","metadata":{{"name":"deep"}},"spec":{deep}}}'
    subprocess.run(
        [programs.find("kubectl"), f"--kubeconfig={sandbox.kubeconfig}", "create", "--raw", path, "-f-"],
        input=body.encode(),
        capture_output=True,
        check=True,
    )
    cluster.wait_ready(cluster.create(new(PLAIN, name="shallow")))
    refused = cluster.wait_condition(PLAIN.new("deep"), "Ready", "False")
    assert "nests more than 100 levels" in condition(refused, "Ready")["message"]
    cluster.delete(refused)


def test_a_core_kind_runs_on_any_edit_and_is_not_written_to(operator, cluster):
    resource = cluster.create(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "a", "labels": {GROUP: "yes"}}}
    )
    settles_at(operator, resource, 1)
    cluster.patch(resource, {"automountServiceAccountToken": False})
    settles_at(operator, resource, 2)
    assert "annotations" not in cluster.get(resource)["metadata"]


def test_metrics_tell_the_truth(operator, cluster):
    def count(name, **labels):
        return operator.metric(name, controller="silent-v1-controller", **labels)

    names = ("controller_runtime_reconcile_time_seconds_count", "workqueue_queue_duration_seconds_count")
    before = [count(name) for name in names], count("watchkeeper_runs_started_total", cause="child-deleted")
    resource = cluster.create(new(SILENT, 'await client.apply(cm("child"))'))
    settles_at(operator, resource, 1, 0.2)
    cluster.delete(config_map("child"))
    settles_at(operator, resource, 2, 0.2)
    eventually(lambda: [count(name) - 2 for name in names] == before[0])
    assert count("watchkeeper_runs_started_total", cause="child-deleted") == before[1] + 1
    assert count("controller_runtime_active_workers") == count("workqueue_depth") == 0
    assert operator.metric("resource_created_at_seconds", namespace=cluster.namespace, kind="Silent") > 1e9
    assert operator.metric("ansible_operator_build_info") == 1
