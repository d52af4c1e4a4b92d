"""How a run changes the history. No I/O."""

from dataclasses import replace

from watchkeeper.controller.children.dependents import Dependents
from watchkeeper.controller.decision import RESULTS, Ending, result_of
from watchkeeper.controller.queue.causes import Reason
from watchkeeper.controller.record import parts, restart
from watchkeeper.controller.record.model import MAX_LISTED, History, LastRun, Progress
from watchkeeper.controller.runtime import FinishedRun
from watchkeeper.controller.status.conditions import shorten
from watchkeeper.kube.objects import Obj, Ref
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.ledger import Action, Entry
from watchkeeper.support.errors import abridged
from watchkeeper.support.timestamps import timestamp

KEPT_REPORTED = 20  # An object that is kept comes up again in every run, so only this many are named.
_TASKS_KEPT = 3
_MESSAGE_CHARACTERS = 400
_TIMERS = (Reason.PERIOD, Reason.STARTUP, Reason.REQUEUE)


def next_history(
    old: History,
    finished: FinishedRun,
    progress: Progress,
    watch: Watch,
    dependents: Dependents,
    revision: str,
    keep: int,
    triggers: str = "",
) -> History:
    """A run that found nothing new is not listed if a timer started it, or if it goes on waiting.

    Then only what a restart must know makes a new History, so two resources that wait for each other rest.
    """
    if not keep:
        return old
    run, outcome, ledger = finished.run, finished.outcome, finished.run.session.ledger
    result, decision = RESULTS[finished.decision.ending], finished.decision
    seen = ledger.objects.items()
    came_or_went = (entry.created or (_was_deleted(entry) and ref in old.owns) for ref, entry in seen)
    changed = run.deleted or dependents.rewrote_any or any(came_or_went)
    as_before = not old.runs or old.runs[0]["result"] == result
    as_before = as_before and progress._replace(timer=None) == old.progress._replace(timer=None)
    if run.deselected:
        old = replace(old, last=None)  # If it is selected again, it must run even after a restart.
    elif not run.finalizing:
        old = _for_restart(old, finished, watch, dependents, revision, triggers)
    is_routine = decision.ending is Ending.WAITING or all(cause.reason in _TIMERS for cause in run.causes)
    if as_before and not changed and is_routine:
        return old

    summary: Obj = {
        "startedAt": timestamp(finished.started_at),
        "milliseconds": round(finished.seconds * 1000),
        "causes": [str(cause) for cause in run.causes],
        "result": result,
    }
    if not decision.is_done:
        summary["message"] = shorten(decision.ready.message, _MESSAGE_CHARACTERS)
    if run.deleted:
        summary["deleted"] = _with_reasons(run.deleted, MAX_LISTED)
    if run.kept:
        summary["kept"] = _with_reasons(run.kept, KEPT_REPORTED)
    if slowest := sorted(outcome.tasks, key=lambda task: -task.seconds)[:_TASKS_KEPT]:
        named = ((task.seconds, shorten(ledger.mask(task.name), 120)) for task in slowest)
        summary["slowest"] = [f"{round(seconds * 1000)}ms {name}" for seconds, name in named]
    if steps := [each for each in run.steps if each.name]:
        summary["steps"] = [
            f"{each.name}: {result_of(each)} after {round(each.seconds * 1000)}ms" for each in steps
        ]
    owns, reads = _objects(finished, old, dependents) if ledger.objects else (old.owns, old.reads)
    return replace(
        old, runs=[summary, *old.runs][:keep], owns=owns, reads=reads, entry=_entry(watch), progress=progress
    )


def _for_restart(
    old: History, finished: FinishedRun, watch: Watch, dependents: Dependents, revision: str, triggers: str
) -> History:
    resource, turn = finished.run.resource, old.turn if watch.rollout else None
    last = LastRun(restart.subject_of(resource), revision, restart.notes_of(watch, resource), triggers)
    if turn:
        last = last._replace(turn=turn.since, before="" if turn.before == revision else turn.before)
    elif old.last and old.last.revision == revision:
        last = last._replace(turn=old.last.turn, before=old.last.before)
    new = replace(old, last=last, turn=turn)
    if finished.decision.is_done:
        new = replace(new, revision=revision, followed=parts.encode_followed(dependents.followed()))
    return old if new == old else new


def _entry(watch: Watch) -> Obj:
    if watch.content is None:
        return {"steps": [{"name": step.step} | _entry(step) for step in watch.steps]}
    return {"content": watch.content.key} | watch.content.backend().recorded(watch)


def _with_reasons(verdicts: list[tuple[Ref, str]], most: int) -> list[str]:
    return abridged([shorten(f"{ref}: {reason}", _MESSAGE_CHARACTERS) for ref, reason in verdicts], most)


def _objects(finished: FinishedRun, old: History, dependents: Dependents) -> tuple[list[Ref], list[Ref]]:
    """Amend the lists: a failed run may have seen little, and a chart's repair looks only at what changed."""
    owner, is_complete = dependents.owner, finished.decision.is_complete
    owns, reads = (
        {ref for ref in part if not is_complete or ref in dependents.tracked}
        for part in (old.owns, old.reads)
    )
    for ref, entry in finished.run.session.ledger.objects.items():
        if ref == owner.ref or ref.gvk.kind == "Event":
            continue
        if entry.obj or _was_deleted(entry):
            owns.discard(ref)
            reads.discard(ref)
        if ref not in owns and not _was_deleted(entry):
            (owns if entry.obj and owner.owns(entry.obj) else reads).add(ref)
    return list(owns), list(reads)


def _was_deleted(entry: Entry) -> bool:
    return Action.DELETED in entry.actions and not entry.obj
