"""Defaulting, validation and conversion."""

from datetime import UTC, datetime

from cronsim import CronSim, CronSimError

from controllers.api import CronJob, CronJobV2, Schedule, Spec, SpecV2
from watchkeeper import Admission, Conversion, Denied


def default(admission: Admission[CronJob]) -> None:
    pod = admission.object.spec.job_template.get("spec", {}).get("template", {}).get("spec", {})
    pod.setdefault("restartPolicy", "Never")  # A Job refuses a pod's own default.


def validate(admission: Admission[CronJob]) -> None:
    if len(admission.object.name) > 52:
        raise Denied("metadata.name may have 52 characters, since a Job's name adds 11; shorten it")
    try:
        CronSim(admission.object.spec.schedule, datetime.now(UTC))
    except CronSimError as error:
        raise Denied(f"spec.schedule: {error}; write a cron line such as `0 3 * * *`") from error


def convert(conversion: Conversion[CronJob | CronJobV2]) -> CronJob | CronJobV2:
    cron = conversion.object
    if isinstance(cron, CronJobV2):
        line = " ".join(filter(None, cron.spec.schedule.model_dump().values()))
        return CronJob(cron.raw, spec=Spec.model_validate(dict(cron.spec, schedule=line)))
    # The fields are paired from the end, because the one for seconds is optional.
    fields = dict(zip(reversed(Schedule.model_fields), reversed(cron.spec.schedule.split()), strict=False))
    return CronJobV2(cron.raw, spec=SpecV2.model_validate(dict(cron.spec, schedule=fields)))
