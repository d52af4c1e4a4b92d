"""What follows from how a run ended. It is the same for every type of content, and does no I/O."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

from watchkeeper.controller.executor import Outcome, StepResult
from watchkeeper.controller.queue.causes import Reason
from watchkeeper.controller.status.conditions import Condition
from watchkeeper.support.backoff import doubled

IN_PROGRESS, SUCCEEDED, FAILED, REFUSED = "RunInProgress", "RunSucceeded", "RunFailed", "RunRefused"
WAITING, RUN_WAITING = "Waiting", "RunWaiting"  # The reasons of Ready and of Reconciling.
SUCCESS_MESSAGE = "The last run succeeded"

_FIRST_RETRY_SECONDS = 0.5
_LONGEST_RETRY_SECONDS = 600.0


class Ending(Enum):
    DONE = auto()
    DONE_FOR_NOW = auto()
    WAITING = auto()
    FAILED = auto()
    REFUSED = auto()


RESULTS = {  # As the record and the metrics call them.
    Ending.DONE: "succeeded",
    Ending.DONE_FOR_NOW: "requeued",
    Ending.WAITING: "waiting",
    Ending.FAILED: "failed",
    Ending.REFUSED: "failed",
}


class NextRun(NamedTuple):
    reason: Reason
    after: float  # In seconds.


@dataclass(frozen=True)
class Decision:
    ending: Ending
    ready: Condition
    # As kstatus wants them, these two are either True or absent.
    reconciling: Condition | None = None
    stalled: Condition | None = None
    next_run: NextRun | None = None  # When it runs again, if no change comes first.
    failures: int = 0  # Those of this generation since it was last done, this run included.
    is_out_of_retries: bool = False
    reopens: bool = False  # Though it is refused, any change runs it again.
    keeps_own_ready: bool = False  # A Ready that the content has set stands.

    @property
    def is_done(self) -> bool:
        """The spec becomes the previous one, and a scheduled time is spent."""
        return self.ending in (Ending.DONE, Ending.DONE_FOR_NOW)

    @property
    def is_complete(self) -> bool:
        """Only such a run prunes, spends `runOnce` or releases a finalizer."""
        return self.ending is Ending.DONE


Result = Decision | NextRun | None  # What a reconciliation gives. There is no Decision if no run was due.


def decide(outcome: Outcome, *, failures: int = 0, retries: int | None = None, period: float = 0) -> Decision:
    """`failures` are those before this run. With `retries` None there is no limit, and with 0 no period."""
    if outcome.failure is not None and outcome.is_paced:
        reason = Reason.REQUEUE if outcome.permanent else Reason.RETRY
        next_run = None if outcome.requeue_after is None else NextRun(reason, outcome.requeue_after)
        return replace(_after_failure(outcome, outcome.failure, failures + 1, None), next_run=next_run)
    if outcome.failure is not None:
        return _after_failure(outcome, outcome.failure, failures + 1, retries)
    requeue = None if outcome.requeue_after is None else NextRun(Reason.REQUEUE, outcome.requeue_after)
    if outcome.waiting is not None:
        ready = Condition("False", WAITING, outcome.waiting)
        reconciling = Condition("True", RUN_WAITING, outcome.waiting)
        return Decision(Ending.WAITING, ready, reconciling, next_run=requeue, failures=failures)
    ready = Condition("True", SUCCEEDED, SUCCESS_MESSAGE)
    if requeue:
        return Decision(Ending.DONE_FOR_NOW, ready, next_run=requeue, keeps_own_ready=True)
    recheck = NextRun(Reason.PERIOD, period) if period else None
    return Decision(Ending.DONE, ready, next_run=recheck, keeps_own_ready=True)


def result_of(step: StepResult) -> str:
    return RESULTS[decide(step.outcome).ending if step.outcome else Ending.FAILED]


def _after_failure(outcome: Outcome, message: str, failures: int, retries: int | None) -> Decision:
    is_out_of_retries = not outcome.permanent and retries is not None and failures >= retries
    if is_out_of_retries:
        times = "once" if failures == 1 else f"{failures} times"
        message = f"It failed {times}, so `retries` allows no further run. {message}"
    if outcome.permanent or is_out_of_retries:
        return Decision(
            Ending.REFUSED,
            Condition("False", REFUSED, message),
            stalled=Condition("True", REFUSED, message),
            failures=failures,
            is_out_of_retries=is_out_of_retries,
            reopens=outcome.reopens,
            keeps_own_ready=outcome.explains_itself,
        )
    pause = doubled(failures, first=_FIRST_RETRY_SECONDS, longest=_LONGEST_RETRY_SECONDS)
    return Decision(
        Ending.FAILED,
        Condition("False", FAILED, message),
        reconciling=Condition("True", FAILED, "The run failed, and will be retried"),
        next_run=NextRun(Reason.RETRY, pause),
        failures=failures,
        keeps_own_ready=outcome.explains_itself,
    )
