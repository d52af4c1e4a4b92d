"""Where the record is stored, and in what form. No I/O.

The history goes into the status, where it costs no write of its own. The inventory, the `runOnce` run, the
schedule and the previous spec must survive a restore, which drops the status, so they go into an annotation.
So does the history if the status has no room for it. Both places hold the same format, each with the keys of
its parts.

Format 1 had an annotation for each part. All three are still read and merged in, since the release that wrote
them may have run again, after a rollback.
"""

from typing import Any

import orjson

from watchkeeper.controller.annotations import HISTORY, INVENTORY, RAN_ONCE, RECORD, RECORD_FIELD
from watchkeeper.controller.record import parts, run_once
from watchkeeper.controller.record.model import MAX_INVENTORY, MAX_LISTED, History, Inventory, RanOnce, Record
from watchkeeper.controller.status.conditions import Status
from watchkeeper.kube import codec
from watchkeeper.kube.objects import Obj, Ref, annotations, without

FORMAT = 2
_KEYS = (
    "format",
    "runs",
    "owns",
    "reads",
    "revision",
    "inventory",
    "ranOnce",
    "begun",
    "progress",
    "schedule",
    "previousSpec",
    "last",
    "followed",
    "turn",
)


class NewerFormat(Exception):
    """A later version of Watchkeeper wrote the annotation, so this one must leave it as it is."""


def read_record(resource: Obj) -> Record:
    """Merge all that is stored. A part that is damaged, or of a newer format, counts as absent."""
    notes, status = annotations(resource), Status.of(resource)
    ours = _load(notes.get(RECORD))
    stored = ours if ours.get("format") == FORMAT else {}

    sources = (_load(notes.get(HISTORY)), True), (stored, True), (status.fields.get(RECORD_FIELD), False)
    histories = [found for each in sources if (found := _history(*each))] or [History()]
    history = max(histories, key=lambda each: [str(run.get("startedAt")) for run in each.runs[:1]])

    inventories = [_inventory(stored.get("inventory", {}))]
    if INVENTORY in notes:
        inventories.append(_inventory(_load(notes[INVENTORY]).get("v1")))
    inventory = {uid: ref for each in inventories for uid, ref in (each or {}).items()}

    once = _ran_once(resource, stored.get("ranOnce"), run_once.shown_in(status))
    is_unreadable = RECORD in notes and not stored and not _is_newer(ours)
    return Record(
        history,
        inventory,
        once,
        is_damaged=is_unreadable or None in inventories,
        schedule=parts.schedule(stored.get("schedule")),
        previous_spec=parts.previous_spec(stored.get("previousSpec")),
        begun=_marked_run(stored.get("begun")),
    )


def annotations_for(resource: Obj, record: Record) -> dict[str, str | None]:
    """Return the annotations that store the record; None removes one. Raises NewerFormat."""
    if _is_newer(_load(annotations(resource).get(RECORD))):
        raise NewerFormat(f"a newer Watchkeeper wrote {RECORD}; upgrade, or remove that annotation")
    stored: Obj = encode_history(record.history) if record.history.in_annotation else {"format": FORMAT}
    # Past the limit the newest objects are left out, since the next whole run shows those again.
    for uid, ref in list(record.inventory.items())[: 2 * MAX_INVENTORY]:
        of_kind = stored.setdefault("inventory", {}).setdefault(parts.kind_of(ref), {})
        of_kind[f"{ref.namespace}/{ref.name}"] = uid
    for key, run in (("ranOnce", record.ran_once), ("begun", record.begun)):
        if run:
            stored[key] = {"marker": run.marker, "digest": run.digest}
    if record.schedule:
        stored["schedule"] = parts.encode_schedule(record.schedule)
    if record.previous_spec:
        stored["previousSpec"] = record.previous_spec._asdict()
    # Left in place, format 1's inventory would go stale, and after a rollback its readers would prune from it
    # with no deletion check. Without it, they prune only what their own runs have touched.
    replaced = {HISTORY: None, INVENTORY: None}
    return {RECORD: codec.snapshot(stored).decode()} | replaced | for_rollback(resource, record)


