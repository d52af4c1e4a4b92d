"""Reconciles one resource once: finalizers, the run, and then its record and status."""

import functools
import time
from collections.abc import Callable, Container
from datetime import UTC, datetime

import structlog

from watchkeeper.controller.annotations import PAUSED, SKIP_FINALIZER, is_set
from watchkeeper.controller.calling import BackendCaller
from watchkeeper.controller.caretaker import Caretaker
from watchkeeper.controller.children.owner_references import repair_recorded
from watchkeeper.controller.children.pruning import next_inventory
from watchkeeper.controller.clients import FencedClients
from watchkeeper.controller.decision import Decision, Ending, Result, decide
from watchkeeper.controller.execution import policy_for
from watchkeeper.controller.executor import Executor, Outcome
from watchkeeper.controller.finalizers import Claim, Finalizers, held_by
from watchkeeper.controller.metrics import ControllerMetrics
from watchkeeper.controller.queue.causes import Reason
from watchkeeper.controller.queue.predicates import is_superseded
from watchkeeper.controller.queue.screening import Generations
from watchkeeper.controller.queue.work_queue import Work
from watchkeeper.controller.record import previous_spec, progress, restart, run_once, schedule
from watchkeeper.controller.record.history import next_history
from watchkeeper.controller.record.model import Progress, RanOnce, Record, ScheduleState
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
from watchkeeper.controller.status.writer import Remember, ResourceGone, ResourceWriter
from watchkeeper.kube.errors import ApiError, KubeError
from watchkeeper.kube.objects import Obj, Ref, is_deleting, labels
from watchkeeper.project.watches.model import Watch
from watchkeeper.support import logs
from watchkeeper.support.cron import Cron
from watchkeeper.support.errors import UserError

log = structlog.get_logger("controller")

# After a deletion is seen, an operator with a better claim has this long to begin finalizing.
_PRECEDENCE_SECONDS = 10.0


