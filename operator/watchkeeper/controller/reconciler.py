"""Reconciles one resource once: finalizers, the run, and then its record and status."""

import functools
import time
from collections.abc import Callable, Container
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

import structlog

from watchkeeper.controller.annotations import PAUSED, SKIP_FINALIZER, is_set, period_of
from watchkeeper.controller.calling import BackendCaller
from watchkeeper.controller.children.owner_references import repair_recorded
from watchkeeper.controller.children.pruning import next_inventory
from watchkeeper.controller.clients import FencedClients
from watchkeeper.controller.decision import Decision, Ending, NextRun, decide
from watchkeeper.controller.execution import policy_for
from watchkeeper.controller.executor import Executor, Outcome
from watchkeeper.controller.finalizers import Claim, Finalizers, held_by, patch_to_release
from watchkeeper.controller.metrics import ControllerMetrics
from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.controller.queue.predicates import is_superseded
from watchkeeper.controller.queue.work_queue import Work
from watchkeeper.controller.record import previous_spec, progress, restart, run_once, schedule
from watchkeeper.controller.record.history import next_history
from watchkeeper.controller.record.model import RanOnce, Record, ScheduleState
from watchkeeper.controller.record.revision import revision_of
from watchkeeper.controller.record.run_once import Standing
from watchkeeper.controller.record.writer import RecordWriter
from watchkeeper.controller.refusals import Refused, checked_timing
from watchkeeper.controller.rollout import condition
from watchkeeper.controller.rollout.roster import Roster
from watchkeeper.controller.rollout.turns import Turns
from watchkeeper.controller.runtime import FinishedRun, Runtime
from watchkeeper.controller.state import ResourceState
from watchkeeper.controller.status import readiness
from watchkeeper.controller.status.conditions import Status
from watchkeeper.controller.status.narration import narrate, warn
from watchkeeper.controller.status.updater import StatusUpdater, mark_unsure
from watchkeeper.controller.status.writer import ResourceGone, ResourceWriter
from watchkeeper.kube.errors import ApiError, KubeError
from watchkeeper.kube.objects import Obj, Ref, is_deleting
from watchkeeper.project.watches.model import Watch
from watchkeeper.support import logs
from watchkeeper.support.cron import Cron
from watchkeeper.support.errors import UserError

log = structlog.get_logger("controller")

# After a deletion is seen, an operator with a better claim has this long to begin finalizing.
_PRECEDENCE_SECONDS = 10.0

Result = Decision | NextRun | None  # There is no Decision if no run was due.


