"""The keys `schedule` and `timeZone`."""

from dataclasses import dataclass
from typing import Any, Self

from watchkeeper.kube.objects import Obj
from watchkeeper.project.expressions import Expression, UndefinedValue
from watchkeeper.project.watches.expressions import ResourceExpression
from watchkeeper.project.watches.keys import Keys
from watchkeeper.project.watches.section import Section
from watchkeeper.support.cron import Cron, checked_zone


@dataclass(frozen=True)
class Schedule(Keys):
    schedule: ResourceExpression = None
    """Also run at these times: a cron line, or an expression that gives one or nothing."""
    time_zone: ResourceExpression = None
    """The time zone of `schedule`, such as Europe/Berlin, or an expression. The default is UTC."""

    def checked(self, section: Section) -> Self:
        zone, line = "UTC", self.schedule
        try:
            if self.time_zone and self.time_zone.is_constant:
                zone = checked_zone(self.time_zone.source)
        except ValueError as error:
            section.error("timeZone", str(error))
        try:
            if line and line.is_constant:
                Cron.parse(line.source, zone)
        except ValueError as error:
            section.error("schedule", str(error))
        if "schedule" not in section:
            section.ignore(["timeZone"], "the entry has no `schedule`")
        return self

    def cron_for(self, resource: Obj) -> Cron | None:
        """Return None if the resource has no schedule. Raises ValueError and ExpressionError."""
        line = _value(self.schedule, resource)
        return None if line is None else Cron.parse(line, _value(self.time_zone, resource) or "UTC")


def _value(expression: Expression | None, resource: Obj) -> Any:
    try:
        value = expression.evaluate(resource) if expression else None
    except UndefinedValue:
        return None
    return (value.strip() or None) if isinstance(value, str) else value
