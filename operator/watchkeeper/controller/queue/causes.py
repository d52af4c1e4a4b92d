"""Why a run starts."""

from dataclasses import dataclass
from enum import StrEnum

from watchkeeper.kube.objects import Ref


class Reason(StrEnum):
    CREATED = "created"
    UPDATED = "updated"
    DELETED = "deleted"
    DESELECTED = "deselected"
    REQUESTED = "requested"  # An annotation such as `reconcile-at` changed.
    RELOADED = "reloaded"
    ROLLOUT = "rollout"
    CHILD_CHANGED = "child-changed"
    CHILD_DELETED = "child-deleted"
    READ_CHANGED = "read-changed"
    TRIGGER = "trigger"
    REQUEUE = "requeue"
    RETRY = "retry"
    SCHEDULE = "schedule"
    PERIOD = "period"
    STARTUP = "startup"


OF_CHILDREN = frozenset({Reason.CHILD_CHANGED, Reason.CHILD_DELETED})


@dataclass(frozen=True, slots=True)
class Cause:
    reason: Reason
    source: Ref | None = None  # The object that changed.
    version: int = 0  # Its resourceVersion after the change.
    fields: tuple[str, ...] = ()  # The fields that changed.
    manager: str = ""  # The field manager that changed them.

    @property
    def is_recheck(self) -> bool:
        """Nothing is known to have changed, so other runs may go first."""
        return self.reason in (Reason.PERIOD, Reason.STARTUP)

    def __str__(self) -> str:
        source = f": {self.source}" if self.source else ""
        fields = f" ({', '.join(self.fields)})" if self.fields else ""
        return self.reason + source + fields + (f" by {self.manager}" if self.manager else "")