class Reconciler:
    def __init__(
        self,
        watch: Watch,
        executor: Executor,
        runtime: Runtime,
        metrics: ControllerMetrics,
        remember: Callable[[Obj], None],
        catch_up_later: Callable[[Ref], None],
        period: float,
    ) -> None:
        self._watch = watch
        self._executor = executor
        self._runtime = runtime
        self._metrics = metrics
        self._period = period
        self._clients = FencedClients(runtime, remember)
        self._status = StatusUpdater(watch, executor)
        self._backend = BackendCaller(watch, executor, runtime, metrics, self._clients, self._status)
        self._records = RecordWriter(runtime.events, manage_status=watch.manage_status)
        self._catch_up_later = catch_up_later
        self._runs_kept = 0 if watch.gvk.is_built_in else runtime.runs_kept  # Such objects are not ours.
        self._revision = self._read_revision() if self._runs_kept else ""
        if watch.rollout and not self._runs_kept:
            raise UserError(
                f"{watch.location}: rollout needs the history that --run-history=0 turns off; remove one"
            )
        self.turns = watch.rollout and Turns(
            Roster(watch.rollout, self._revision), self._records, runtime.events
        )
        self._prunes = watch.prune and not executor.prunes_itself
        self.finalizers = Finalizers(
            watch.selector, executor.wanted_finalizers, executor.finalizers, prunes=self._prunes
        )

    async def reconcile(self, work: Work, resource: Obj, state: ResourceState) -> Result:
        """Raises KubeError and ResourceGone."""
        writer, state.schedule = self._clients.writer(resource), None
        # This comes before the finalizers, since a new one is part of the new revision.
        if self.turns and not await self.turns.admit(work, writer, state):
            return await self._hold_back(work, writer, state)
        if not is_deleting(resource):
            is_paused = is_set(resource, PAUSED)
            once = state.pending.record(resource) if self._watch.run_once else None
            standing = run_once.standing(resource, once) if once else Standing.DUE
            has_run = readiness.generation_last_tried(resource) is not None
            # The finalizers come first, so that a crash in mid-run still leads to a clean-up.
            if has_run if is_paused else standing is not Standing.UNSURE:
                await self._hold_finalizers(writer)
            if is_paused or standing is not Standing.DUE:
                await self._skip_run(writer, resource, state, standing)
                return None
            if once:  # This too comes first, since a backup may be taken in mid-run.
                state.pending.update(once, begun=RanOnce.of(resource))
                await self._write_pending(writer, state)
        if is_deleting(writer.resource):
            return await self._finalize(work, writer, state)
        return await self._run(work, writer, state)

    async def catch_up(self, resource: Obj, state: ResourceState) -> bool:
        """Write, with no run, what the resource has lost or never got. Tell whether all of it is written."""
        writer = self._clients.writer(resource)
        try:
            await self._hold_finalizers(writer)
        finally:
            is_written = await self._records.write(writer, state.pending)
        return is_written

    async def report_health(self, resource: Obj, state: ResourceState) -> bool:
        """Show the workloads, and what follows from them for a rollout. Tell whether all of it is written."""
        writer, last_run = self._clients.writer(resource), state.dependents.started_at
        await self._show_outlook(writer, state)
        # A run that has begun meanwhile asks for another report when it ends.
        if self.turns and state.dependents.started_at == last_run:
            return await self.turns.review(writer, state)
        return True

    def _read_revision(self) -> str:
        return revision_of(self._watch, self._executor.sources(), named=set(self._executor.variables()))

    def _standing_marker(self, resource: Obj, state: ResourceState) -> Callable[[Status], None]:
        return (
            self.turns.marker(resource, state)
            if self.turns
            else functools.partial(condition.mark, wanted=None)
        )

    async def _show_outlook(
        self, writer: ResourceWriter, state: ResourceState, *edits: Callable[[Status], None]
    ) -> None:
        """Write these edits with the conditions that need no run."""

        def mark(status: Status) -> None:
            for edit in (*edits, self._standing_marker(writer.resource, state)):
                edit(status)
            if state.dependents.knows_workloads:
                state.dependents.mark_health(status)

        await self._status.edit(writer, writer.resource, mark)

    async def _hold_back(self, work: Work, writer: ResourceWriter, state: ResourceState) -> Result:
        """Look after a resource that has not had its turn, with none of the new content."""
        await self._show_outlook(writer, state, readiness.mark_resumed)
        resource, record = writer.resource, state.pending.record(writer.resource)
        if not self._executor.can_repair(resource):
            return None
        period = self._period
        with suppress(ValueError):
            period = period_of(resource, period)
        if self._may_rest(work, state):
            return restart.next_run(None, period, state.dependents.owner.uid, time.time())
        _, outcome = await self._backend.call(
            resource, work.causes, record, state, None, self._executor.repair
        )
        if outcome.failure is not None:
            warn(self._runtime.events, resource, "NotRepaired", outcome.failure)
        decision = decide(outcome, failures=state.failed_repairs, period=period)
        state.failed_repairs = decision.failures
        return decision

    def _may_rest(self, work: Work, state: ResourceState) -> bool:
        """Tell whether this is a start-up run that the entry doesn't want, since no object has changed."""
        # What a trigger's objects did while nobody watched is not in the record.
        is_sure = bool(state.recall and state.recall.is_sure) and not self._backend.mapped_kinds
        return self._watch.run_on_start == "changed" and work.causes == [Cause(Reason.STARTUP)] and is_sure

    def _rest(
        self, work: Work, resource: Obj, state: ResourceState, period: float
    ) -> NextRun | Literal[False] | None:
        """Return the timer that goes on in place of a start-up run, or False if that run is due."""
        if not self._may_rest(work, state):
            return False
        history, status = state.pending.record(resource).history, Status.of(resource)
        is_in_turn = bool(history.turn and history.last and history.last.turn != history.turn.since)
        if is_in_turn or readiness.shows_a_pause(status) or self._executor.shows_a_start(status):
            return False
        if not restart.is_as_recorded(self._watch, resource, history, self._revision):
            return False
        return restart.next_run(history.progress.timer, period, state.dependents.owner.uid, time.time())

    async def _write_pending(self, writer: ResourceWriter, state: ResourceState) -> None:
        if not await self._records.write(writer, state.pending):
            self._catch_up_later(Ref.of(writer.resource))

    async def _hold_finalizers(self, writer: ResourceWriter) -> None:
        try:
            await writer.edit_metadata(self.finalizers.patch_to_hold, self.finalizers.manager)
        except ApiError as error:
            if not set(self.finalizers.wanted) <= set(held_by(writer.resource)):
                raise
            log.warning("Cannot record that the finalizers are this operator's", error=str(error))

    async def _skip_run(
        self, writer: ResourceWriter, resource: Obj, state: ResourceState, standing: Standing
    ) -> None:
        """Keep the record and the status current for a resource that is paused or has had its one run."""
        record, is_paused = state.pending.record(resource), is_set(resource, PAUSED)
        done = RanOnce.of(resource)
        if record.ran_once and standing is Standing.DONE:  # The request may have been removed since.
            done = done._replace(request=record.ran_once.request)
        if standing is Standing.DONE or (standing is Standing.RESTORED and not is_paused):
            state.pending.parts["ran_once"] = done
            await self._write_pending(writer, state)
        mark: Callable[[Status], None]
        if is_paused:
            mark = readiness.mark_paused
        elif standing is Standing.UNSURE:
            mark = mark_unsure
        else:
            await self._check_references(resource, record, state, seen=())
            mark = functools.partial(self._status.mark_spent, ran_once=done)
        if not is_paused and standing is not Standing.DONE:
            message = f"Not run, since it had or began its one run under another UID; {run_once.HOW_TO_ASK}"
            log.info(message)
            self._runtime.events.record(resource, "Normal", "RunSkipped", message)
        await self._status.edit(writer, resource, mark)
        await self._show_outlook(writer, state)

    async def _check_references(
        self, resource: Obj, record: Record, state: ResourceState, seen: Container[Ref]
    ) -> None:
        """Repair the recorded children once. A restore or a new API version starts with a new state."""
        if state.references_checked:
            return
        recorded = {*record.history.owns, *record.inventory.values()}
        if unseen := sorted(ref for ref in recorded if ref not in seen):
            policy = policy_for(self._watch, self._executor, resource, inject=self._runtime.inject_owner)
            if policy.inject:
                await repair_recorded(
                    self._clients.client(Ref.of(resource)), state.dependents.owner, policy, unseen
                )
        state.references_checked = True

    async def _finalize(self, work: Work, writer: ResourceWriter, state: ResourceState) -> Result:
        state.deletion_seen_at = state.deletion_seen_at or time.monotonic()
        wait = state.deletion_seen_at + _PRECEDENCE_SECONDS - time.monotonic()
        if wait > 0 and Claim.SECOND in self.finalizers.claims(writer.resource).values():
            return decide(Outcome(requeue_after=wait))
        await writer.edit_metadata(self.finalizers.patch_to_begin)
        resource, decision = writer.resource, None
        if not (names := list(self.finalizers.claims(resource))):
            return None
        if is_set(resource, SKIP_FINALIZER):
            message = f"The finalizer did not run because of {SKIP_FINALIZER}; what it cleans up may be left"
            warn(self._runtime.events, resource, "FinalizerSkipped", message)
        elif not state.finalized:
            decision = await self._run(work, writer, state)
            if not (isinstance(decision, Decision) and decision.is_complete):
                return decision
        await writer.edit_metadata(functools.partial(patch_to_release, names))
        return decision

    async def _run(self, work: Work, writer: ResourceWriter, state: ResourceState) -> Result:
        started_at, started, resource = datetime.now(UTC), time.monotonic(), writer.resource
        if (
            self._revision
            and not self.turns
            and any(cause.reason is Reason.RELOADED for cause in work.causes)
        ):
            self._revision = self._read_revision()
        state.progress = progress.current(state.progress, resource, self._revision)
        has_status = self._watch.manage_status and "status" in resource and not work.ref.gvk.is_built_in
        is_shown = not has_status or readiness.shows_a_refusal(Status.of(resource))
        if is_shown and progress.refusal_stands(state.progress, work.causes):
            await self._show_outlook(writer, state, readiness.mark_resumed)
            return None

        state.pending.result, period, refusal = None, 0.0, None
        try:
            period, cron = checked_timing(self._watch, resource, self._period)
            state.schedule = await self._schedule(writer, state, cron, started_at)
        except Refused as error:
            refusal = Outcome(str(error), permanent=True)
        if not is_superseded(resource, writer.resource):
            resource = writer.resource  # The content may write back the version that it is given.
        work.causes = schedule.causes(work.causes, state.schedule)
        if not refusal and (timer := self._rest(work, resource, state, period)) is not False:
            await self._show_outlook(writer, state)
            return timer
        state.handled = restart.subject_of(resource)
        was_settled = readiness.is_settled(resource) if has_status else work.is_recheck
        if not refusal and not (work.is_recheck and was_settled):
            await self._status.started(writer)

        self._metrics.run_started(work)
        record, before = state.pending.record(writer.resource), state.progress
        if record.is_damaged and self._prunes:
            log.warning("The record's annotation is damaged, so what it listed is not pruned")
        run, outcome = await self._backend.call(resource, work.causes, record, state, refusal)
        decision = decide(outcome, failures=before.failures, retries=self._watch.retries, period=period)
        finished = FinishedRun(run, outcome, decision, started_at, time.monotonic() - started)
        self._metrics.run_ended(finished.seconds, run.steps)
        with logs.masked_by(run.session.ledger.mask):
            self._advance(finished, resource, record, state, was_called=refusal is None)
            narrate(finished, before, state.progress, schedule.next_time(state.schedule), was_settled)
            await self._record(finished, writer, resource, record, state, was_settled)
            for listener in self._runtime.run_listeners:
                listener(finished)
        return decision

    async def _schedule(
        self, writer: ResourceWriter, state: ResourceState, cron: Cron | None, now: datetime
    ) -> ScheduleState | None:
        """A time that is due is recorded before its run, so that a run after a crash is for the same one."""
        resource = writer.resource
        found = cron and schedule.before_run(state.pending.record(resource).schedule, cron, now)
        if not (found and found.due):
            return found
        # Our copy may be from before another replica's run of this time.
        live = await self._runtime.client.find(Ref.of(resource))
        if live is None or live["metadata"]["uid"] != resource["metadata"]["uid"]:
            raise ResourceGone
        record = state.pending.record(live)
        state.pending.update(record, schedule=(found := schedule.before_run(record.schedule, cron, now)))
        await self._write_pending(writer, state)
        return found

    def _advance(
        self, finished: FinishedRun, resource: Obj, record: Record, state: ResourceState, *, was_called: bool
    ) -> None:
        """Bring what the process keeps of the resource up to the end of the run."""
        decision, dependents, ledger = finished.decision, state.dependents, finished.run.session.ledger
        state.finalized = decision.is_complete and is_deleting(resource)
        if decision.is_complete:
            dependents.drop_unused(ledger)
        if decision.ending is Ending.WAITING:
            not_watched = functools.partial(warn, self._runtime.events, resource, "NotWatched")
            dependents.wait_for(ledger, finished.outcome.requeue_after, not_watched)
        else:
            dependents.wait = None
        state.progress = progress.after_run(
            state.progress,
            decision,
            resource,
            self._revision,
            datetime.now(UTC),
            watched=dependents.wait.queries if dependents.wait else (),
            has_inputs=not was_called or dependents.reads_any or bool(self._backend.mapped_kinds),
        )
        if was_called and not is_deleting(resource):
            state.pending.update(record, schedule=(after := schedule.after_run(state.schedule, decision)))
            state.schedule = None if decision.ending is Ending.REFUSED else after

    async def _record(
        self,
        finished: FinishedRun,
        writer: ResourceWriter,
        resource: Obj,
        record: Record,
        state: ResourceState,
        was_settled: bool,
    ) -> None:
        """Write the record and the status."""
        pending, dependents, decision = state.pending, state.dependents, finished.decision
        ledger, is_alive = finished.run.session.ledger, not is_deleting(resource)
        writer.resource, ran_once, remark = ledger.newest(writer.resource), None, ""
        if decision.is_complete and self._watch.run_once and is_alive:
            ran_once = pending.parts["ran_once"] = RanOnce.of(resource)
            pending.update(record, begun=None)
        if decision.is_done and is_alive:
            kept, remark = previous_spec.to_keep(self._watch, resource)
            pending.update(record, previous_spec=kept)
            if remark and not was_settled:
                warn(self._runtime.events, resource, "SpecNotKept", f"The run succeeded, but {remark}")
        if self._prunes and not state.finalized:
            pending.parts["inventory"] = next_inventory(record.inventory, dependents.owner, ledger)
        try:
            if is_alive and finished.outcome.failure is None:
                await self._check_references(resource, record, state, seen=ledger.objects)
        except KubeError as error:  # The next run looks again.
            log.warning("Cannot look at the objects of earlier runs", error=str(error))
        history = next_history(
            record.history, finished, state.progress, self._watch, dependents, self._revision, self._runs_kept
        )
        pending.update(record, history=history)
        if self._watch.manage_status:
            pending.result = self._status.finished(finished, dependents, ran_once, remark)
            if self.turns or condition.reason_shown(Status.of(resource)):
                pending.also(self._standing_marker(writer.resource, state))
            pending.generation = resource["metadata"].get("generation")
        await self._write_pending(writer, state)
