"""The CronJob operator on a real control plane. Schedules have seconds, so that no test waits long."""

import socket
import time
from datetime import datetime

import pytest

from watchkeeper.testing import ApiError, eventually

V1, V2 = "batch.example.com/v1", "batch.example.com/v2"
EVERY_SECOND, LEAP_DAY = "* * * * * *", "0 0 29 2 *"

pytestmark = pytest.mark.usefixtures("running_operator")


def cronjob(name="report", api_version=V1, schedule=EVERY_SECOND, **spec):
    pod = {"spec": {"containers": [{"name": "report", "image": name}]}}
    template = {"metadata": {"labels": {"app": name}}, "spec": {"backoffLimit": 0, "template": pod}}
    spec = {"schedule": schedule, "jobTemplate": template, **spec}
    return {"apiVersion": api_version, "kind": "CronJob", "metadata": {"name": name}, "spec": spec}


def times(cluster, name="report"):
    """Return the scheduled times of a CronJob's Jobs, in order."""
    jobs = cluster.list("Job", labels=f"app={name}")
    return sorted(int(job["metadata"]["name"].rpartition("-")[2]) for job in jobs)


def status_time(cluster, cron, field):
    return int(datetime.fromisoformat(cluster.get(cron)["status"][field]).timestamp())


def edit(cluster, cron, **spec):
    return cluster.wait_ready(cluster.patch(cron, {"spec": spec}))


def test_a_cronjob_is_defaulted_and_validated(cluster):
    spec = cluster.create(cronjob(), dry_run=True)["spec"]
    assert spec["jobTemplate"]["spec"]["template"]["spec"]["restartPolicy"] == "Never"
    for bad, message in [
        (cronjob("a" * 53), "52 characters"),
        (cronjob(schedule="61 * * * *"), "spec.schedule: Bad minute"),
        (cronjob(api_version=V2, schedule={"hour": "25"}), "spec.schedule: Bad hour"),
        (cronjob(api_version=V2, schedule={"hour": "1 2"}), "spec.schedule.hour"),
    ]:
        with pytest.raises(ApiError, match=message):
            cluster.create(bad)


def test_each_version_shows_what_the_other_wrote(cluster):
    fields = {"minute": "0", "hour": "3", "dayOfMonth": "29", "month": "2"}
    v2 = cluster.wait_ready(cluster.create(cronjob(api_version=V2, schedule=fields, suspend=True)))
    v1 = cluster.get(f"{V1}/CronJob", "report")
    assert v1["spec"] == v2["spec"] | {"schedule": "0 3 29 2 *"}

    cluster.patch(v1, {"spec": {"schedule": "30 0 3 29 2 1"}})
    assert cluster.get(v2)["spec"]["schedule"] == fields | {"second": "30", "dayOfWeek": "1"}


def test_the_policy_decides_about_a_job_that_is_still_running(cluster):
    """No pods run here, so no Job ends."""
    allow, forbid, replace = (
        cluster.create(cronjob(policy.lower(), concurrencyPolicy=policy))
        for policy in ("Allow", "Forbid", "Replace")
    )
    replaced = eventually(lambda: times(cluster, "replace"))[0]
    eventually(lambda: len(cluster.get(allow)["status"]["active"]) > 1)
    eventually(lambda: status_time(cluster, replace, "lastScheduleTime") > replaced)
    assert replaced not in times(cluster, "replace")

    eventually(lambda: status_time(cluster, forbid, "dueTime"))
    [job] = cluster.list("Job", labels="app=forbid")
    assert cluster.get(forbid)["status"]["active"] == [job["metadata"]["name"]]
    assert job["metadata"]["ownerReferences"][0]["controller"]


def test_on_resuming_the_latest_time_starts_unless_it_is_too_late(cluster):
    patient, strict = (cluster.create(cronjob(name, suspend=True)) for name in ("patient", "strict"))
    for cron in (patient, strict):
        eventually(lambda cron=cron: status_time(cluster, cron, "dueTime"))
        edit(cluster, cron, schedule=LEAP_DAY)
    due = status_time(cluster, patient, "dueTime")
    assert cluster.list("Job") == []

    edit(cluster, patient, suspend=False)
    edit(cluster, strict, suspend=False, startingDeadlineSeconds=0)

    assert (times(cluster, "patient"), times(cluster, "strict")) == ([due], [])
    eventually(lambda: "MissedSchedule" in [event["reason"] for event in cluster.events(strict)])


def test_only_the_newest_jobs_that_have_ended_are_kept(cluster, pods):
    pods.add_rules({"match": {"image": "failing"}, "state": "Failed"})
    limits = {"successfulJobsHistoryLimit": 2, "failedJobsHistoryLimit": 1}
    crons = {name: cluster.create(cronjob(name, **limits)) for name in ("passing", "failing")}
    seen = {name: set() for name in crons}

    def each_has_made_three():
        for name in crons:
            seen[name].update(times(cluster, name))
        return all(len(each) >= 3 for each in seen.values())

    eventually(each_has_made_three)
    for cron in crons.values():
        edit(cluster, cron, schedule=LEAP_DAY)

    # From here on only a change to a Job's status starts a run.
    eventually(lambda: [len(times(cluster, name)) for name in crons] == [2, 1])
    for name, cron in crons.items():
        eventually(lambda cron=cron: cluster.get(cron)["status"]["active"] == [])
        assert times(cluster, name)[-1] == status_time(cluster, cron, "lastScheduleTime")


def stall(cluster, port, group, resource, condition):
    """Hold the operator in the middle of a run, by having the API server ask a port that never answers."""
    webhook = {
        "name": "stall.example.com",
        "clientConfig": {"url": f"https://127.0.0.1:{port}"},
        "rules": [
            {"apiGroups": [group], "apiVersions": ["v1"], "resources": [resource], "operations": ["*"]}
        ],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}},
        "matchConditions": [{"name": "now", "expression": condition}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    return cluster.create(head | {"metadata": {"name": cluster.namespace}, "webhooks": [webhook]})


@pytest.mark.parametrize(
    ("write", "jobs_at_the_kill"),
    [
        pytest.param(("batch", "jobs", "true"), 0, id="before the Job is made"),
        pytest.param(
            ("batch.example.com", "cronjobs/status", "has(object.status.lastScheduleTime)"),
            1,
            id="before the status says so",
        ),
    ],
)
def test_a_kill_in_mid_run_neither_repeats_a_job_nor_loses_one(
    running_operator, cluster, write, jobs_at_the_kill
):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        stalling = stall(cluster, server.getsockname()[1], *write)
        cron = cluster.create(cronjob())
        with server.accept()[0]:
            running_operator.kill()
            killed_at = int(time.time())
    cluster.delete(stalling)
    before = cluster.list("Job")
    assert len(before) == jobs_at_the_kill
    eventually(lambda: time.time() > killed_at + 2)  # Two more times pass while it is down.

    running_operator.start()

    eventually(lambda: status_time(cluster, cron, "lastScheduleTime") > killed_at)
    interrupted, following, *_ = times(cluster)
    assert interrupted <= killed_at
    assert following >= killed_at + 2, "of the times that it was down for, only the latest runs"
    assert all(cluster.get(job)["metadata"]["uid"] == job["metadata"]["uid"] for job in before)
