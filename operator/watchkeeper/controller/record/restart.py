"""`runOnStart: changed`: whether a resource needs its start-up run, and when its next one is due. No I/O."""

import hashlib
from datetime import datetime

from watchkeeper.controller.annotations import RECONCILE_AT, RECORDS
from watchkeeper.controller.decision import NextRun
from watchkeeper.controller.queue.causes import Reason
from watchkeeper.controller.record.model import UNKNOWN, History, RanOnce, Timer, digest_of
from watchkeeper.controller.status import readiness
from watchkeeper.kube.objects import Obj, annotations, without
from watchkeeper.project.watches.model import Watch

# A period is up to this much longer, so that resources that started together drift apart.
PERIOD_SPREAD = 0.05


def subject_of(resource: Obj) -> RanOnce:
    """Unlike `RanOnce.of`, it makes no digest, since a restored resource must run again."""
    metadata, request = resource["metadata"], annotations(resource).get(RECONCILE_AT, "")
    return RanOnce(metadata["uid"], str(metadata.get("generation")), request)


def handled(resource: Obj, history: History) -> RanOnce:
    """Return what the last run was for. Where the record doesn't say, the status has the generation."""
    now = subject_of(resource)
    if history.last and history.last.subject.uid == now.uid:
        return history.last.subject
    return now._replace(generation=str(readiness.generation_last_tried(resource) or now.generation))


def notes_of(watch: Watch, resource: Obj) -> str:
    return digest_of(without(annotations(resource), *RECORDS)) if watch.watch_annotations_changes else ""


def is_done(history: History, uid: str) -> bool:
    """Tell whether the last run was done, and was not that of a resource from which this one was restored."""
    return history.last is not None and history.last.subject.uid == uid and not history.progress.subject


def is_as_recorded(watch: Watch, resource: Obj, history: History, revision: str, triggers: str = "") -> bool:
    """Tell whether the last run was done, and was for this very resource and content."""
    last = history.last
    if last is None or history.progress.subject or last.revision != revision:
        return False
    if history.turn and history.turn.since != last.turn:  # A run of that turn may have been cut off.
        return False
    if triggers == UNKNOWN or triggers != last.triggers:
        return False
    return last.subject.covers(subject_of(resource)) and last.notes == notes_of(watch, resource)


def next_run(timer: Timer | None, period: float, uid: str, now: float) -> NextRun | None:
    """Return what is left of the recorded timer, or 0 for an overdue requeue. `now` is Unix time."""
    ended = _end_of_run(timer)
    if timer and timer.cause == Reason.REQUEUE:
        return NextRun(Reason.REQUEUE, min(max(ended + timer.seconds - now, 0.0), timer.seconds))
    if not period:
        return None
    share = int.from_bytes(hashlib.sha256(uid.encode()).digest()[:4]) / 2**32
    stretched = period * (1 + PERIOD_SPREAD * share)
    if 0 < (left := ended + stretched - now) <= stretched + 1:  # The recorded time is in whole seconds.
        return NextRun(Reason.PERIOD, left)
    # Re-checks that find nothing are not recorded, so the last one is unknown. Each resource then has its own
    # moment in the period, which is the same after every restart, so that no number of them puts it off.
    return NextRun(Reason.PERIOD, period - (now - share * period) % period)


def _end_of_run(timer: Timer | None) -> float:
    try:
        return datetime.fromisoformat(timer.at).timestamp() - timer.seconds if timer else 0.0
    except (ValueError, OverflowError):
        return 0.0
