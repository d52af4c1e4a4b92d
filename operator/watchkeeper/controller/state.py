"""What the process keeps between the runs of one resource. Losing it costs a run at most."""

import asyncio
from dataclasses import dataclass, field

from watchkeeper.controller.children.dependents import Dependents
from watchkeeper.controller.children.recall import Recall
from watchkeeper.controller.record.model import Progress, RanOnce, ScheduleState
from watchkeeper.controller.record.writer import Pending
from watchkeeper.kube.objects import Ref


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
    superseded: asyncio.Event | None = None  # The event of the run that is under way.
    health_is_due: bool = False  # It changed during the run, perhaps after the status was worked out.
    references_checked: bool = False
    deletion_seen_at: float | None = None
    orphaning: bool = False
    finalized: bool = False

    def cancel_alarm(self) -> None:
        if self.alarm:
            self.alarm.cancel()
        self.alarm = None

    def close(self) -> None:
        self.cancel_alarm()
        if self.recall:
            self.recall.cancel()
        self.dependents.close()
