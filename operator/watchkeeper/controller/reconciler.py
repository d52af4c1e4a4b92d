"""Reconciles one resource once: finalizers, the run, and then its record and status."""

import asyncio
import functools
import time
from collections.abc import Callable, Container
from datetime import UTC, datetime

import structlog

from watchkeeper.controller.annotations import PAUSED, SKIP_FINALIZER, is_set, period_of
from watchkeeper.controller.children.owner_references import repair_recorded
from watchkeeper.controller.children.pruning import next_inventory
from watchkeeper.controller.execution import carry_out, execute, policy_for
from watchkeeper.controller.executor import EventType, Executor, Outcome, Run
from watchkeeper.controller.finalizers import Claim, Finalizers, held_by, is_being_orphaned, patch_to_release
from watchkeeper.controller.metrics import ControllerMetrics
from watchkeeper.controller.queue.causes import Reason
from watchkeeper.controller.queue.work_queue import Work
from watchkeeper.controller.record import run_once
from watchkeeper.controller.record.history import next_history
from watchkeeper.controller.record.model import RanOnce, Record
from watchkeeper.controller.record.revision import revision_of
from watchkeeper.controller.record.run_once import Standing
from watchkeeper.controller.record.writer import RecordWriter
from watchkeeper.controller.runtime import FinishedRun, Runtime
from watchkeeper.controller.state import ResourceState
from watchkeeper.controller.status import readiness
from watchkeeper.controller.status.conditions import Status
from watchkeeper.controller.status.updater import StatusUpdater, mark_unsure
from watchkeeper.controller.status.writer import FIELD_MANAGER, ResourceWriter
from watchkeeper.kube import codec
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import ApiError, KubeError
from watchkeeper.kube.objects import Obj, Ref, is_deleting
from watchkeeper.kube.transport import Request, Response
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.ledger import Ledger
from watchkeeper.proxy.session import Gated
from watchkeeper.proxy.target import may_change_state
from watchkeeper.support import logs

log = structlog.get_logger("controller")

MAX_RESOURCE_NESTING = 100
# After a deletion is seen, an operator with a better claim has this long to begin finalizing.
_PRECEDENCE_SECONDS = 10.0


