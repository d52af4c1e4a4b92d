"""What a resource's failures, wait and refusal outlast."""

from datetime import UTC, datetime, timedelta

import pytest

from watchkeeper.controller.decision import decide
from watchkeeper.controller.executor import Outcome
from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.controller.record.model import Progress
from watchkeeper.controller.record.progress import after_run, current, recalled, refusal_stands

NOW = datetime(2027, 1, 1, tzinfo=UTC)
REFUSED, OUT_OF_RETRIES = decide(Outcome("no", permanent=True)), decide(Outcome("no"), retries=1)


def resource(**metadata):
    metadata = {"name": "a", "uid": "u", "generation": 1} | metadata
    return {"apiVersion": "example.com/v1", "kind": "Site", "metadata": metadata}


@pytest.mark.parametrize(
    ("later", "revision", "holds"),
    [
        (resource(labels={"a": "b"}, annotations={"a": "b"}), "r", True),
        (resource(generation=2), "r", False),
        (resource(uid="restored"), "r", False),
        (resource(deletionTimestamp="now"), "r", False),
        (resource(annotations={"watchkeeper.dev/reconcile-at": "1"}), "r", False),
        (resource(), "new content", False),
    ],
)
def test_what_starts_afresh(later, revision, holds):
    progress = after_run(Progress(), REFUSED, resource(), "r", NOW)
    assert current(progress, later, revision) == (progress if holds else Progress())


@pytest.mark.parametrize(
    ("decision", "has_inputs", "also", "outlasts_a_restart"),
    [
        (REFUSED, False, set(), True),
        (REFUSED, True, {"read-changed", "trigger"}, False),
        (OUT_OF_RETRIES, True, set(), True),
    ],
)
def test_what_reopens_a_refusal(decision, has_inputs, also, outlasts_a_restart):
    progress = after_run(Progress(), decision, resource(), "", NOW, has_inputs=has_inputs)
    reopening = {reason for reason in Reason if not refusal_stands(progress, [Cause(reason)])}
    assert reopening == {"created", "updated", "requested", "reloaded", "rollout"} | also
    assert refusal_stands(recalled(progress), [Cause(Reason.RETRY)]) is outlasts_a_restart


def test_a_wait_dates_from_its_first_run_and_a_failure_ends_it():
    progress, since = Progress(), []
    for minute, outcome in enumerate(
        [Outcome(waiting="a"), Outcome(waiting="b"), Outcome("x"), Outcome(waiting="")]
    ):
        progress = after_run(progress, decide(outcome), resource(), "", NOW + timedelta(minutes=minute))
        since.append(progress.since[11:16])
    assert since == ["00:00", "00:00", "", "00:03"]
