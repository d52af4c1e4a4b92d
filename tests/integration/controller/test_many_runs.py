"""Refusals, `retries`, the previous spec and schedules, each across a restart."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from commands import run_command
from helpers import Kind, config_map
from scripted_operator import (
    annotate,
    as_backed_up,
    messages,
    new,
    recorded,
    runs,
    scripted_project,
    settles_at,
)
from watchkeeper.kube.objects import condition
from watchkeeper.testing import consistently, eventually

GROUP = Kind().group
LIMITED, SCHEDULED = Kind("Limited", GROUP), Kind("Scheduled", GROUP)
EACH_SECOND = "* * * * * *"
TELL = 'log.info("told %s %s", resource.uid, __import__("json").dumps(vars(resource.run), default=str))\n'


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    entries = {LIMITED: {"retries": 2, "keepPreviousSpec": True}, SCHEDULED: {"schedule": "{{ spec.at }}"}}
    return scripted_project(tmp_path_factory.mktemp("project"), entries)


@pytest.fixture(scope="module")
def operator(start_module_operator, project):
    return start_module_operator(project)


def told(operator, resource, fact):
    """Return one field of `resource.run`, for each run."""
    start = f"told {resource['metadata']['uid']} "
    lines = [each["msg"].removeprefix(start) for each in operator.records if each["msg"].startswith(start)]
    return [json.loads(line)[fact] for line in lines]


def refused(cluster, resource):
    return cluster.wait_condition(resource, "Stalled")


def test_what_a_refusal_and_the_count_of_failures_outlast(operator, cluster):
    child = "await client.apply(cm(resource.name))\n"
    failing = cluster.create(new(LIMITED, f'{TELL}{child}raise TemporaryError("broken")', "failing"))
    refusing = cluster.create(new(LIMITED, f'{child}raise PermanentError("no")', "refusing"))
    script = 'if not await client.find("ConfigMap", "licence"): raise PermanentError("no licence")'
    reading = cluster.create(new(LIMITED, script, "reading"))
    failing, refusing, reading = (refused(cluster, each) for each in (failing, refusing, reading))
    assert (
        condition(failing, "Ready")["message"]
        == "It failed 2 times, so `retries` allows no further run. broken"
    )
    assert condition(failing, "Reconciling") is None

    cluster.delete("ConfigMap", "failing")
    cluster.delete("ConfigMap", "refusing")
    settles_at(operator, refusing, 1, 0.4)
    operator.restart()
    settles_at(operator, reading, 2, 0.5)  # What it read may have changed meanwhile.
    assert (runs(operator, failing), runs(operator, refusing)) == (2, 1)
    cluster.create(config_map("licence"))
    assert condition(cluster.wait_ready(reading), "Stalled") is None

    annotate(cluster, failing, reconcile_at="1")
    eventually(lambda: told(operator, failing, "attempt") == [1, 2, 1, 2])
    assert told(operator, failing, "causes") == [["created"], ["retry"], ["requested"], ["retry"]]
    cluster.wait_ready(cluster.patch(refusing, {"spec": {"script": ""}}))


def test_the_previous_spec_is_the_last_done_one_through_a_replace_and_a_restore(operator, cluster):
    script = TELL + 'if spec["majorVersion"] == "bad": raise PermanentError("no")'
    resource = cluster.wait_ready(cluster.create(new(LIMITED, script, spec={"majorVersion": "016"})))
    refused(cluster, cluster.patch(resource, {"spec": {"majorVersion": "bad"}}))
    version = cluster.get(resource)["metadata"]["resourceVersion"]
    cluster.replace(new(LIMITED, script, spec={"majorVersion": 17}, resourceVersion=version))
    backup = as_backed_up(cluster.wait_ready(resource))
    assert told(operator, resource, "previous_spec") == [None, resource["spec"], resource["spec"]]

    cluster.delete(resource)
    restored = cluster.wait_ready(cluster.create(backup))
    copy = cluster.wait_ready(cluster.create(backup | {"metadata": backup["metadata"] | {"name": "copy"}}))
    assert [told(operator, each, "previous_spec") for each in (restored, copy)] == [[backup["spec"]], [None]]


def test_a_spec_too_large_to_keep_is_reported_and_no_older_one_passes_for_it(operator, cluster):
    resource = cluster.wait_ready(cluster.create(new(LIMITED, TELL)))
    resource = cluster.wait_ready(cluster.patch(resource, {"spec": {"large": "x" * 70_000}}))
    assert "`keepPreviousSpec` keeps 65,536 at most" in condition(resource, "Ready")["message"]
    eventually(lambda: messages(cluster, resource, "SpecNotKept"))
    cluster.wait_ready(cluster.patch(resource, {"spec": {"large": None}}))
    assert told(operator, resource, "previous_spec")[2] is None


def test_a_bad_line_refuses_its_own_resource_alone(operator, cluster, sandbox):
    bad = refused(cluster, cluster.create(new(SCHEDULED, name="bad", spec={"at": "61 * * * *"})))
    assert "Cannot use the schedule: '61 * * * *' is not a cron line" in condition(bad, "Ready")["message"]
    assert runs(operator, bad) == 0
    unscheduled = cluster.wait_ready(cluster.create(new(SCHEDULED, name="none")))
    assert "schedule" not in recorded(unscheduled)
    mended = cluster.wait_ready(cluster.patch(bad, {"spec": {"at": "@yearly"}}))
    labels = {"name": "bad", "namespace": cluster.namespace}
    assert operator.metric("watchkeeper_resource_next_run_seconds", **labels) > datetime.now(UTC).timestamp()
    where = ("--namespace", cluster.namespace, "--kubeconfig", sandbox.kubeconfig)
    explained = run_command(operator.project, "explain", f"scheduled.{GROUP}/bad", *where).stdout
    new_year = int(recorded(mended)["schedule"]["last"][:4]) + 1
    assert f"schedule: 0 0 1 1 * in UTC, at {new_year}-01-01T00:00:00Z" in explained


def test_a_time_stays_due_across_a_kill_in_mid_run_and_while_its_run_waits(operator, cluster, tmp_path):
    script = f"""{TELL}if resource.run.scheduled_at: await released("{tmp_path}/go")
