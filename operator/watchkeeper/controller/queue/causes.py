"""Why a run starts."""

from dataclasses import dataclass
from enum import StrEnum

from watchkeeper.kube.objects import Ref


class Reason(StrEnum):
    CREATED = "created"
    UPDATED = "updated"
    DELETED = "deleted"
    REQUESTED = "requested"  # By annotation.
    RELOADED = "reloaded"
    CHILD_CHANGED = "child-changed"
    CHILD_DELETED = "child-deleted"
    READ_CHANGED = "read-changed"
    TRIGGER = "trigger"
    REQUEUE = "requeue"
    RETRY = "retry"
    PERIOD = "period"
    STARTUP = "startup"


@dataclass(frozen=True, slots=True)
class Cause:
    reason: Reason
    source: Ref | None = None  # The object that changed,
    version: int = 0  # to which resourceVersion,
    fields: tuple[str, ...] = ()  # in which fields,
    manager: str = ""  # and the field manager that changed it.

    @property
    def is_recheck(self) -> bool:
        """Nothing is known to have changed, so other runs may go first."""
        return self.reason in (Reason.PERIOD, Reason.STARTUP)

    def __str__(self) -> str:
        details = (
            f": {self.source}" if self.source else "",
            f" ({', '.join(self.fields)})" if self.fields else "",
            f" by {self.manager}" if self.manager else "",
        )
        return self.reason + "".join(details)
