"""Writes the record and a run's result. A failure here hides no result, and repeats no run.

What cannot be written stays pending, counts as if it had been written, and is tried again with no run.
"""

import functools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import structlog

from watchkeeper.controller.annotations import RAN_ONCE, RECORD, RECORD_FIELD, RECORDS
from watchkeeper.controller.record import storage
from watchkeeper.controller.record.model import History, Record
from watchkeeper.controller.status.conditions import Status
from watchkeeper.controller.status.events import EventRecorder
from watchkeeper.controller.status.writer import ResourceWriter
from watchkeeper.kube.errors import ApiError, KubeError
from watchkeeper.kube.objects import Obj, Ref, annotations, without

log = structlog.get_logger("controller")

_REFUSALS = (400, 403, 413, 422)
_FAILURES = (KubeError, storage.NewerFormat)


@dataclass(slots=True)
class Pending:
    """What has yet to be written to one resource."""

    parts: dict[str, Any] = field(default_factory=dict)  # New values for fields of Record.
    result: Callable[[Status], None] | None = None  # Puts the last run's result in the status.
    generation: int | None = None  # The generation that the last run saw.
    is_failing: bool = False

    def record(self, resource: Obj) -> Record:
        """Return the record as it will be once everything is written."""
        return storage.read_record(resource)._replace(**self.parts)

    def update(self, record: Record, **parts: Any) -> None:
        """Have those parts written that differ from the record's."""
        for part, value in parts.items():
            if value is not (old := getattr(record, part)) and value != old:
                self.parts[part] = value

    def also(self, edit: Callable[[Status], None]) -> None:
        """Have the status written with this edit, after that of any result that is not written yet."""
        earlier = self.result

        def both(status: Status) -> None:
            if earlier:
                earlier(status)
            edit(status)

        self.result = both

    def restore(self, old: Obj) -> None:
        """Have the annotations' parts of the record written again, as they were in `old`."""
        record = storage.read_record(old)
        lost = without(record._asdict(), "is_damaged") | {
            "history": record.history.in_annotation and record.history
        }
        self.parts = {part: value for part, value in lost.items() if value} | self.parts


def lost_record(old: Obj, new: Obj) -> bool:
    """Tell whether an edit removed the record's annotations, other than by migrating format 1."""
    had, has = annotations(old), annotations(new)
    return any(key in had and key not in has for key in ((RAN_ONCE,) if RECORD in has else RECORDS))


class RecordWriter:
    def __init__(self, events: EventRecorder, *, manage_status: bool) -> None:
        self._events = events
        self._status_has_room = manage_status  # This is learned once for the kind.

    async def write(self, writer: ResourceWriter, pending: Pending) -> bool:
        """Tell whether everything is written. Raises only ResourceGone."""
        if not self._status_has_room and (history := pending.parts.get("history")):
            pending.parts["history"] = replace(history, in_annotation=True)
        # Annotations go first, so that Ready is the last write of a run.
        errors = [await _annotate(writer, pending), await self._write_status(writer, pending)]
        if not any(errors):  # The status may have had no room for the history.
            errors.append(await _annotate(writer, pending))
        if (error := next(filter(None, errors), None)) and not pending.is_failing:
            left = [name for name, due in ((RECORD, pending.parts), ("the status", pending.result)) if due]
            missing = f"{' and '.join(left)} of {Ref.of(writer.resource)}"
            message = f"Cannot write {missing}; it is kept in memory and tried again: {error}"
            log.warning(message)
            self._events.record(writer.resource, "Warning", "NotRecorded", message)
        pending.is_failing = error is not None
        return error is None

    async def _write_status(self, writer: ResourceWriter, pending: Pending) -> KubeError | None:
        if (result := pending.result) is None:
            return None
        history: History | None = pending.parts.get("history")
        encoded = storage.encode_history(history) if history and not history.in_annotation else None

        def mark(status: Status, history: Obj | None = None) -> None:
            if pending.result is result:  # Otherwise a newer run began while this write was under way.
                result(status)
                if history:
                    storage.put_in_status(status, history)

        try:
            try:
                await writer.edit_status(functools.partial(mark, history=encoded), pending.generation)
            except ApiError as error:
                if not encoded or not _is_refusal(error):
                    raise
                await writer.edit_status(mark, pending.generation)
        except KubeError as error:
            return error
        if pending.result is result:
            pending.result, stored = None, Status.of(writer.resource).fields.get(RECORD_FIELD)
            if encoded and stored == encoded:
                pending.parts.pop("history", None)
            elif history and encoded:
                self._status_has_room = self._status_has_room and stored is not None
                pending.parts["history"] = replace(history, in_annotation=True)
        return None


async def _annotate(writer: ResourceWriter, pending: Pending) -> Exception | None:
    def left() -> list[str]:
        return [part for part, value in pending.parts.items() if part != "history" or value.in_annotation]

    try:
        if parts := left():
            await _write_parts(writer, pending, parts)
    except _FAILURES as error:
        if not _is_refusal(error):
            return error
        with suppress(*_FAILURES):  # Something smaller may still fit, or be allowed.
            await writer.annotate(lambda resource: storage.for_rollback(resource, pending.record(resource)))
        for part in parts if len(parts) > 1 else ():
            with suppress(*_FAILURES):
                await _write_parts(writer, pending, [part])
        return error if left() else None
    return None


async def _write_parts(writer: ResourceWriter, pending: Pending, parts: list[str]) -> None:
    sent: dict[str, Any] = {}

    def wanted(resource: Obj) -> dict[str, str | None]:
        nonlocal sent  # A run may end while a retry is under way, so each attempt takes the newest values.
        sent = {part: pending.parts[part] for part in parts if part in pending.parts}
        return storage.annotations_for(resource, storage.read_record(resource)._replace(**sent))

    await writer.annotate(wanted)
    for part, value in sent.items():
        if pending.parts.get(part) is value:
            del pending.parts[part]


def _is_refusal(error: Exception) -> bool:
    if isinstance(error, ApiError):
        return error.status in _REFUSALS
    return isinstance(error, storage.NewerFormat)
