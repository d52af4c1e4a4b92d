"""What a restart follows from the records, and which resources it runs."""

import json
import time

import pytest

from charts import chart_files
from charts import runs as causes
from commands import k8s_task
from helpers import Kind, config_map, write_project
from http_relay import HttpRelay
from scripted_operator import (
    annotate,
    claim,
    deployment,
    new,
    recorded,
    runs,
    scripted_project,
    secret,
    volume_for,
)
from watchkeeper.testing import condition, consistently, eventually

CHANGED, ALWAYS, UNMANAGED, TRIGGERED = (
    Kind(name) for name in ("Changed", "Always", "Unmanaged", "Triggered")
)
ENTRIES = {
    CHANGED: {"runOnStart": "changed", "reconcilePeriod": "10h", "schedule": "{{ spec.cron }}"},
    ALWAYS: {},
    UNMANAGED: {"runOnStart": "changed", "manageStatus": False},
    TRIGGERED: {
        "runOnStart": "changed",
        "reconcilePeriod": "10h",
        "triggers": [{"version": "v1", "kind": "ServiceAccount", "byName": True}],
    },
}
KEEPS = f"""
    await client.find("v1/Secret", resource.name)
    await client.apply(cm(resource.name, {{"size": "1"}}))
    await client.apply({claim("any")} | {{"metadata": {{"name": resource.name}}}})
    await client.apply({deployment("any", 0)} | {{"metadata": {{"name": resource.name}}}})
"""


def rests(operator, resource):
    """Tell whether the operator has set the resource's timer, with or without a run."""
    name = resource["metadata"]["name"]
    return operator.metric("watchkeeper_resource_next_run_seconds", name=name, kind=resource["kind"])


def put_record(cluster, resource, change):
    history = cluster.get(resource)["status"]["watchkeeper"]
    cluster.set_status(resource, {"watchkeeper": history | change(history)})


def bind_claim(cluster, resource):
    stored = cluster.get("PersistentVolumeClaim", resource["metadata"]["name"])
    cluster.create(volume_for(stored))
    eventually(lambda: cluster.get(stored)["status"]["phase"] == "Bound")


# What happens to each resource while the operator is down, and the cause of the run that must follow.
MEANWHILE = {
    "untouched": (lambda cluster, resource: None, None),
    "claim-bound": (bind_claim, None),
    "labelled": (
        lambda cluster, resource: cluster.patch(resource, {"metadata": {"labels": {"a": "b"}}}),
        None,
    ),
    "child-edited": (
        lambda cluster, _: cluster.patch(config_map("child-edited"), {"data": {"size": "2"}}),
        "child-changed: ConfigMap",
    ),
    "child-deleted": (
        lambda cluster, _: cluster.delete("Deployment", "child-deleted"),
        "child-deleted: Deployment",
    ),
    "child-disowned": (
        lambda cluster, _: cluster.patch(
            config_map("child-disowned"), {"metadata": {"ownerReferences": None}}
        ),
        "child-changed",
    ),
    "read-appeared": (lambda cluster, _: cluster.create(secret("read-appeared")), "read-changed: Secret"),
    "read-edited": (
        lambda cluster, _: cluster.patch(secret("read-edited"), {"stringData": {"password": "new"}}),
        "read-changed: Secret",
    ),
    "spec-edited": (lambda cluster, resource: cluster.patch(resource, {"spec": {"size": 2}}), "updated"),
    "requested": (lambda cluster, resource: annotate(cluster, resource, reconcile_at="1"), "requested"),
    "record-lost": (lambda cluster, resource: cluster.set_status(resource, {"watchkeeper": None}), "startup"),
    "ready-lost": (lambda cluster, resource: cluster.set_status(resource, {"conditions": None}), "startup"),
    "record-cut-short": (
        lambda cluster, resource: put_record(
            cluster, resource, lambda old: {"followed": [*old["followed"], "and more"]}
        ),
        "startup",
    ),
    "kind-gone": (
        lambda cluster, resource: put_record(
            cluster,
            resource,
            lambda _: {"followed": [f"a.example.com/v1/Gone {cluster.namespace}/x child 1"]},
        ),
        "startup",
    ),
}
TRIGGERS = {
    "trigger-same": lambda cluster, obj: None,
    "trigger-made": lambda cluster, obj: cluster.create(obj),
    "trigger-edited": lambda cluster, obj: cluster.patch(obj, {"metadata": {"labels": {"a": "b"}}}),
    "trigger-deleted": lambda cluster, obj: cluster.delete(obj),
}


def account(name):
    return {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}


