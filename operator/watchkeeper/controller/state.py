"""What the process keeps between the runs of one resource. Losing it costs a run at most."""

import asyncio
from dataclasses import dataclass, field

from watchkeeper.controller.children.dependents import Dependents
from watchkeeper.controller.children.recall import Recall
from watchkeeper.controller.queue.causes import Cause
from watchkeeper.controller.queue.screening import Generations
from watchkeeper.controller.record.model import Progress, RanOnce, ScheduleState
from watchkeeper.controller.record.writer import Pending
from watchkeeper.kube.objects import Obj, Ref, version_of


@dataclass(slots=True)
class ResourceState:
    dependents: Dependents
    progress: Progress
    handled: RanOnce  # The spec and the request that its last run was for.
    triggers: str = ""  # Their stamp, as of the start of the present work.
    recall: Recall | None = None
    pending: Pending = field(default_factory=Pending)
    errors: int = 0  # The controller's own, in a row. They don't count towards `retries`.
    failed_repairs: int = 0  # In a row, while it waits for its turn in a rollout.
    schedule: ScheduleState | None = None  # It is None while the resource is paused or refused.
    alarm: asyncio.TimerHandle | None = None  # For the next time of the schedule.
    own_writes: frozenset[tuple[Ref, int]] = frozenset()
    # The resource as a run has left it, until the watch shows that. The next run must see a saved status.
    as_written: Obj | None = None
    written_versions: tuple[int, ...] = ()  # The controller's last few, if the content has predicates.
    # A predicate has waived their runs, and the status doesn't show it yet.
    spared: Generations | None = None
    superseded: asyncio.Event | None = None  # The event of the run that is under way.
    health_is_due: bool = False  # It changed during the run, perhaps after the status was worked out.
    references_checked: bool = False
    deletion_seen_at: float | None = None
    orphaning: bool = False
    finalized: bool = False

    def wrote(self, cause: Cause) -> bool:
        """Tell whether the change was made by the resource's last run, or by the controller for it."""
        if cause.source == self.dependents.owner.ref and cause.version in self.written_versions:
            return True
        return (cause.source, cause.version) in self.own_writes

    def notice(self, cached: Obj) -> None:
        if self.as_written and version_of(self.as_written) <= version_of(cached):
            self.as_written = None

    def cancel_alarm(self) -> None:
        if self.alarm:
            self.alarm.cancel()
        self.alarm = None

    def close(self) -> None:
        self.cancel_alarm()
        if self.recall:
            self.recall.cancel()
        self.dependents.close()
