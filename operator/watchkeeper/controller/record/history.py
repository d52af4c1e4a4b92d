"""The last runs of a resource and what they touched, for `operator explain` and for Healthy after a restart.

They are kept on the resource, so they outlive the operator's pod, and exactly those who may read the
resource may read them. In the status they cost no write of their own; where the CRD's schema has no
room for them, they go into an annotation.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from watchkeeper.controller.annotations import HISTORY
from watchkeeper.controller.children.changes import HISTORY_FIELD
from watchkeeper.controller.children.dependents import Dependents
from watchkeeper.controller.queue.causes import Reason
from watchkeeper.controller.runtime import FinishedRun
from watchkeeper.controller.status.conditions import Status, shorten
from watchkeeper.kube.objects import GVK, Obj, Ref, annotations
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.ledger import Action, Entry
from watchkeeper.support.timestamps import timestamp

_FORMAT = 1
_STEPS_KEPT = 3
_OBJECTS_KEPT = 100
_MESSAGE_CHARACTERS = 400
REFUSALS_TOLD = 20  # An object that is kept comes up again in every run.
_TIMERS = (Reason.PERIOD, Reason.STARTUP, Reason.REQUEUE)


def read_history(resource: Obj) -> Obj:
    """Return `runs`, newest first, and `owns` and `reads`. What can't be understood counts as none."""
    stored: Any = Status.of(resource).fields.get(HISTORY_FIELD)
    try:
        stored = stored or orjson.loads(annotations(resource).get(HISTORY) or "{}")
        if stored["format"] == _FORMAT and all(isinstance(run["result"], str) for run in stored["runs"]):
            return dict(stored)
    except (ValueError, TypeError, KeyError):
        pass
    return {"format": _FORMAT, "runs": []}


def next_history(
    old: Obj, finished: FinishedRun, watch: Watch, dependents: Dependents, *, keep: int
) -> Obj | None:
    """Return None for a timer's run that found nothing new: at rest, nothing is written."""
    run, outcome, ledger = finished.run, finished.outcome, finished.run.session.ledger
    result = (
        "failed"
        if outcome.failure is not None
        else "succeeded"
        if outcome.requeue_after is None
        else "requeued"
    )
    changed = dependents.rewrote_any or any(
        entry.created or (_was_deleted(entry) and ref in objects_in(old, "owns"))
        for ref, entry in ledger.objects.items()
    )
    changed = changed or bool(run.deleted)
    as_before = not old["runs"] or old["runs"][0]["result"] == result
    if not keep or (as_before and not changed and all(cause.reason in _TIMERS for cause in run.causes)):
        return None

    record: Obj = {
        "startedAt": timestamp(finished.started_at),
        "milliseconds": round(finished.seconds * 1000),
        "causes": [str(cause) for cause in run.causes],
        "result": result,
    }
    if outcome.failure is not None:
        record["message"] = shorten(outcome.failure, _MESSAGE_CHARACTERS)
    if run.deleted:
        record["deleted"] = _with_reasons(run.deleted, _OBJECTS_KEPT)
    if run.kept:
        record["kept"] = _with_reasons(run.kept, REFUSALS_TOLD)
    if slowest := sorted(outcome.steps, key=lambda step: -step.seconds)[:_STEPS_KEPT]:
        record["slowest"] = [
            f"{round(step.seconds * 1000)}ms {shorten(ledger.mask(step.name), 120)}" for step in slowest
        ]
    assert watch.content is not None
    history = old | {"runs": [record, *old["runs"]][:keep], "content": watch.content.key}
    history |= watch.content.backend().recorded(watch)
    if ledger.objects:
        history |= _objects(finished, old, dependents)
    return history


def _with_reasons(verdicts: list[tuple[Ref, str]], most: int) -> list[str]:
    texts = [shorten(f"{ref}: {reason}", _MESSAGE_CHARACTERS) for ref, reason in verdicts[:most]]
    return texts + ([f"and {more} more"] if (more := len(verdicts) - len(texts)) else [])


def _objects(finished: FinishedRun, old: Obj, dependents: Dependents) -> Mapping[str, list[str]]:
    """Amend the lists: a failed run may have seen little, and a chart's repair looks only at what changed."""
    owner, is_complete = dependents.owner, finished.outcome.is_complete
    owns, reads = (
        {ref for ref in objects_in(old, part) if not is_complete or ref in dependents.tracked}
        for part in ("owns", "reads")
    )
    for ref, entry in finished.run.session.ledger.objects.items():
        if ref == owner.ref or ref.gvk.kind == "Event":
            continue
        if entry.obj or _was_deleted(entry):
            owns.discard(ref)
            reads.discard(ref)
        if ref not in owns and not _was_deleted(entry):
            (owns if entry.obj and owner.owns(entry.obj) else reads).add(ref)
    return {"owns": _encode_refs(owns), "reads": _encode_refs(reads)}


def _was_deleted(entry: Entry) -> bool:
    return Action.DELETED in entry.actions and not entry.obj


def _encode_refs(refs: Iterable[Ref]) -> list[str]:
    texts = (f"{ref.gvk.api_version}/{ref.gvk.kind} {ref.namespace}/{ref.name}" for ref in refs)
    return sorted(texts)[:_OBJECTS_KEPT]


def objects_in(history: Obj, part: str) -> list[Ref]:
    """`part` is `owns` or `reads`."""
    listed = history.get(part)
    return [_decode_ref(str(text)) for text in listed[:_OBJECTS_KEPT]] if isinstance(listed, list) else []


def _decode_ref(text: str) -> Ref:
    kind, _, place = text.partition(" ")
    (api_version, _, kind), (namespace, _, name) = kind.rpartition("/"), place.partition("/")
    return Ref(GVK.parse(api_version, kind), namespace, name)
