"""Looks after a resource for which no content runs: nothing has changed, or its turn has not come."""

import functools
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from watchkeeper.controller.annotations import period_of
from watchkeeper.controller.calling import BackendCaller
from watchkeeper.controller.decision import Result, decide
from watchkeeper.controller.executor import Executor
from watchkeeper.controller.queue.causes import Reason
from watchkeeper.controller.queue.screening import Generations
from watchkeeper.controller.queue.work_queue import Work
from watchkeeper.controller.record import restart
from watchkeeper.controller.rollout import condition
from watchkeeper.controller.rollout.turns import Turns
from watchkeeper.controller.state import ResourceState
from watchkeeper.controller.status import readiness
from watchkeeper.controller.status.conditions import Status
from watchkeeper.controller.status.events import EventRecorder
from watchkeeper.controller.status.narration import warn
from watchkeeper.controller.status.updater import StatusUpdater
from watchkeeper.controller.status.writer import ResourceWriter
from watchkeeper.kube.objects import Obj
from watchkeeper.project.watches.model import Watch

Edit = Callable[[Status], None]


@dataclass(eq=False, repr=False)
class Caretaker:
    _watch: Watch
    _executor: Executor
    _backend: BackendCaller
    _status: StatusUpdater
    _events: EventRecorder
    _turns: Turns | None

    def standing_marker(self, resource: Obj, state: ResourceState) -> Edit:
        return (
            self._turns.marker(resource, state)
            if self._turns
            else functools.partial(condition.mark, wanted=None)
        )

    async def show(self, writer: ResourceWriter, state: ResourceState, *edits: Edit) -> None:
        """Write these edits, with the conditions that need no run."""

        def mark(status: Status) -> None:
            for edit in (*edits, self.standing_marker(writer.resource, state)):
                edit(status)
            if state.dependents.knows_workloads:
                state.dependents.mark_health(status)

        await self._status.edit(writer, writer.resource, mark)

    async def report_health(self, writer: ResourceWriter, state: ResourceState) -> bool:
        """Show the workloads, and what follows from them for a rollout. Tell whether all of it is written."""
        last_run = state.dependents.started_at
        await self.show(writer, state)
        # A run that has begun meanwhile asks for another report when it ends.
        if self._turns and state.dependents.started_at == last_run:
            return await self._turns.review(writer, state)
        return True

    async def spare(self, writer: ResourceWriter, state: ResourceState, spared: Generations) -> bool:
        """Tell whether the generations need no run. Only a run that was done can stand for them."""
        handled = int(state.handled.generation) if state.handled.generation.isdigit() else 0
        if handled >= spared.last:
            return True
        has_status = self._watch.manage_status and not self._watch.gvk.is_built_in
        shown = Status(Status.of(writer.resource).fields, handled)
        is_done = not (state.progress.subject or state.errors or state.pending.result)
        if handled < spared.first or not is_done or (has_status and not readiness.shows_a_result(shown)):
            return False
        before = state.handled
        await self._status.edit(
            writer, writer.resource, lambda status: readiness.carry_forward(status, *spared)
        )
        if state.handled is before:
            state.handled = before._replace(generation=str(spared.last))
        return True

    def is_unchanged(self, work: Work, resource: Obj, state: ResourceState, revision: str) -> bool:
        """Tell whether `runOnStart` spares the resource this run."""
        # The record has nothing against which a predicate could judge what changed meanwhile.
        if not self._is_needless_start(work, state) or any(self._executor.predicates):
            return False
        status = Status.of(resource)
        if self._watch.manage_status and not readiness.shows_a_result(status):
            return False
        if readiness.shows_a_pause(status) or self._executor.shows_a_start(status):
            return False
        history = state.pending.record(resource).history
        return restart.is_as_recorded(self._watch, resource, history, revision, state.triggers)

    async def hold_back(
        self, work: Work, writer: ResourceWriter, state: ResourceState, period: float
    ) -> Result:
        """Do what can be done without the content, for a resource that has not had its turn."""
        await self.show(writer, state, readiness.mark_resumed)
        resource = writer.resource
        if not self._executor.can_repair(resource):
            return None
        with suppress(ValueError):
            period = period_of(resource, period)
        if self._is_needless_start(work, state):
            return restart.next_run(None, period, state.dependents.owner.uid, time.time())
        record = state.pending.record(resource)
        _, outcome = await self._backend.call(
            resource, work.causes, record, state, None, self._executor.repair
        )
        if outcome.failure is not None:
            warn(self._events, resource, "NotRepaired", outcome.failure)
        decision = decide(outcome, failures=state.failed_repairs, period=period)
        state.failed_repairs = decision.failures
        return decision

    def _is_needless_start(self, work: Work, state: ResourceState) -> bool:
        is_start = all(cause.reason is Reason.STARTUP for cause in work.causes)
        return (
            is_start and self._watch.run_on_start == "changed" and bool(state.recall and state.recall.is_sure)
        )
