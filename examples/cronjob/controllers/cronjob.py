"""Makes a Job for each scheduled time. The key `schedule` in watches.yaml keeps the clock."""

from datetime import UTC, datetime
from typing import Any

from controllers.api import CronJob
from watchkeeper import Client, reconciler

LABEL = "batch.example.com/cronjob-uid"


@reconciler(manages=["Job"], child_status=["Job"])
def reconcile(cron: CronJob, client: Client) -> None:
    spec, status = cron.spec, cron.status
    jobs = {job["metadata"]["name"]: ending(job) for job in client.list("Job", labels={LABEL: cron.uid})}
    status.active = sorted(name for name in jobs if not jobs[name])
    if cron.run.scheduled_at not in (None, status.last_schedule_time):
        status.due_time = cron.run.scheduled_at

    if due := status.due_time:
        name, deadline = f"{cron.name}-{due.timestamp():.0f}", spec.starting_deadline_seconds
        if name in jobs:  # A run made it and was then killed.
            status.last_schedule_time, status.due_time = due, None
        elif deadline is not None and (datetime.now(UTC) - due).total_seconds() > deadline:
            cron.record_event("MissedSchedule", f"It is too late to start the Job of {due}", warning=True)
            status.due_time = None
        elif not spec.suspend and not (status.active and spec.concurrency_policy == "Forbid"):
            while status.active and spec.concurrency_policy == "Replace":
                client.delete("Job", status.active.pop())
            client.create(new_job(cron, name))
            status.active.append(name)
            status.last_schedule_time, status.due_time = due, None
        # The time is not offered again once this run is done, and its Job may be deleted below.
        client.save_status(cron)

    limits = {"Complete": spec.successful_jobs_history_limit, "Failed": spec.failed_jobs_history_limit}
    for end, limit in limits.items():
        newest_first = sorted((name for name in jobs if jobs[name] == end), reverse=True)
        for name in newest_first[limit:]:
            client.delete("Job", name)


def new_job(cron: CronJob, name: str) -> dict[str, Any]:
    given = cron.spec.job_template.get("metadata", {})
    metadata = given | {"name": name, "labels": given.get("labels", {}) | {LABEL: cron.uid}}
    return cron.spec.job_template | {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata}


def ending(job: dict[str, Any]) -> str | None:
    reached = {each["type"] for each in job["status"].get("conditions", []) if each["status"] == "True"}
    return next((end for end in ("Complete", "Failed") if end in reached), None)
