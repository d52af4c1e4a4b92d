"""The key `reconcilers`: steps that don't depend on each other.

They share the run, its ledger and the record. Each has its own outcome, failures and timer.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from watchkeeper.controller.decision import Decision, Ending, decide
from watchkeeper.controller.execution import outcome_of
from watchkeeper.controller.executor import Executor, Outcome, Run
from watchkeeper.controller.finalizers import held_by
from watchkeeper.controller.metrics import ControllerMetrics
from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.controller.record import progress
from watchkeeper.controller.record.model import Progress, RanOnce
from watchkeeper.controller.steps import RunOutcome, Steps, Sweeper, call_step, of_whole_run
from watchkeeper.kube.objects import Ref
from watchkeeper.project.watches.model import Watch
from watchkeeper.project.watches.steps import condition_of

_TIMERS = (Reason.RETRY, Reason.REQUEUE)


class LastCall(NamedTuple):
    decision: Decision
    progress: Progress
    due_at: float | None  # When it is called again if nothing changes, by the monotonic clock.


def is_due(last: LastCall | None, causes: Sequence[Cause], now: float) -> bool:
    """One reconciler's retries and requeues are no reason to call another."""
    if last is None or last.decision.ending is Ending.WAITING:  # Only a call shows what it waits for.
        return True
    if last.progress.is_refused:
        return not progress.refusal_stands(last.progress, causes)
    is_time = last.due_at is not None and last.due_at <= now
    return is_time or any(cause.reason not in _TIMERS for cause in causes)


def combined(calls: Mapping[str, LastCall], now: float) -> RunOutcome:
    """The run is done only if every reconciler is, and refused only if none will be retried."""

    def messages(*endings: Ending) -> str | None:
        found = ((name, last.decision) for name, last in calls.items() if last.decision.ending in endings)
        return "\n".join(f'Reconciler "{name}": {each.ready.message}' for name, each in found) or None

    times = [max(last.due_at - now, 0.0) for last in calls.values() if last.due_at is not None]
    is_complete = all(last.decision.is_complete for last in calls.values())
    return RunOutcome(
        failure=messages(Ending.FAILED, Ending.REFUSED),
        permanent=not messages(Ending.FAILED),
        requeue_after=None if is_complete else min(times, default=None),
        waiting=messages(Ending.WAITING),
        reopens=True,
        is_paced=True,
        conditions={condition_of(name): last.decision.ready for name, last in calls.items()},
    )


class Reconcilers(Steps):
    def __init__(self, watch: Watch, steps: Mapping[str, Executor], sweepers: Sequence[Sweeper]) -> None:
        super().__init__(watch, steps, sweepers)
        self._metrics = ControllerMetrics(watch.gvk)
        # Kept only while some reconciler is not done, and only for the spec and request that it is about.
        self._unfinished: dict[Ref, tuple[object, dict[str, LastCall]]] = {}

    async def _apply_steps(self, run: Run) -> RunOutcome:
        return await self._call_those_due(run, self._steps)

    async def finalize(self, run: Run) -> Outcome:
        held = set(held_by(run.resource))
        holders = {name: each for name, each in [*self._steps.items()][::-1] if held & set(each.finalizers)}
        outcome = await self._call_those_due(run, holders)
        if decide(outcome).is_complete:
            for sweeper in (each for each in self._sweepers if held.intersection(each.finalizers)):
                await call_step("", sweeper, sweeper.finalize, run)
                outcome = replace(of_whole_run(run.steps), conditions=outcome.conditions)
            return outcome
        calls = self._unfinished[run.ref][1]
        busy = [*self._sweepers, *(each for name, each in holders.items() if not _is_complete(calls[name]))]
        if done := held.intersection(self.finalizers).difference(*(each.finalizers for each in busy)):
            await run.release_finalizers(done)
        return outcome

    def forget(self, ref: Ref) -> None:
        self._unfinished.pop(ref, None)
        super().forget(ref)

    async def _call_those_due(self, run: Run, executors: Mapping[str, Executor]) -> RunOutcome:
        subject = RanOnce.of(run.resource).marker, run.finalizing
        known, earlier = self._unfinished.pop(run.ref, (subject, {}))
        calls = {name: last for name, last in earlier.items() if known == subject and name in executors}
        skipped = [name for name in executors if not is_due(calls.get(name), run.causes, time.monotonic())]
        for name in (name for name in executors if name not in skipped):
            calls[name] = await self._call(name, run, calls.get(name))
        if not run.finalizing and all(map(_is_complete, calls.values())):
            for name in skipped:  # A run that may prune needs all of them in its ledger.
                calls[name] = await self._call(name, run, calls[name])
        if not all(map(_is_complete, calls.values())):
            self._unfinished[run.ref] = subject, calls
        called, outcome = of_whole_run(run.steps), combined(calls, time.monotonic())
        return replace(outcome, doubt=called.doubt, tasks=called.tasks, skipped=called.skipped)

    async def _call(self, name: str, run: Run, last: LastCall | None) -> LastCall:
        executor, before = self._steps[name], last.progress if last else Progress()
        method = executor.finalize if run.finalizing else executor.apply

        async def call(run: Run) -> Outcome:
            alone = replace(run, attempt=before.failures + 1, steps=[])
            return await outcome_of(method(alone), self._watch.timeout, self._metrics)

        outcome = await call_step(name, executor, call, run)
        # A later run that skips this reconciler repeats its message, and doesn't know its Secrets.
        mask = run.session.ledger.mask
        outcome.failure, outcome.waiting = (
            text and mask(text) for text in (outcome.failure, outcome.waiting)
        )
        decision = decide(outcome, failures=before.failures, retries=self._watch.retries, period=run.period)
        after = progress.after_run(before, decision, run.resource, "", datetime.now(UTC), has_inputs=True)
        return LastCall(decision, after, decision.next_run and time.monotonic() + decision.next_run.after)


def _is_complete(last: LastCall) -> bool:
    return last.decision.is_complete
