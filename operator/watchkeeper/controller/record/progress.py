"""How far a resource has come with its present spec: its failures, its wait or its refusal. No I/O."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from watchkeeper.controller.decision import Decision, Ending
from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.controller.record.model import Progress, RanOnce, Timer, digest_of
from watchkeeper.controller.status.conditions import shorten
from watchkeeper.kube.objects import Obj, is_deleting
from watchkeeper.support.errors import abridged
from watchkeeper.support.timestamps import timestamp

_MESSAGE_CHARACTERS = 400
_WATCHED_NAMED = 10
_REQUESTS = {Reason.CREATED, Reason.UPDATED, Reason.REQUESTED, Reason.RELOADED, Reason.ROLLOUT}
_INPUTS = {Reason.READ_CHANGED, Reason.TRIGGER}


def current(progress: Progress, resource: Obj, revision: str) -> Progress:
    """A new spec, `reconcile-at`, a deletion and new content each start afresh."""
    return progress if progress.subject and progress.subject == _subject(resource, revision) else Progress()


def after_run(
    old: Progress,
    decision: Decision,
    resource: Obj,
    revision: str,
    now: datetime,
    *,
    watched: Iterable[object] = (),
    has_inputs: bool = False,
) -> Progress:
    """`has_inputs` says that the run depended on more than the resource and the content."""
    due = decision.next_run
    timer = Timer(due.reason, due.after, timestamp(now + timedelta(seconds=due.after))) if due else None
    if decision.is_done:
        return Progress(timer=timer)
    new = Progress(_subject(resource, revision), decision.failures, timer=timer)
    if decision.ending is Ending.WAITING:
        names = tuple(abridged(sorted(map(str, watched)), _WATCHED_NAMED))
        return waiting(new._replace(since=old.since, watching=names), decision.ready.message, now)
    if decision.ending is Ending.REFUSED and not decision.reopens:
        return new._replace(is_refused=True, has_inputs=has_inputs and not decision.is_out_of_retries)
    return new


def waiting(progress: Progress, message: str, now: datetime) -> Progress:
    since = progress.since or timestamp(now)
    return progress._replace(waiting=shorten(message, _MESSAGE_CHARACTERS), since=since)


def recalled(stored: Progress) -> Progress:
    """Return what holds after a restart. A refusal's inputs may have changed while nobody watched them."""
    return stored._replace(is_refused=False) if stored.has_inputs else stored


def refusal_stands(progress: Progress, causes: Sequence[Cause]) -> bool:
    reopening = _REQUESTS | _INPUTS if progress.has_inputs else _REQUESTS
    return progress.is_refused and not any(cause.reason in reopening for cause in causes)


def _subject(resource: Obj, revision: str) -> str:
    return digest_of([RanOnce.of(resource).marker, is_deleting(resource), revision])