if resource.run.scheduled_at and not await client.find("ConfigMap", "dump"): raise Waiting("for it")"""
    resource = cluster.create(new(SCHEDULED, script, spec={"at": EACH_SECOND}))
    due = eventually(lambda: told(operator, resource, "scheduled_at")[1])
    operator.kill()
    eventually(lambda: datetime.now(UTC) > datetime.fromisoformat(due) + timedelta(seconds=1))
    (tmp_path / "go").touch()
    operator.start()
    cluster.wait_condition(resource, "Ready", "False")
    cluster.create(config_map("dump"))
    eventually(lambda: runs(operator, resource, "end") >= 4)
    first, due, *later = told(operator, resource, "scheduled_at")
    assert (first, later[:2]) == (None, [due, due])
    assert later[2] > due
    assert all("schedule" in causes for causes in told(operator, resource, "causes")[1:])
    cluster.wait_ready(cluster.patch(resource, {"spec": {"at": None}}))
    count = runs(operator, resource)
    consistently(lambda: runs(operator, resource) == count, 1.2)


@pytest.mark.parametrize("flag", ["--leader-elect", "--sharded"])
def test_each_time_runs_once_when_another_replica_takes_over(start_operator, cluster, tmp_path, flag):
    kind = Kind()
    project = scripted_project(tmp_path, {kind: {"schedule": EACH_SECOND}})
    flags = [flag, "--leader-election-id=lock", f"--leader-election-namespace={cluster.namespace}"]
    first = start_operator(project, args=flags)
    resources = [cluster.create(new(kind, TELL, f"r{number}")) for number in range(4)]

    def times(operator, resource):
        return [datetime.fromisoformat(each) for each in told(operator, resource, "scheduled_at") if each]

    # The second replica starts only afterwards, since it may be given all four resources.
    eventually(lambda: any(times(first, each) for each in resources))
    second = start_operator(project, args=flags)
    first.stop()
    eventually(lambda: all(len(times(second, each)) >= 2 for each in resources))
    for resource in resources:
        ran = times(first, resource) + times(second, resource)
        assert len(ran) == len(set(ran))
