"""Runs an entry's steps as one run. An entry without `steps` has one, which has no name."""

import time
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from watchkeeper.controller.decision import decide
from watchkeeper.controller.evaluation import status_fields
from watchkeeper.controller.executor import Executor, Outcome, Run, StepResult
from watchkeeper.controller.finalizers import held_by
from watchkeeper.controller.status import readiness
from watchkeeper.controller.status.conditions import Condition, Status
from watchkeeper.kube.helm_marks import outlives_release
from watchkeeper.kube.objects import Obj, Ref
from watchkeeper.project.watches.model import Watch
from watchkeeper.project.watches.steps import condition_of
from watchkeeper.proxy.ownership import Policy


@dataclass
class RunOutcome(Outcome):
    status: Obj = field(default_factory=dict)  # The fields of the key `status`. None removes one.
    conditions: Mapping[str, Condition] = field(default_factory=dict)  # Those of several reconcilers.


class Sweeper(Executor):
    """Removes the work of steps that are gone. Like pruning, it runs after a whole run."""

    @abstractmethod
    def is_due(self, resource: Obj) -> bool:
        """Tell whether the resource may have any such work."""


class Steps(Executor):
    def __init__(self, watch: Watch, steps: Mapping[str, Executor], sweepers: Sequence[Sweeper]) -> None:
        self._watch = watch
        self._steps = steps
        self._sweepers = sweepers
        self._all = [*steps.values(), *sweepers]
        self.finalizers = list(dict.fromkeys(name for each in self._all for name in each.finalizers))
        self.status_kinds = frozenset(gvk for each in self._all for gvk in each.status_kinds)
        self.mapped_kinds = [kind for each in self._all for kind in each.mapped_kinds]
        self.daemons = [daemon for each in steps.values() for daemon in each.daemons]
        self.predicates = [predicate for each in steps.values() for predicate in each.predicates]
        self._condition_types = [condition_of(each.name) for each in watch.reconcilers]
        self.prunes_itself = all(each.prunes_itself for each in steps.values())

    @property
    def wanted_finalizers(self) -> Sequence[str]:
        return list(dict.fromkeys(name for each in self._steps.values() for name in each.wanted_finalizers))

    def sources(self) -> Iterator[Path]:
        return (path for each in self._all for path in each.sources())

    def variables(self) -> Iterator[str]:
        return (name for each in self._all for name in each.variables())

    def can_repair(self, resource: Obj) -> bool:
        return any(each.can_repair(resource) for each in self._all)

    async def repair(self, run: Run) -> Outcome:
        for executor in (each for each in self._all if each.can_repair(run.resource)):
            if not decide(await call_step("", executor, executor.repair, run)).is_done:
                break
        return of_whole_run(run.steps)

    def ownership(self, resource: Obj) -> Policy:
        return (
            self._steps[""].ownership(resource)
            if "" in self._steps
            else Policy(outlives_owner=outlives_release)
        )

    async def apply(self, run: Run) -> Outcome:
        outcome = await self._apply_steps(run)
        for sweeper in self._sweepers:
            if sweeper.is_due(run.resource) and decide(outcome).is_complete:
                await call_step("", sweeper, sweeper.apply, run)
                outcome = replace(of_whole_run(run.steps), conditions=outcome.conditions)
        if self._watch.status:
            outcome.status = await status_fields(self._watch.status, run, decide(outcome).is_done)
        return outcome

    async def _apply_steps(self, run: Run) -> RunOutcome:
        for name, executor in self._steps.items():
            if not decide(await call_step(name, executor, executor.apply, run)).is_done:
                break
        return of_whole_run(run.steps)

    async def finalize(self, run: Run) -> Outcome:
        held = set(held_by(run.resource))
        in_order = [*self._steps.items(), *(("", each) for each in self._sweepers)]
        due = [(name, each) for name, each in in_order if held.intersection(each.finalizers)]
        while due:
            name, executor = due.pop()
            if not decide(await call_step(name, executor, executor.finalize, run)).is_complete:
                break
            # A retry must not finalize this step again, after earlier steps have taken away what it needs.
            if due and (done := set(executor.finalizers).difference(*(each.finalizers for _, each in due))):
                await run.release_finalizers(done)
        return of_whole_run(run.steps)

    def mark_started(self, status: Status) -> None:
        for executor in self._all:
            executor.mark_started(status)

    def shows_a_start(self, status: Status) -> bool:
        return any(each.shows_a_start(status) for each in self._all)

    def mark_finished(self, status: Status, outcome: Outcome) -> None:
        """Every step hears how the whole run ended, so that no condition claims a success too early."""
        times = {_state_of(each): each.get("lastTransitionTime") for each in status.conditions}
        given = {each.executor: each.outcome for each in outcome.steps if each.outcome}
        silent = {executor: Outcome() for executor in self._steps.values() if executor not in given}
        for executor, own in (silent | given).items():  # The step at which the run stopped has the last word.
            if (own.failure, own.waiting) != (outcome.failure, outcome.waiting):
                own = replace(own, failure=outcome.failure, waiting=outcome.waiting)
            executor.mark_finished(status, own)
        for condition in status.conditions:  # One step may have removed what a later one has set again.
            if since := times.get(_state_of(condition)):
                condition["lastTransitionTime"] = since
        if not isinstance(outcome, RunOutcome):
            return
        if self._condition_types:
            readiness.mark_reconcilers(status, outcome.conditions, kept=self._condition_types)
        for name, value in outcome.status.items():
            if value is None:
                status.fields.pop(name, None)
            else:
                status.fields[name] = value

    def forget(self, ref: Ref) -> None:
        for executor in self._all:
            executor.forget(ref)


def with_step_named(message: str, steps: Sequence[StepResult]) -> str:
    """Begin the message with the step that is under way, or at which the run stopped."""
    last = steps[-1] if steps else None
    if last and last.name and not (last.outcome and decide(last.outcome).is_done):
        return f'Step "{last.name}": {message}'
    return message


async def call_step(
    name: str, executor: Executor, method: Callable[[Run], Awaitable[Outcome]], run: Run
) -> Outcome:
    session, shared, own = run.session, run.session.policy, executor.ownership(run.resource)
    session.policy = own._replace(
        inject=own.inject and shared.inject,
        on_apply=shared.on_apply,
        controller=own.controller or shared.controller,
        outlives_owner=lambda obj: own.outlives_owner(obj) or shared.outlives_owner(obj),
    )
    session.ledger.step, session.ledger.task = name, ""
    run.steps.append(result := StepResult(name, executor, session.policy, time.time()))
    started = time.monotonic()
    try:
        result.outcome = await method(replace(run, id=f"{run.id}-{name}") if name else run)
        return result.outcome
    finally:
        result.seconds = time.monotonic() - started
        session.policy, session.ledger.step = shared, ""


def _state_of(condition: Obj) -> tuple[str, str]:
    return str(condition.get("type")), str(condition.get("status"))


def of_whole_run(steps: Sequence[StepResult]) -> RunOutcome:
    """The last step that ran says how the run ended."""
    outcomes = [each.outcome for each in steps if each.outcome] or [Outcome()]
    last, times = outcomes[-1], [each.requeue_after for each in outcomes if each.requeue_after is not None]
    return RunOutcome(
        last.failure,
        last.permanent,
        min(times, default=None),
        waiting=last.waiting,
        reopens=last.reopens,
        explains_itself=last.explains_itself,
        doubt=next(filter(None, (each.doubt for each in outcomes)), None),
        tasks=[task for each in outcomes for task in each.tasks],
        skipped=[task for each in outcomes for task in each.skipped],
    )