class Reconciler:
    def __init__(
        self,
        watch: Watch,
        executor: Executor,
        runtime: Runtime,
        metrics: ControllerMetrics,
        remember: Callable[[Obj], None],
        catch_up_later: Callable[[Ref], None],
    ) -> None:
        self._watch = watch
        self._executor = executor
        self._runtime = runtime
        self._metrics = metrics
        self._remember = remember
        self._warned: set[str] = set()
        self._status = StatusUpdater(watch, executor)
        self._records = RecordWriter(runtime.events, manage_status=watch.manage_status)
        self._catch_up_later = catch_up_later
        self._runs_kept = 0 if watch.gvk.is_built_in else runtime.runs_kept  # Such objects are not ours.
        self._revision = revision_of(watch, executor.sources()) if self._runs_kept else ""
        self._prunes = watch.prune and not executor.prunes_itself
        self._mapped_kinds = {kind.gvk for kind in executor.mapped_kinds} | {t.gvk for t in watch.triggers}
        self.finalizers = Finalizers(watch.selector, executor.finalizers, prunes=self._prunes)

    async def reconcile(self, work: Work, resource: Obj, state: ResourceState) -> Outcome | None:
        """Return None if no run was due. Raises KubeError and ResourceGone."""
        writer = self._writer(resource)
        if not is_deleting(resource):
            is_paused, standing = is_set(resource, PAUSED), Standing.DUE
            if self._watch.run_once:
                standing = run_once.standing(resource, state.pending.record(resource))
            has_run = readiness.generation_last_tried(resource) is not None
            # The finalizers come first, so that a crash in mid-run still leads to a clean-up.
            if has_run if is_paused else standing is not Standing.UNSURE:
                await self._hold_finalizers(writer)
            if is_paused or standing is not Standing.DUE:
                await self._skip_run(writer, resource, state, standing)
                return None
        if is_deleting(writer.resource):
            return await self._finalize(work, writer, state)
        return await self._run(work, writer, state)

    async def catch_up(self, resource: Obj, state: ResourceState) -> bool:
        """Write, with no run, what the resource has lost or never got. Tell whether all of it is written."""
        writer = self._writer(resource)
        try:
            await self._hold_finalizers(writer)
        finally:
            is_written = await self._records.write(writer, state.pending)
        return is_written

    async def report_health(self, resource: Obj, state: ResourceState) -> None:
        await self._status.edit(self._writer(resource), resource, state.dependents.mark_health)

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
            message = f"Not run, since it had its one run under another UID; {run_once.HOW_TO_ASK}"
            log.info(message)
            self._runtime.events.record(resource, "Normal", "RunSkipped", message)
        await self._status.edit(writer, resource, mark)
        await state.dependents.recall(record.history.owns, self._runtime.client)
        await self.report_health(writer.resource, state)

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
                await repair_recorded(self._client(Ref.of(resource)), state.dependents.owner, policy, unseen)
        state.references_checked = True

    def _client(self, ref: Ref) -> Client:
        fenced = Gated(self._runtime.client.transport, functools.partial(self._fence, ref))
        return Client(fenced, self._runtime.client.discovery, FIELD_MANAGER)

    def _writer(self, resource: Obj) -> ResourceWriter:
        return ResourceWriter(self._client(Ref.of(resource)), resource, self._remember, self._warned)

    async def _finalize(self, work: Work, writer: ResourceWriter, state: ResourceState) -> Outcome | None:
        state.deletion_seen_at = state.deletion_seen_at or time.monotonic()
        wait = state.deletion_seen_at + _PRECEDENCE_SECONDS - time.monotonic()
        if wait > 0 and Claim.SECOND in self.finalizers.claims(writer.resource).values():
            return Outcome(requeue_after=wait)
        await writer.edit_metadata(self.finalizers.patch_to_begin)
        resource, outcome = writer.resource, None
        if not (names := list(self.finalizers.claims(resource))):
            return None
        if is_set(resource, SKIP_FINALIZER):
            message = f"The finalizer did not run because of {SKIP_FINALIZER}; what it cleans up may be left"
            log.warning(message)
            self._runtime.events.record(resource, "Warning", "FinalizerSkipped", message)
        elif not state.finalized:
            outcome = await self._run(work, writer, state)
            if not outcome.is_complete:
                return outcome
        await writer.edit_metadata(functools.partial(patch_to_release, names))
        return outcome

    async def _run(self, work: Work, writer: ResourceWriter, state: ResourceState) -> Outcome:
        started_at, started, resource = datetime.now(UTC), time.monotonic(), writer.resource
        pending, dependents = state.pending, state.dependents
        pending.result = None
        has_status = self._watch.manage_status and "status" in resource and not work.ref.gvk.is_built_in
        was_settled = readiness.is_settled(resource) if has_status else work.is_recheck
        refusal = _refusal(resource)
        if not refusal and not (work.is_recheck and was_settled):
            await self._status.started(writer)

        self._metrics.run_started(work)
        if self._revision and any(cause.reason is Reason.RELOADED for cause in work.causes):
            self._revision = revision_of(self._watch, self._executor.sources())
        record, revision = pending.record(writer.resource), self._revision
        if record.is_damaged and self._prunes:
            log.warning("The record's annotation is damaged, so what it listed is not pruned")
        run, outcome = await self._call_backend(work, resource, record, state, refusal)
        finished = FinishedRun(run, outcome, started_at, time.monotonic() - started)
        ledger = run.session.ledger
        self._metrics.run_seconds.observe(finished.seconds)
        state.finalized = outcome.is_complete and is_deleting(resource)
        if outcome.is_complete:
            dependents.drop_unused(ledger)
        with logs.masked_by(ledger.mask):
            writer.resource, ran_once = ledger.newest(writer.resource), None
            if outcome.is_complete and self._watch.run_once and not is_deleting(resource):
                ran_once = pending.parts["ran_once"] = RanOnce.of(resource)
            if self._prunes and not state.finalized:
                pending.parts["inventory"] = next_inventory(record.inventory, dependents.owner, ledger)
            try:
                if not is_deleting(resource):
                    await dependents.recall(record.history.owns, self._runtime.client)
                    if outcome.failure is None:
                        await self._check_references(resource, record, state, seen=ledger.objects)
            except KubeError as error:  # The next run looks again.
                log.warning("Cannot look at the objects of earlier runs", error=str(error))
            history = next_history(
                record.history, finished, self._watch, dependents, revision, self._runs_kept
            )
            if history is not record.history:
                pending.parts["history"] = history
            result = self._status.finished(finished, dependents, ran_once, was_settled=was_settled)
            if self._watch.manage_status:
                pending.result, pending.generation = result, resource["metadata"].get("generation")
            await self._write_pending(writer, state)
            for listener in self._runtime.run_listeners:
                listener(finished)
        return outcome

    async def _call_backend(
        self, work: Work, resource: Obj, record: Record, state: ResourceState, refusal: Outcome | None
    ) -> tuple[Run, Outcome]:
        runtime, watch = self._runtime, self._watch
        policy = policy_for(watch, self._executor, resource, inject=runtime.inject_owner)
        gate = functools.partial(self._fence, work.ref)
        opening = runtime.proxy.session(state.dependents.owner, policy, gate=gate)
        with state.dependents.holding_events() as track:
            async with opening as session:
                ledger = session.ledger
                if runtime.inject_owner:
                    ledger.listeners.append(track)

                def record_event(type_: EventType, reason: str, message: str) -> None:
                    runtime.events.record(resource, type_, reason, ledger.mask(message))

                async def say_waiting(message: str) -> None:
                    runtime.scheduler.release_worker(work.ref)
                    await self._status.waiting(self._writer(resource), ledger.mask(message))

                run = Run(
                    resource=codec.loads(codec.snapshot(resource)),
                    causes=tuple(work.causes),
                    session=session,
                    write_kubeconfig=functools.partial(runtime.proxy.write_kubeconfig, session),
                    record_event=record_event,
                    watched_version=state.dependents.watched_version,
                    orphaning=state.orphaning or is_being_orphaned(resource),
                    say_waiting=say_waiting,
                    superseded=state.superseded or asyncio.Event(),
                    problem_at_deletion=state.dependents.problem_at_deletion,
                )
                call = functools.partial(carry_out, watch, self._executor, policy, record=record)
                with logs.masked_by(ledger.mask), structlog.contextvars.bound_contextvars(job=run.id):
                    outcome = refusal or await execute(call, run, watch.timeout, self._metrics)
        state.own_writes = self._own_writes(work.ref, ledger)
        return run, outcome

    def _own_writes(self, resource: Ref, ledger: Ledger) -> frozenset[tuple[Ref, int]]:
        """Return the run's writes that can come back as an event of the resource or of a mapped kind."""
        if self._watch.watch_own_writes:
            return frozenset()
        return frozenset(
            (ref, version)
            for ref, entry in ledger.objects.items()
            if ref == resource or ref.gvk in self._mapped_kinds
            for version in entry.written_versions
            if version
        )

    def _fence(self, ref: Ref, request: Request) -> Response | None:
        if may_change_state(request) and not self._runtime.authority.holds(ref):
            return Response.refusal(503, f"this replica no longer holds the lease for {ref}")
        return None


def _refusal(resource: Obj) -> Outcome | None:
    if codec.nests_deeper_than(resource, MAX_RESOURCE_NESTING):
        return Outcome(
            f"The resource nests more than {MAX_RESOURCE_NESTING} levels; flatten it", permanent=True
        )
    try:
        if not is_deleting(resource):
            period_of(resource, default=0)
    except ValueError as error:
        return Outcome(f"Unable to parse reconcile period annotation: {error}", permanent=True)
    return None
