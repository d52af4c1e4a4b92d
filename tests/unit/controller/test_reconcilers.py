"""Which of several reconcilers are called, and how their outcomes make the run's."""

import pytest

from watchkeeper.controller.decision import Ending, NextRun, decide
from watchkeeper.controller.executor import Outcome
from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.controller.reconcilers import LastCall, combined, is_due
from watchkeeper.controller.record.model import Progress
from watchkeeper.controller.status import readiness
from watchkeeper.controller.status.conditions import Condition, Status

NOW = 100.0
DONE = LastCall(decide(Outcome()), Progress(), NOW + 600)
REQUEUED = LastCall(decide(Outcome(requeue_after=30)), Progress(), NOW + 30)
WAITING = LastCall(decide(Outcome(waiting="later")), Progress(), None)
FAILED = LastCall(decide(Outcome("down")), Progress(failures=8), NOW + 64)
REFUSED = LastCall(decide(Outcome("never", permanent=True)), Progress(is_refused=True, has_inputs=True), None)


@pytest.mark.parametrize(
    ("last", "reason", "after", "expected"),
    [
        (None, Reason.RETRY, 0, True),
        (DONE, Reason.RETRY, 0, False),
        (DONE, Reason.RETRY, 600, True),
        (DONE, Reason.CHILD_CHANGED, 0, True),
        (FAILED, Reason.REQUEUE, 30, False),
        (FAILED, Reason.REQUEUE, 64, True),
        (WAITING, Reason.RETRY, 0, True),
        (REFUSED, Reason.CHILD_CHANGED, 0, False),
        (REFUSED, Reason.READ_CHANGED, 0, True),
        (REFUSED, Reason.REQUESTED, 0, True),
    ],
)
def test_a_reconciler_is_called_for_a_change_or_at_its_own_time(last, reason, after, expected):
    assert is_due(last, [Cause(reason)], NOW + after) is expected


@pytest.mark.parametrize(
    ("first", "second", "ending", "next_run"),
    [
        (DONE, DONE, Ending.DONE, None),
        (DONE, REQUEUED, Ending.DONE_FOR_NOW, NextRun(Reason.REQUEUE, 30)),
        (WAITING, DONE, Ending.WAITING, NextRun(Reason.REQUEUE, 600)),
        (FAILED, REQUEUED, Ending.FAILED, NextRun(Reason.RETRY, 30)),
        (FAILED, REFUSED, Ending.FAILED, NextRun(Reason.RETRY, 64)),
        (REFUSED, DONE, Ending.REFUSED, NextRun(Reason.REQUEUE, 600)),
        (REFUSED, REFUSED, Ending.REFUSED, None),
    ],
)
def test_the_run_ends_as_the_worst_does_and_comes_again_for_the_earliest(first, second, ending, next_run):
    decision = decide(combined({"a": first, "b": second}, NOW), failures=50, retries=3)
    assert (decision.ending, decision.next_run) == (ending, next_run)


def test_only_the_condition_of_a_reconciler_that_is_gone_is_removed():
    status = Status({}, 1)
    for type_, reason in (("OldReady", "RunSucceeded"), ("DiskReady", "Mounted"), ("IdleReady", "RunFailed")):
        status.set_condition(type_, "True", reason, "")
    new = {"NewReady": Condition("True", "RunSucceeded", "")}
    readiness.mark_reconcilers(status, new, kept=["NewReady", "IdleReady"])
    assert [each["type"] for each in status.conditions] == ["DiskReady", "IdleReady", "NewReady"]
