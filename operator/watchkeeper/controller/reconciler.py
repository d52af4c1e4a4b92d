"""One pass over one resource, from what is there now."""

import asyncio
import functools
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

import structlog

from watchkeeper.controller import health, readiness
from watchkeeper.controller.annotations import (
    INVENTORY,
    PAUSED,
    RAN_ONCE,
    SKIP_FINALIZER,
    is_set,
    once_marker,
    period_of,
)
from watchkeeper.controller.backend import Backend, EventType, Outcome, Run
from watchkeeper.controller.dependents import Dependents
from watchkeeper.controller.execution import carry_out, execute, holds_finalizer, policy_for
from watchkeeper.controller.history import objects_in, read_history
from watchkeeper.controller.metrics import ControllerMetrics
from watchkeeper.controller.pruning import PRUNE, encode_inventory, next_inventory
from watchkeeper.controller.queue import Work
from watchkeeper.controller.reporting import Reporter
from watchkeeper.controller.runtime import FinishedRun, Runtime
from watchkeeper.controller.status import Status
from watchkeeper.controller.writer import FIELD_MANAGER, ResourceWriter
from watchkeeper.kube import codec
from watchkeeper.kube.client import Client
from watchkeeper.kube.objects import Obj, Ref, annotations, is_deleting
from watchkeeper.kube.transport import Request, Response
from watchkeeper.proxy.ledger import Ledger
from watchkeeper.proxy.session import Gated
from watchkeeper.proxy.target import may_change_state
from watchkeeper.support import logs
from watchkeeper.watches.model import Watch

log = structlog.get_logger("controller")

MAX_RESOURCE_NESTING = 100


@dataclass(slots=True)
class Memory:
    """What is kept between the runs of one resource. Losing it costs a run at most."""

    dependents: Dependents
    failures: int = 0
    own_writes: frozenset[tuple[Ref, int]] = field(default_factory=frozenset)
    finalized: bool = False
    superseded: asyncio.Event | None = None  # That of the run under way.


