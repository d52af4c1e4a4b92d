"""Runs a Python reconciler for one entry of watches.yaml."""

import copy
import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import structlog

from watchkeeper.api.access import Access
from watchkeeper.api.edits import StatusEdit
from watchkeeper.api.resource import Resource, RunInfo, status_edit
from watchkeeper.api.results import PermanentError, Requeue, TemporaryError, Waiting
from watchkeeper.api.values import Misfit, plain
from watchkeeper.backends.python.calling import Exited, Invocation, needs_shared_loop
from watchkeeper.backends.python.daemons import DaemonCalls
from watchkeeper.backends.python.importing import project_sources, users_line
from watchkeeper.backends.python.predicates import Predicate
from watchkeeper.backends.python.program import Function, Program
from watchkeeper.backends.python.saving import StatusSaver
from watchkeeper.backends.python.threads import Job
from watchkeeper.backends.python.triggers import mapped_kinds
from watchkeeper.controller.annotations import SKIP_FINALIZER
from watchkeeper.controller.executor import Executor, Outcome, Run
from watchkeeper.controller.status.conditions import Status
from watchkeeper.kube import codec
from watchkeeper.kube.client import Client
from watchkeeper.kube.objects import Obj, Ref, is_deleting
from watchkeeper.project.watches.model import Watch

log = structlog.get_logger("python")

Blocked = dict[tuple[Ref, str], Job]  # Calls that have outlived their runs, by resource and reconciler.
_STRAGGLER_SECONDS = 2.0


@dataclass
class HandlerOutcome(Outcome):
    edit: StatusEdit | None = None