class Restarted:
    def __init__(self, operator, cluster, resources):
        self.operator, self.cluster, self.resources = operator, cluster, resources
        self._before = {name: runs(operator, each) for name, each in resources.items()}

    def runs(self, name):
        return runs(self.operator, self.resources[name]) - self._before[name]

    def last_cause(self, name):
        return causes(self.operator, self.resources[name])[-1]


@pytest.fixture(scope="module")
def restarted(start_module_operator, module_cluster, tmp_path_factory):
    cluster = module_cluster
    project = scripted_project(tmp_path_factory.mktemp("restarts"), ENTRIES)
    for name in TRIGGERS.keys() - {"trigger-made"}:
        cluster.create(account(name))
    operator = start_module_operator(project, namespace=cluster.namespace, args=["--zap-log-level=debug"])
    for name in ("read-edited", "later-read"):
        cluster.create(secret(name, password="old"))
    names = [*MEANWHILE, "later-child", "later-read", "later-record"]
    resources = {name: cluster.create(new(CHANGED, KEEPS, name)) for name in names}
    cluster.wait_ready(resources["untouched"])  # The triggers are listed by then.
    resources["always"] = cluster.create(new(ALWAYS, KEEPS, "always"))
    resources["always-edited"] = cluster.create(new(ALWAYS, KEEPS, "always-edited"))
    for name in TRIGGERS:
        resources[name] = cluster.create(new(TRIGGERED, "", name))
    for name, cron in (("yearly", "0 0 29 2 *"), ("each-second", "* * * * * *")):
        resources[name] = cluster.create(new(CHANGED, "", name, {"cron": cron}))
    resources["requeued"] = cluster.create(new(CHANGED, "return Requeue(3600)", "requeued"))
    for resource in resources.values():
        cluster.wait_ready(resource)
    for name in ("unmanaged", "forged"):
        resources[name] = cluster.create(new(UNMANAGED, KEEPS, name))
        eventually(lambda name=name: recorded(cluster.get(resources[name])).get("followed"))
    resources["failing"] = cluster.create(new(CHANGED, "raise ValueError", "failing"))
    cluster.wait_condition(resources["failing"], "Ready", "False")
    operator.stop()

    found = Restarted(operator, cluster, resources)
    for name, (change, _) in MEANWHILE.items():
        change(cluster, resources[name])
    for name, change in TRIGGERS.items():
        change(cluster, account(name))
    cluster.patch(config_map("always-edited"), {"data": {"size": "2"}})
    forged = recorded(cluster.get(resources["forged"])) | {
        "followed": ["v1/Secret kube-system/x read missing"]
    }
    annotate(cluster, resources["forged"], record=json.dumps(forged))
    operator.start()
    for name in (*names, *TRIGGERS):
        eventually(lambda name=name: rests(operator, resources[name]))
    return found


@pytest.mark.parametrize("name", MEANWHILE)
def test_only_a_change_or_a_doubt_runs_a_resource(restarted, name):
    cause = MEANWHILE[name][1]
    assert restarted.runs(name) == bool(cause)
    if cause:
        assert cause in restarted.last_cause(name)


@pytest.mark.parametrize("name", ["always", "failing", "forged"])
def test_what_is_not_known_to_be_unchanged_runs(restarted, name):
    eventually(lambda: restarted.runs(name))


@pytest.mark.parametrize("name", TRIGGERS)
def test_a_triggers_object_runs_it_only_if_it_has_changed(restarted, name):
    assert restarted.runs(name) == (name != "trigger-same")


def test_a_change_is_the_cause_also_where_every_resource_runs(restarted):
    eventually(lambda: "child-changed" in restarted.last_cause("always-edited"))


def test_health_is_brought_up_to_date_with_no_run(restarted):
    restarted.cluster.wait_condition(restarted.resources["claim-bound"], "Healthy")
    assert condition(restarted.cluster.get(restarted.resources["untouched"]), "Healthy")["status"] == "False"


def test_what_the_record_names_is_followed_with_no_run(restarted):
    cluster = restarted.cluster
    assert (restarted.runs("later-child"), restarted.runs("later-read"), restarted.runs("unmanaged")) == (
        0,
        0,
        0,
    )
    cluster.patch(config_map("later-child"), {"data": {"size": "2"}})
    cluster.patch(secret("later-read"), {"stringData": {"hidden-key": "new"}})
    cluster.delete("ConfigMap", "unmanaged")
    eventually(lambda: "(data.size) by test" in restarted.last_cause("later-child"))
    # Only the record says that it reads this Secret, so the cause names none of its keys.
    eventually(lambda: restarted.last_cause("later-read").endswith("/later-read"))
    cluster.wait_for("ConfigMap", "unmanaged")