class Reconciler:
    def __init__(
        self,
        watch: Watch,
        executor: Executor,
        runtime: Runtime,
        metrics: ControllerMetrics,
        remember: Remember,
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
        roster = Roster(watch.rollout, self._revision) if watch.rollout else None
        self.turns = Turns(roster, self._records, runtime.events) if roster else None
        self._caretaker = Caretaker(watch, executor, self._backend, self._status, runtime.events, self.turns)
        self._prunes = watch.prune and not executor.prunes_itself
        self.finalizers = Finalizers(
            watch.selector, executor.wanted_finalizers, executor.finalizers, prunes=self._prunes
        )

    async def reconcile(self, work: Work, resource: Obj, state: ResourceState) -> Result:
        """Raises KubeError and ResourceGone."""
        writer, state.schedule = self._clients.writer(resource), None
        # This comes before the finalizers, since a new one is part of the new revision.
        if not self._watch.finalizes(resource):
            state.finalized = False  # It may have been selected again.
            if self.turns and not await self.turns.admit(work, writer, state):
                return await self._caretaker.hold_back(work, writer, state, self._period)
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
        if self._watch.finalizes(writer.resource):
            return await self._finalize(work, writer, state)
        if writer.resource is not resource and not self._watch.selector.matches(labels(writer.resource)):
            return None  # It left the selector before it could be given its finalizers.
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
        return await self._caretaker.report_health(self._clients.writer(resource), state)

    async def spare(self, resource: Obj, state: ResourceState, spared: Generations) -> bool:
        return await self._caretaker.spare(self._clients.writer(resource), state, spared)

    def _read_revision(self) -> str:
        return revision_of(self._watch, self._executor.sources(), named=set(self._executor.variables()))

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
        await self._caretaker.show(writer, state)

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
        if is_deleting(writer.resource):
            state.deletion_seen_at = state.deletion_seen_at or time.monotonic()
            wait = state.deletion_seen_at + _PRECEDENCE_SECONDS - time.monotonic()
            if wait > 0 and Claim.SECOND in self.finalizers.claims(writer.resource).values():
                return decide(Outcome(requeue_after=wait))
            await writer.edit_metadata(self.finalizers.patch_to_begin)
        elif any(cause.reason is Reason.DESELECTED for cause in work.causes):
            state.progress = Progress()  # As with a deletion, no earlier failure or refusal counts.
        resource, decision = writer.resource, None
        if not (names := list(self.finalizers.claims(resource))):
            return None
        if is_set(resource, SKIP_FINALIZER):
            message = f"The finalizer did not run because of {SKIP_FINALIZER}; what it cleans up may be left"
            warn(self._runtime.events, resource, "FinalizerSkipped", message)
            if not is_deleting(resource):
                await self._status.edit(writer, resource, readiness.mark_deselected)
        elif not state.finalized:
            decision = await self._run(work, writer, state)
            if not (isinstance(decision, Decision) and decision.is_complete):
                return decision
        await writer.edit_metadata(functools.partial(self.finalizers.patch_to_end, names))
        return decision

    async def _run(self, work: Work, writer: ResourceWriter, state: ResourceState) -> Result:
        started_at, started, resource = datetime.now(UTC), time.monotonic(), writer.resource
        # With a rollout, a reload makes a new controller, since a roster is for one revision.
        is_reloaded = not self.turns and any(cause.reason is Reason.RELOADED for cause in work.causes)
        if self._revision and is_reloaded:
            self._revision = self._read_revision()
        state.progress = progress.current(state.progress, resource, self._revision)
        has_status = self._watch.manage_status and "status" in resource and not work.ref.gvk.is_built_in
        is_shown = not has_status or readiness.shows_a_refusal(Status.of(resource))
        if is_shown and progress.refusal_stands(state.progress, work.causes):
            await self._caretaker.show(writer, state, readiness.mark_resumed)
            return None

        state.pending.result, period, refusal = None, 0.0, None
        try:
            period, cron = checked_timing(self._watch, resource, self._period)
            state.schedule = await self._schedule(writer, state, cron, started_at)
        except Refused as error:
            refusal = Outcome(str(error), permanent=True)
        has_moved = self._watch.is_deselected(resource) != self._watch.is_deselected(writer.resource)
        if not is_superseded(resource, writer.resource) and not has_moved:
            resource = writer.resource  # The content may write back the version that it is given.
        work.causes = schedule.causes(work.causes, state.schedule)
        if not refusal and self._caretaker.is_unchanged(work, resource, state, self._revision):
            await self._caretaker.show(writer, state)
            timer = state.pending.record(resource).history.progress.timer
            return restart.next_run(timer, period, state.dependents.owner.uid, time.time())
        state.handled = restart.subject_of(resource)
        was_settled = readiness.is_settled(resource) if has_status else work.is_recheck
        if not refusal and not (work.is_recheck and was_settled):
            await self._status.started(writer)

        self._metrics.run_started(work)
        record, before = state.pending.record(writer.resource), state.progress
        if record.is_damaged and self._prunes:
            log.warning("The record's annotation is damaged, so what it listed is not pruned")
        run, outcome = await self._backend.call(resource, work.causes, record, state, refusal, period=period)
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
        outcome = finished.outcome
        state.finalized = decision.is_complete and finished.run.finalizing
        if decision.is_complete:
            dependents.drop_unused(ledger)
        if decision.ending is Ending.WAITING or (outcome.is_paced and outcome.waiting is not None):
            not_watched = functools.partial(warn, self._runtime.events, resource, "NotWatched")
            dependents.wait_for(ledger, outcome.requeue_after, not_watched)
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
        if was_called and not finished.run.finalizing:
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
        ledger, is_alive = finished.run.session.ledger, not finished.run.finalizing
        writer.resource, ran_once, remark = ledger.newest(writer.resource), None, ""
        if decision.is_complete and self._watch.run_once and is_alive:
            ran_once = pending.parts["ran_once"] = RanOnce.of(resource)
            pending.update(record, begun=None)
        if decision.is_done and is_alive:
            kept, remark = previous_spec.to_keep(self._watch, resource)
            pending.update(record, previous_spec=kept)
            if remark and not was_settled:
                warn(self._runtime.events, resource, "SpecNotKept", f"The run succeeded, but {remark}")
        if self._prunes and not (state.finalized and is_deleting(resource)):
            pending.parts["inventory"] = next_inventory(record.inventory, dependents.owner, ledger)
        try:
            if is_alive and finished.outcome.failure is None:
                await self._check_references(resource, record, state, seen=ledger.objects)
        except KubeError as error:  # The next run looks again.
            log.warning("Cannot look at the objects of earlier runs", error=str(error))
        history = next_history(
            record.history,
            finished,
            state.progress,
            self._watch,
            dependents,
            self._revision,
            self._runs_kept,
            state.triggers,
        )
        pending.update(record, history=history)
        if self._watch.manage_status:
            pending.result = self._status.finished(finished, dependents, ran_once, remark)
            if self.turns or condition.reason_shown(Status.of(resource)):
                pending.also(self._caretaker.standing_marker(writer.resource, state))
            pending.generation = resource["metadata"].get("generation")
        await self._write_pending(writer, state)
