"""Gives a run its session and its facts, and calls the backend with them."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Collection, Sequence
from datetime import UTC, datetime

import structlog

from watchkeeper.controller.clients import FencedClients
from watchkeeper.controller.execution import carry_out, execute, policy_for
from watchkeeper.controller.executor import EventType, Executor, Outcome, Run, StepResult
from watchkeeper.controller.finalizers import is_being_orphaned, patch_to_release
from watchkeeper.controller.metrics import ControllerMetrics
from watchkeeper.controller.queue.causes import Cause
from watchkeeper.controller.record import previous_spec, progress
from watchkeeper.controller.record.model import Record
from watchkeeper.controller.runtime import Runtime
from watchkeeper.controller.state import ResourceState
from watchkeeper.controller.status.updater import StatusUpdater
from watchkeeper.controller.steps import with_step_named
from watchkeeper.kube.objects import Obj, Ref
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.ledger import Ledger
from watchkeeper.support import logs


class BackendCaller:
    def __init__(
        self,
        watch: Watch,
        executor: Executor,
        runtime: Runtime,
        metrics: ControllerMetrics,
        clients: FencedClients,
        status: StatusUpdater,
    ) -> None:
        self._watch = watch
        self._executor = executor
        self._runtime = runtime
        self._metrics = metrics
        self._clients = clients
        self._status = status
        self.mapped_kinds = {kind.gvk for kind in executor.mapped_kinds} | {t.gvk for t in watch.triggers}

    async def call(
        self,
        resource: Obj,
        causes: Sequence[Cause],
        record: Record,
        state: ResourceState,
        refusal: Outcome | None,
        instead: Callable[[Run], Awaitable[Outcome]] | None = None,
        period: float = 0.0,
    ) -> tuple[Run, Outcome]:
        """With a `refusal`, that is the outcome and the backend is not called. `instead` replaces the run."""
        runtime, watch, ref = self._runtime, self._watch, Ref.of(resource)
        policy = policy_for(watch, self._executor, resource, inject=runtime.inject_owner)
        opening = runtime.proxy.session(state.dependents.owner, policy, gate=self._clients.gate(ref))
        with state.dependents.holding_events() as track:
            async with opening as session:
                ledger, steps = session.ledger, list[StepResult]()
                if runtime.inject_owner:
                    ledger.listeners.append(functools.partial(track, ledger.inputs))

                def record_event(type_: EventType, reason: str, message: str) -> None:
                    runtime.events.record(resource, type_, reason, ledger.mask(message))

                async def say_waiting(message: str) -> None:
                    runtime.scheduler.release_worker(ref)
                    message = with_step_named(ledger.mask(message), steps)
                    state.progress = progress.waiting(state.progress, message, datetime.now(UTC))
                    await self._status.waiting(self._clients.writer(resource), message)

                async def release_finalizers(names: Collection[str]) -> None:
                    await self._clients.writer(resource).edit_metadata(
                        functools.partial(patch_to_release, names)
                    )

                run = Run(
                    resource=resource,
                    causes=tuple(causes),
                    session=session,
                    write_kubeconfig=functools.partial(runtime.proxy.write_kubeconfig, session),
                    record_event=record_event,
                    watched_version=state.dependents.watched_version,
                    orphaning=state.orphaning or is_being_orphaned(resource),
                    say_waiting=say_waiting,
                    superseded=state.superseded or asyncio.Event(),
                    problem_at_deletion=state.dependents.problem_at_deletion,
                    attempt=state.progress.failures + 1,
                    previous_spec=previous_spec.for_run(watch, resource, record),
                    scheduled_at=state.schedule.due if state.schedule else None,
                    watched_problem=state.dependents.watched_problem,
                    release_finalizers=release_finalizers,
                    steps=steps,
                    deselected=watch.is_deselected(resource),
                    period=period,
                    request_run=runtime.request_run,
                )
                call = instead or functools.partial(carry_out, watch, self._executor, policy, record=record)
                with logs.masked_by(ledger.mask), structlog.contextvars.bound_contextvars(job=run.id):
                    outcome = refusal or await execute(call, run, watch.run_timeout, self._metrics)
        if (entry := ledger.objects.get(ref)) and entry.written_versions:
            state.as_written = entry.obj
        state.own_writes = self._own_writes(ref, ledger)
        return run, outcome

    def _own_writes(self, resource: Ref, ledger: Ledger) -> frozenset[tuple[Ref, int]]:
        """Return the run's writes that can come back as an event of the resource or of a mapped kind."""
        if self._watch.watch_own_writes:
            return frozenset()
        return frozenset(
            (ref, version)
            for ref, entry in ledger.objects.items()
            if ref == resource or ref.gvk in self.mapped_kinds
            for version in entry.written_versions
            if version
        )