class Reconciler:
    def __init__(
        self,
        watch: Watch,
        backend: Backend,
        runtime: Runtime,
        metrics: ControllerMetrics,
        remember: Callable[[Obj], None],
    ) -> None:
        self._watch = watch
        self._backend = backend
        self._runtime = runtime
        self._metrics = metrics
        self._remember = remember
        self._warned: set[str] = set()
        self._reporter = Reporter(watch, backend, runtime.runs_kept)
        self._prunes = watch.prune and not backend.prunes_itself
        self._finalizers = (*backend.finalizers, PRUNE)  # Even without `prune`: it may have been on before.

    def holds_our_finalizer(self, resource: Obj) -> bool:
        return holds_finalizer(resource, self._finalizers)

    async def reconcile(self, work: Work, resource: Obj, memory: Memory) -> Outcome | None:
        """Return None if no run was due. Raises KubeError and ResourceGone."""
        writer = self._writer(resource)
        if not is_deleting(resource):
            if is_set(resource, PAUSED):
                await self._report_without_run(writer, memory, readiness.mark_paused)
                return None
            if self._watch.run_once and annotations(resource).get(RAN_ONCE) == once_marker(resource):
                await self._report_without_run(writer, memory, readiness.mark_resumed)
                return None
            # First, so that a crash in mid-run still leads to a clean-up.
            await writer.add_finalizers([*self._backend.finalizers[:1], *([PRUNE] if self._prunes else [])])
        if is_deleting(writer.resource):
            return await self._finalize(work, writer, memory)
        return await self._run(work, writer, memory)

    async def report_health(self, resource: Obj, memory: Memory) -> None:
        problems = memory.dependents.problems()
        await self._reporter.edit(
            self._writer(resource), resource, lambda status: health.mark(status, problems)
        )

    async def _report_without_run(
        self, writer: ResourceWriter, memory: Memory, mark: Callable[[Status], None]
    ) -> None:
        await self._reporter.edit(writer, writer.resource, mark)
        await self._recall_workloads(writer.resource, memory.dependents)
        await self.report_health(writer.resource, memory)

    async def _recall_workloads(self, resource: Obj, dependents: Dependents) -> None:
        """Otherwise Healthy would stand still from a restart until the next whole run."""
        if not dependents.knows_workloads and not is_deleting(resource):
            await dependents.recall(objects_in(read_history(resource), "owns"), self._runtime.client)

    def _writer(self, resource: Obj) -> ResourceWriter:
        fenced = Gated(self._runtime.connection, functools.partial(self._fence, Ref.of(resource)))
        client = Client(fenced, self._runtime.client.discovery, FIELD_MANAGER)
        return ResourceWriter(client, resource, self._remember, self._warned)

    async def _finalize(self, work: Work, writer: ResourceWriter, memory: Memory) -> Outcome | None:
        resource, outcome = writer.resource, None
        if not self.holds_our_finalizer(resource):
            return None
        if is_set(resource, SKIP_FINALIZER):
            message = f"The finalizer did not run because of {SKIP_FINALIZER}; what it cleans up may be left"
            log.warning(message)
            self._runtime.events.record(resource, "Warning", "FinalizerSkipped", message)
        elif not memory.finalized:
            outcome = await self._run(work, writer, memory)
            if not outcome.is_complete:
                return outcome
        await writer.remove_finalizers(self._finalizers)
        return outcome

    async def _run(self, work: Work, writer: ResourceWriter, memory: Memory) -> Outcome:
        started_at, started, resource = datetime.now(UTC), time.monotonic(), writer.resource
        has_status = self._watch.manage_status and "status" in resource and not work.ref.gvk.is_built_in
        was_settled = readiness.is_settled(resource) if has_status else work.is_recheck
        refusal = _refusal(resource)
        if not refusal and not (work.is_recheck and was_settled):
            await self._reporter.started(writer)

        self._metrics.run_started(work)
        run, outcome = await self._call_backend(work, resource, memory, refusal)
        finished, ledger = (
            FinishedRun(run, outcome, started_at, time.monotonic() - started),
            run.session.ledger,
        )
        self._metrics.run_seconds.observe(finished.seconds)
        memory.finalized = outcome.is_complete and is_deleting(resource)
        if outcome.is_complete:
            memory.dependents.drop_unused(ledger)
        await self._recall_workloads(resource, memory.dependents)

        with logs.masked_by(ledger.mask):
            writer.resource = ledger.newest(writer.resource)
            if outcome.is_complete and self._watch.run_once and not is_deleting(resource):
                await writer.annotate(RAN_ONCE, once_marker(resource))
            if self._prunes and not memory.finalized:
                await writer.annotate(INVENTORY, encode_inventory(next_inventory(resource, ledger)))
            await self._reporter.finished(writer, finished, memory.dependents, was_settled=was_settled)
            for listener in self._runtime.run_listeners:
                listener(finished)
        return outcome

    async def _call_backend(
        self, work: Work, resource: Obj, memory: Memory, refusal: Outcome | None
    ) -> tuple[Run, Outcome]:
        runtime, watch = self._runtime, self._watch
        policy = policy_for(watch, self._backend, resource, inject=runtime.inject_owner)
        gate = functools.partial(self._fence, work.ref)
        opening = runtime.proxy.session(memory.dependents.owner, policy, gate=gate)
        with memory.dependents.holding_events() as follow_ledger:
            async with opening as session:
                ledger = session.ledger
                if runtime.inject_owner:
                    ledger.listeners.append(follow_ledger)

                def record_event(type_: EventType, reason: str, message: str) -> None:
                    runtime.events.record(resource, type_, reason, ledger.mask(message))

                async def say_waiting(message: str) -> None:
                    runtime.scheduler.release_worker(work.ref)
                    await self._reporter.waiting(self._writer(resource), ledger.mask(message))

                run = Run(
                    id=str(secrets.randbits(63)),
                    resource=codec.loads(codec.snapshot(resource)),
                    causes=tuple(work.causes),
                    session=session,
                    write_kubeconfig=functools.partial(runtime.proxy.write_kubeconfig, session),
                    record_event=record_event,
                    watched_version=memory.dependents.watched_version,
                    say_waiting=say_waiting,
                    superseded=memory.superseded or asyncio.Event(),
                    problem_at_deletion=memory.dependents.problem_at_deletion,
                )
                call = functools.partial(carry_out, watch, self._backend, policy)
                with logs.masked_by(ledger.mask), structlog.contextvars.bound_contextvars(job=run.id):
                    outcome = refusal or await execute(call, run, watch.timeout, self._metrics)
        memory.own_writes = self._echoes(work.ref, ledger)
        return run, outcome

    def _echoes(self, resource: Ref, ledger: Ledger) -> frozenset[tuple[Ref, int]]:
        """Return the run's writes that can come back as an event of the resource or of a mapped kind."""
        if self._watch.watch_own_writes:
            return frozenset()
        kinds = {kind.gvk for kind in self._backend.mapped_kinds} | {
            trigger.gvk for trigger in self._watch.triggers
        }
        return frozenset(
            (ref, version)
            for ref, entry in ledger.objects.items()
            if ref == resource or ref.gvk in kinds
            for version in entry.written_versions
            if version
        )

    def _fence(self, ref: Ref, request: Request) -> Response | None:
        if may_change_state(request) and not self._runtime.scheduler.authority.holds(ref):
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