def test_a_result_of_the_last_holder_that_arrives_late_calls_for_a_run(restarted):
    late = {"result": "failed", "startedAt": "2999-01-01T00:00:00Z"}
    put_record(
        restarted.cluster, restarted.resources["later-record"], lambda old: {"runs": [late, *old["runs"]]}
    )
    eventually(lambda: restarted.runs("later-record"))


def test_a_schedule_goes_on_from_where_it_was(restarted):
    eventually(lambda: restarted.runs("each-second") >= 2)
    eventually(lambda: rests(restarted.operator, restarted.resources["yearly"]))
    assert (restarted.last_cause("each-second"), restarted.runs("yearly")) == ("schedule", 0)


@pytest.mark.parametrize(("name", "seconds"), [("untouched", 36000), ("requeued", 3600)])
def test_a_timer_goes_on_from_where_it_was(restarted, name, seconds):
    due = eventually(lambda: rests(restarted.operator, restarted.resources[name]))
    assert seconds - 600 < due - time.time() <= seconds * 1.05
    assert restarted.runs(name) == 0


@pytest.mark.slow
def test_a_new_revision_runs_everything_and_then_rests(start_operator, cluster, tmp_path):
    kind = Kind()
    project = scripted_project(tmp_path, {kind: ENTRIES[CHANGED]})
    first = start_operator(project, env={"RELATED_IMAGE_APP": "app:1"})
    resource = cluster.wait_ready(cluster.create(new(kind)))
    first.stop()
    second = start_operator(project, env={"RELATED_IMAGE_APP": "app:2"})
    eventually(lambda: cluster.get(resource)["status"]["watchkeeper"] != resource["status"]["watchkeeper"])
    second.restart()
    eventually(lambda: rests(second, resource))
    consistently(lambda: runs(second, resource) == 1, 0.3)


def test_roles_and_charts_rest_too_unless_a_run_was_cut_off(start_operator, cluster, tmp_path):
    role, chart, keys = Kind("Byrole"), Kind("Bychart"), ENTRIES[CHANGED]
    files = chart_files() | {
        "roles/one/tasks/main.yml": [k8s_task("Keep", config_map("{{ ansible_operator_meta.name }}"))]
    }
    watches = [role.watch(role="one", **keys), chart.watch(chart="chart", **keys)]
    operator = start_operator(write_project(tmp_path, watches, files, [role, chart]))
    created = [cluster.create(each) for each in (role.new("a"), role.new("cut-off"), chart.new("b"))]
    resources = [cluster.wait_ready(each) for each in created]
    operator.stop()
    conditions = [
        each | {"reason": "Running"} if each["type"] == "Running" else each
        for each in resources[1]["status"]["conditions"]
    ]
    cluster.set_status(resources[1], {"conditions": conditions})
    operator.start()
    eventually(lambda: all(rests(operator, each) for each in resources))
    assert operator.metric("watchkeeper_runs_started_total") == 1
    assert condition(cluster.get(resources[1]), "Running")["reason"] == "Successful"
    cluster.delete("ConfigMap", "b")
    cluster.wait_for("ConfigMap", "b")


@pytest.mark.slow
def test_a_run_that_is_about_to_begin_stands_for_the_one_at_start(start_operator, sandbox, cluster, tmp_path):
    kind, name = Kind(), "{{ ansible_operator_meta.name }}"
    tasks = [k8s_task("Keep", each) for each in (config_map(name, {"size": "1"}), account(name))]
    watch = kind.watch(role="one", maxConcurrentReconciles=2)
    project = write_project(tmp_path, [watch], {"roles/one/tasks/main.yml": tasks}, [kind])
    with HttpRelay(sandbox) as relay:
        operator = start_operator(project, kubeconfig=relay.kubeconfig)
        edited, other = (cluster.wait_ready(cluster.create(kind.new(each))) for each in "ab")
        operator.stop()
        cluster.patch(config_map("a"), {"data": {"size": "2"}})
        with relay.holding("^P.*/a/status") as first_write:
            with relay.holding("^GET .*/serviceaccounts/[ab]"):
                operator.start()
                eventually(lambda: first_write.used)
            eventually(lambda: operator.metric("watchkeeper_runs_started_total"))  # The records are followed.
        eventually(lambda: rests(operator, other) and cluster.get("ConfigMap", "a")["data"] == {"size": "1"})
        eventually(lambda: rests(operator, edited))
        consistently(lambda: operator.metric("watchkeeper_runs_started_total") == 2, 0.5)
        operator.stop()
