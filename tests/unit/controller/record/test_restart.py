from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from helpers import Kind
from watchkeeper.backends.ansible.declaration import Role
from watchkeeper.controller.record import parts, restart
from watchkeeper.controller.record.model import MAX_LISTED, Followed, History, LastRun, Progress, Timer, Turn
from watchkeeper.controller.record.storage import encode_history, read_record
from watchkeeper.kube.objects import GVK, Ref
from watchkeeper.project.watches.model import Watch

KIND, HOUR = Kind(), 3600
WATCH = Watch(KIND.gvk, Role(Path()))
ROLE = Ref(GVK("rbac.authorization.k8s.io", "v1", "Role"), "n", "a name with spaces")


def resource(**metadata):
    return KIND.new(
        **{"uid": "u", "generation": 1, "annotations": {"watchkeeper.dev/reconcile-at": "1"}} | metadata
    )


def history_of(watch):
    return History(
        [{"result": "succeeded"}],
        last=LastRun(restart.subject_of(resource()), "r", restart.notes_of(watch, resource())),
    )


@pytest.mark.parametrize(
    ("metadata", "follows_annotations", "rests"),
    [
        ({}, True, True),
        ({"labels": {"a": "b"}}, False, True),
        ({"annotations": {}}, False, True),
        ({"annotations": {}}, True, False),
        ({"annotations": {"watchkeeper.dev/reconcile-at": "2"}}, False, False),
        ({"generation": 2}, False, False),
        ({"uid": "restored"}, False, False),
    ],
)
def test_which_changes_of_a_resource_call_for_its_run(metadata, follows_annotations, rests):
    watch = replace(WATCH, watch_annotations_changes=follows_annotations)
    assert restart.is_as_recorded(watch, resource(**metadata), history_of(watch), "r") is rests


@pytest.mark.parametrize(
    ("changes", "revision"), [({}, "new"), ({"last": None}, "r"), ({"progress": Progress("failed")}, "r")]
)
def test_new_content_an_old_record_and_a_run_that_was_not_done_call_for_one(changes, revision):
    assert not restart.is_as_recorded(WATCH, resource(), replace(history_of(WATCH), **changes), revision)


def timer(cause):
    """That of a run which ended at the time 0."""
    return Timer(cause, HOUR, "1970-01-01T01:00:00Z")


@pytest.mark.parametrize(
    ("recorded", "period", "now", "cause", "least", "most"),
    [
        (timer("period"), HOUR, 600, "period", 3000, 3180),
        (timer("period"), 2 * HOUR, 600, "period", 6600, 6960),
        (timer("period"), HOUR, 9 * HOUR, "period", 0, HOUR),
        (timer("period")._replace(at="9999-01-01T00:00:00Z"), HOUR, 0, "period", 0, HOUR),
        (timer("period")._replace(at="soon"), HOUR, 9 * HOUR, "period", 0, HOUR),
        (timer("requeue"), 60, 600, "requeue", 3000, 3000),
        (timer("requeue"), 60, 9 * HOUR, "requeue", 0, 0),
    ],
)
def test_a_timer_goes_on(recorded, period, now, cause, least, most):
    due = restart.next_run(recorded, period, "u", now)
    assert due.reason == cause
    assert least <= due.after <= most


def test_no_period_sets_no_timer():
    assert restart.next_run(timer("period"), 0, "u", 0) is None


def test_overdue_periods_are_spread_out_and_no_restart_puts_one_off():
    def due(uid, now):
        return now + restart.next_run(timer("period"), HOUR, str(uid), now).after

    times = [due(uid, 9 * HOUR) for uid in range(1200)]
    assert max(Counter(time // 300 for time in times).values()) < 130
    assert all(due(uid, time - 1) == pytest.approx(time) for uid, time in enumerate(times))


def test_what_a_restart_needs_is_stored_whole():
    followed = [Followed(ROLE, "child+read", "1a")]
    turn = Turn("r", "2027-01-01T00:00:00.250Z", "2027-01-01T00:10:00.250Z", 2, "q", True, False)
    history = replace(history_of(WATCH), followed=parts.encode_followed(followed), turn=turn)
    stored = read_record(resource() | {"status": {"watchkeeper": encode_history(history)}}).history
    assert (stored, parts.followed(stored.followed)) == (history, (followed, True))


def test_too_many_objects_leave_a_doubt():
    lines = parts.encode_followed(
        Followed(ROLE._replace(name=str(n)), "child", "1") for n in range(MAX_LISTED + 1)
    )
    found, is_whole = parts.followed(lines)
    assert (len(found), is_whole) == (MAX_LISTED, False)