class PythonExecutor(Executor):
    def __init__(self, watch: Watch, program: Program, blocked: Blocked, daemons: DaemonCalls) -> None:
        self._watch = watch
        self._program = program
        self._blocked = blocked
        self._warned: set[str] = set()
        self.finalizers = [program.finalizer_name] if program.finalizer_name else []
        self.status_kinds = frozenset(program.declarations.child_status)
        self.mapped_kinds = mapped_kinds(program)
        self._daemon_calls = daemons
        self.daemons = [daemons.of_resource(each, watch.step, watch.vars) for each in program.daemons]
        if predicate := program.declarations.predicate:
            self.predicates = [Predicate(predicate, program.reconcile.resource_class)]
        self._reconciler = watch.step if watch.reconcilers else ""

    def sources(self) -> set[Path]:
        return project_sources()

    async def apply(self, run: Run) -> Outcome:
        return await self._run(self._program.reconcile, run, self._watch.vars)

    async def finalize(self, run: Run) -> Outcome:
        if straggler := await self._daemon_calls.straggler(run.ref, self._program.handler.folder):
            return Outcome(waiting=straggler, requeue_after=_STRAGGLER_SECONDS)
        extra = self._watch.finalizer.vars if self._watch.finalizer else {}
        return await self._run(self._program.finalize, run, {**self._watch.vars, **extra})

    def mark_finished(self, status: Status, outcome: Outcome) -> None:
        if isinstance(outcome, HandlerOutcome) and outcome.edit:
            outcome.edit.apply(status)

    async def _run(self, function: Function, run: Run, variables: Mapping[str, Any]) -> Outcome:
        ref = run.ref
        if (earlier := self._blocked.get((ref, self._reconciler))) and not earlier.finished.done():
            line = users_line(earlier.stack(), self._program.handler.folder)
            place = f" at {line}" if line else ""
            return Outcome(
                f"An earlier run timed out or was cancelled, but is still blocked{place}. "
                "No run of this resource starts until it returns; give the call that blocks a timeout"
            )
        saver = StatusSaver(run, self._warned)
        access = Access(run.session, self._client_of(run), saver.save, run.request_run)
        call = Invocation(access, ref.namespace, on_shared_loop=needs_shared_loop(function.call))
        resource: Resource[Any, Any] | None = None

        def invoke() -> Any:
            nonlocal resource  # It is built in the thread, since a model's validators are user code.
            resource = function.resource_class(codec.copied(run.resource))
            resource.vars, resource.dry_run = copy.deepcopy(variables) if variables else {}, run.plan
            resource.run = RunInfo(
                tuple(run.cause_names), run.attempt, run.previous_spec, run.scheduled_at, run.outputs
            )
            resource._record_event = functools.partial(call.call_soon, run.record_event)
            return function.call(resource, call.client_for(function.call))

        try:
            outcome = _returned(await call.run(invoke))
            outcome.doubt = call.doubt
        except Exception as error:
            is_misfit = resource is None and isinstance(error, Misfit)
            outcome = _misfit(error, run.resource) if is_misfit else _raised(error)
        finally:
            if job := call.blocked_job:
                self._remember_blocked(ref, job)
        if saver.conflict:
            return HandlerOutcome(saver.conflict)
        if resource is not None:
            await self._collect_status(resource, outcome, saver)
            if self._watch.step:  # A released handler may use an attribute of this name for something else.
                _collect_output(resource, outcome)
        return outcome

    def _client_of(self, run: Run) -> Client:
        """Under one field manager, each reconciler's apply would remove the fields of the others."""
        api = run.session.client
        return (
            replace(api, field_manager=f"{api.field_manager}/{self._reconciler}") if self._reconciler else api
        )

    def _remember_blocked(self, ref: Ref, job: Job) -> None:
        line = users_line(job.stack(), self._program.handler.folder)
        log.warning("The handler is blocked and can't be stopped; its client is cut off", at=line)
        for other in [other for other, old in self._blocked.items() if old.finished.done()]:
            del self._blocked[other]
        self._blocked[ref, self._reconciler] = job

    async def _collect_status(
        self, resource: Resource[Any, Any], outcome: HandlerOutcome, saver: StatusSaver
    ) -> None:
        try:
            outcome.edit = edit = status_edit(resource)
        except Exception as error:
            outcome.failure = outcome.failure or f"Cannot write the handler's status: {error}"
            return
        own_ready = edit.conditions.get("Ready")
        outcome.explains_itself = own_ready is not None and own_ready.status is False
        if not self._watch.manage_status and (edit.conditions or edit.fields.after):
            # The controller writes no status then, but the handler's own edits are still due.
            await saver.write(edit)


def _collect_output(resource: Resource[Any, Any], outcome: Outcome) -> None:
    try:
        outcome.output = plain(resource.output)
    except (TypeError, ValueError) as error:
        outcome.failure = outcome.failure or f"resource.output must be JSON data or a model: {error}"


def _returned(result: object) -> HandlerOutcome:
    if result is None:
        return HandlerOutcome()
    if isinstance(result, Requeue):
        return HandlerOutcome(requeue_after=result.seconds)
    return HandlerOutcome(
        f"The handler returned a {type(result).__name__}; return None or Requeue(after=...), "
        "and report through resource.status"
    )


def _raised(error: Exception) -> HandlerOutcome:
    if isinstance(error, Waiting):
        return HandlerOutcome(waiting=str(error) or "Waiting", requeue_after=error.after)
    if isinstance(error, PermanentError | TemporaryError):
        return HandlerOutcome(str(error) or type(error).__name__, permanent=isinstance(error, PermanentError))
    cause = error.__cause__ if isinstance(error, Exited) else error
    log.error("The handler raised an exception", exc_info=cause)
    return HandlerOutcome(f"{type(error).__name__}: {error}".removesuffix(": "))


def _misfit(error: Any, resource: Obj) -> HandlerOutcome:
    hint = f". To finish deleting it, mend that or set {SKIP_FINALIZER}" if is_deleting(resource) else ""
    # A change to the status starts no run, so only a retry would notice that it was mended.
    return HandlerOutcome(f"The resource doesn't fit its model: {error}{hint}", error.part == "spec")
