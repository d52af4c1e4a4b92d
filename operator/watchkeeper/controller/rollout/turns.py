"""Begins and ends the turns of the resources that this replica holds."""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

import structlog

from watchkeeper.controller.annotations import RESUME_ROLLOUT
from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.controller.queue.work_queue import Work
from watchkeeper.controller.record import restart
from watchkeeper.controller.record.model import Turn
from watchkeeper.controller.record.writer import RecordWriter
from watchkeeper.controller.rollout import condition
from watchkeeper.controller.rollout.roster import Roster
from watchkeeper.controller.rollout.standing import (
    Stage,
    Standing,
    is_resumed,
    new_turn,
    standing_of,
    turn_left,
)
from watchkeeper.controller.state import ResourceState
from watchkeeper.controller.status.conditions import Status
from watchkeeper.controller.status.events import EventRecorder
from watchkeeper.controller.status.writer import ResourceWriter
from watchkeeper.kube.objects import GVK, Obj

log = structlog.get_logger("rollout")

_HALTING = (condition.FAILED, condition.TIMED_OUT)


class Turns:
    def __init__(self, roster: Roster, records: RecordWriter, events: EventRecorder) -> None:
        self.roster = roster
        self._records = records
        self._events = events

    def standing(self, resource: Obj, state: ResourceState) -> Standing:
        history = state.pending.record(resource).history
        return standing_of(resource, history, self.roster.revision, self.roster.rollout.canary)

    async def admit(self, work: Work, writer: ResourceWriter, state: ResourceState) -> bool:
        """Tell whether the content may run. A turn is stored first, so that it counts even after a crash."""
        resource, roster = writer.resource, self.roster
        if (standing := self.standing(resource, state)).stage is not Stage.PENDING:
            return True
        is_asked = not state.handled.covers(restart.subject_of(resource))
        if not is_asked:
            if work.ref not in roster.wave.turns or not state.dependents.knows_workloads:
                return False
            # Its workloads may have gone down while no operator watched, which is not the revision's fault.
            await writer.edit_status(state.dependents.mark_health, None)
            resource = writer.resource
            if not roster.admits(work.ref, standing := self.standing(resource, state)):
                return False
        history, now = state.pending.record(resource).history, datetime.now(UTC)
        turn = new_turn(resource, history, roster.revision, standing.rank, now, roster.rollout.seconds)
        is_stored = await self._store(writer, state, turn)
        if not is_asked and not (is_stored and await roster.confirms(work.ref)):
            await self._store(writer, state, history.turn)
            return False
        others = (
            cause for cause in work.causes if not cause.is_recheck and cause.reason is not Reason.ROLLOUT
        )
        work.causes = [*others, Cause(Reason.ROLLOUT)]
        ahead = ", ahead of others since it has a new spec or was asked to run" if is_asked else ""
        self._events.record(
            resource, "Normal", "TurnBegan", f"Its turn for revision {turn.revision} began{ahead}"
        )
        return True

    async def review(self, writer: ResourceWriter, state: ResourceState) -> bool:
        """End the turn if it has passed, and tell whether that is stored. The status must be current."""
        resource, revision = writer.resource, self.roster.revision
        history = state.pending.record(resource).history
        # The status must be that of the last run, and of workloads that have been looked at.
        is_shown = state.dependents.knows_workloads and not state.pending.result and not state.superseded
        if history.turn and history.turn.revision == revision and is_shown:
            left = turn_left(resource, history)
            if left != history.turn and not await self._store(writer, state, left):
                return False
            history = replace(history, turn=left)
        if is_resumed(resource, revision) and not (history.turn and history.turn.may_halt):
            await writer.annotate(
                lambda each: {RESUME_ROLLOUT: None} if self.standing(each, state).stage is Stage.DONE else {}
            )
        return True

    def marker(self, resource: Obj, state: ResourceState) -> Callable[[Status], None]:
        """Return the edit that sets UpToDate."""
        roster, standing = self.roster, self.standing(resource, state)
        is_halted, gvk = bool(roster.wave.halting), GVK.of(resource)
        wanted = condition.condition_for(standing, time.time(), roster.revision, gvk, is_halted=is_halted)
        return lambda status: condition.mark(status, wanted)

    def narrate(self, old: Obj, new: Obj) -> None:
        """Record an Event if the resource has begun to halt the rollout, or has stopped doing so."""
        before, after = (condition.reason_shown(Status.of(each)) for each in (old, new))
        if after in _HALTING and before not in _HALTING:
            how = "failed" if after == condition.FAILED else "passed the timeout"
            self._events.record(
                new, "Warning", "RolloutHalted", f"Its turn for revision {self.roster.revision} {how}"
            )
        elif before in _HALTING and after == condition.CURRENT:
            message = f"It no longer halts the rollout of revision {self.roster.revision}"
            self._events.record(new, "Normal", "RolloutResumed", message)

    async def _store(self, writer: ResourceWriter, state: ResourceState, turn: Turn | None) -> bool:
        pending = state.pending
        pending.parts["history"] = replace(pending.record(writer.resource).history, turn=turn)
        pending.also(self.marker(writer.resource, state))
        return await self._records.write(writer, pending)
