"""The two versions of CronJob, from which the CRD is generated."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from watchkeeper import Model, Resource

CronField = Annotated[str, Field(pattern=r"^\S+$")]


class Common(Model):
    job_template: dict[str, Any]
    """The `metadata` and `spec` of each Job."""
    starting_deadline_seconds: int | None = Field(default=None, ge=0)
    """How late a Job may start. With none, there is no limit."""
    concurrency_policy: Literal["Allow", "Forbid", "Replace"] = "Allow"
    """Whether a new Job runs beside an active one, waits for it, or deletes it."""
    suspend: bool = False
    successful_jobs_history_limit: int = Field(default=3, ge=0)
    failed_jobs_history_limit: int = Field(default=1, ge=0)


class Schedule(Model):
    second: CronField | None = None
    minute: CronField = "*"
    hour: CronField = "*"
    day_of_month: CronField = "*"
    month: CronField = "*"
    day_of_week: CronField = "*"


class Spec(Common):
    schedule: str


class SpecV2(Common):
    schedule: Schedule


class Status(Model):
    active: list[str] | None = None
    last_schedule_time: datetime | None = None
    due_time: datetime | None = None
    """The latest scheduled time, while its Job is held back."""


class CronJobV2(Resource[SpecV2, Status], api_version="batch.example.com/v2", kind="CronJob"):
    """Runs a Job at the times that its schedule's fields give."""


class CronJob(Resource[Spec, Status], other_versions=[CronJobV2]):
    """Runs a Job at the times that a cron line gives."""
