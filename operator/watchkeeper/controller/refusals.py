"""What the controller itself finds wrong with a resource, before its content runs. No I/O."""

from watchkeeper.controller.annotations import period_of
from watchkeeper.kube import codec
from watchkeeper.kube.objects import Obj
from watchkeeper.project.expressions import ExpressionError
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.cron import Cron

MAX_RESOURCE_NESTING = 100


class Refused(Exception):
    pass


def checked_timing(watch: Watch, resource: Obj, default_period: float) -> tuple[float, Cron | None]:
    """Return the resource's period and schedule, or raise Refused. Neither can hold up a deletion."""
    if codec.nests_deeper_than(resource, MAX_RESOURCE_NESTING):
        raise Refused(f"The resource nests more than {MAX_RESOURCE_NESTING} levels; flatten it")
    if watch.finalizes(resource):
        return 0.0, None
    try:
        period = period_of(resource, default_period)
    except ValueError as error:
        raise Refused(f"Unable to parse reconcile period annotation: {error}") from error
    try:
        return period, watch.schedule.cron_for(resource)
    except (ValueError, ExpressionError) as error:
        raise Refused(f"Cannot use the schedule: {error}") from error