def for_rollback(resource: Obj, record: Record) -> dict[str, str | None]:
    """Return what format 1's readers need so that they repeat no `runOnce` run after a rollback.

    They compare the marker with the resource exactly, so it must follow the removal of `reconcile-at`.
    """
    if (done := record.ran_once) is None:
        return {}
    now = RanOnce.of(resource)
    return {RAN_ONCE: (now if done.covers(now) else done).marker}


def encode_history(history: History) -> Obj:
    stored = history.entry | {"format": FORMAT, "runs": history.runs}
    for key, refs in (("owns", history.owns), ("reads", history.reads)):
        if refs:
            stored[key] = sorted(map(parts.encode_ref, refs))[:MAX_LISTED]
    if progress := parts.encode_progress(history.progress):
        stored["progress"] = progress
    if history.last:
        stored["last"] = parts.encode_last_run(history.last)
    if history.followed:
        stored["followed"] = history.followed
    if history.turn:
        stored["turn"] = parts.encode_turn(history.turn)
    return stored | {"revision": history.revision} if history.revision else stored


def put_in_status(status: Status, history: Obj) -> None:
    if not _is_newer(status.fields.get(RECORD_FIELD)):
        status.fields[RECORD_FIELD] = history


def _load(text: str | None) -> Obj:
    try:
        stored = orjson.loads(text) if text else {}
    except ValueError:
        return {}
    return stored if isinstance(stored, dict) else {}


def _is_newer(stored: Any) -> bool:
    return isinstance(stored, dict) and isinstance(stored.get("format"), int) and stored["format"] > FORMAT


def _history(stored: Any, in_annotation: bool) -> History | None:
    if not isinstance(stored, dict) or stored.get("format") not in (1, FORMAT):
        return None
    runs = stored.get("runs")
    if not isinstance(runs, list) or not all(
        isinstance(run, dict) and isinstance(run.get("result"), str) for run in runs
    ):
        return None
    owns, reads = _refs(stored.get("owns")), _refs(stored.get("reads"))
    entry = without(stored, *_KEYS)
    progress = parts.progress(stored.get("progress"))
    followed = stored.get("followed", [])
    return History(
        runs,
        owns,
        reads,
        str(stored.get("revision", "")),
        entry,
        in_annotation,
        progress,
        parts.last_run(stored.get("last")) if isinstance(followed, list) else None,
        list(map(str, followed[: MAX_LISTED + 1])) if isinstance(followed, list) else [],
        parts.turn(stored["turn"]) if "turn" in stored else None,
    )


def _refs(texts: Any) -> list[Ref]:
    listed = texts[:MAX_LISTED] if isinstance(texts, list) else ()
    return [parts.ref(str(text)) for text in listed]


def _inventory(stored: Any) -> Inventory | None:
    try:
        refs = {
            str(uid): parts.ref_at(kind, place)
            for kind, each in stored.items()
            for place, uid in each.items()
        }
    except AttributeError:
        return None
    return {uid: ref for uid, ref in refs.items() if ref.name}


def _marked_run(stored: Any) -> RanOnce | None:
    if not isinstance(stored, dict):
        return None
    return RanOnce.parse(str(stored.get("marker")), str(stored.get("digest")))


def _ran_once(resource: Obj, stored: Any, shown: RanOnce | None) -> RanOnce | None:
    ours = _marked_run(stored)
    marked = RanOnce.parse(annotations(resource).get(RAN_ONCE, ""))
    if ours and marked and ours.covers(marked):
        marked = None  # It is the copy that `for_rollback` made. Any other is from a later run.
    if not (ours or marked or shown):
        return None
    now = RanOnce.of(resource)
    return next((each for each in (marked, ours, shown) if each and each.covers(now)), marked or ours)
