"""Writes what a run leaves on its resource. A failure here hides no result, and repeats no run.

What cannot be written stays in memory, counts as if it had been, and is tried again by itself.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import orjson
import structlog

from watchkeeper.controller.annotations import HISTORY
from watchkeeper.controller.children.changes import HISTORY_FIELD
from watchkeeper.controller.state import Report, ResourceState
from watchkeeper.controller.status.conditions import Status
from watchkeeper.controller.status.events import EventRecorder
from watchkeeper.controller.status.writer import ResourceWriter
from watchkeeper.kube.errors import ApiError, KubeError
from watchkeeper.kube.objects import Obj, Ref, annotations
from watchkeeper.support.backoff import backoff

log = structlog.get_logger("controller")

_FIRST_RETRY_SECONDS = 0.5
_LONGEST_RETRY_SECONDS = 60.0
_REFUSALS = (400, 403, 413, 422)


class Bookkeeper:
    def __init__(self, events: EventRecorder, retry: Callable[[Ref], None], *, manage_status: bool) -> None:
        self._events = events
        self._retry = retry
        self._manage_status = manage_status
        self._history_fits_status = manage_status

    def add(self, resource: Obj, memory: ResourceState, report: Report) -> None:
        in_status = self._history_fits_status and HISTORY not in annotations(memory.as_recorded(resource))
        if report.history and not in_status:
            memory.note(resource, {HISTORY: orjson.dumps(report.history).decode()})
            report = Report(report.mark, report.generation)
        memory.unreported = report if self._manage_status else None

    async def write(self, writer: ResourceWriter, memory: ResourceState) -> None:
        """Raises only ResourceGone. Annotations go first, so that Ready is the last write of a run."""
        errors = [await self._annotate(writer, memory), await self._report(writer, memory)]
        if memory.unwritten and not any(errors):  # The status had no room for the history.
            errors.append(await self._annotate(writer, memory))
        if memory.write_retry:
            memory.write_retry.cancel()
        if not (error := next(filter(None, errors), None)):
            memory.write_failures, memory.write_retry = 0, None
            return
        memory.write_failures += 1
        pause = backoff(memory.write_failures, first=_FIRST_RETRY_SECONDS, longest=_LONGEST_RETRY_SECONDS)
        ref = Ref.of(writer.resource)
        memory.write_retry = asyncio.get_running_loop().call_later(pause, self._retry, ref)
        if memory.write_failures == 1:
            missing = ", ".join([*memory.unwritten, *(["the status"] if memory.unreported else [])])
            message = f"Cannot write {missing} of {ref}; it is kept in memory and tried again: {error}"
            log.warning(message)
            self._events.record(writer.resource, "Warning", "NotRecorded", message)

    async def _annotate(self, writer: ResourceWriter, memory: ResourceState) -> KubeError | None:
        keys = list(memory.unwritten)
        try:
            await _write_annotations(writer, memory, keys)
        except KubeError as error:
            if len(keys) > 1 and _is_refusal(error):  # A small one may still fit, or be allowed.
                for key in keys:
                    with suppress(KubeError):
                        await _write_annotations(writer, memory, [key])
            return error if memory.unwritten else None
        return None

    async def _report(self, writer: ResourceWriter, memory: ResourceState) -> KubeError | None:
        if (report := memory.unreported) is None:
            return None

        def mark(status: Status, *, with_history: bool) -> None:
            if memory.unreported is report:  # Otherwise a newer run began while this write was under way.
                report.mark(status)
                if with_history and report.history:
                    status.fields[HISTORY_FIELD] = report.history

        try:
            try:
                await writer.edit_status(lambda status: mark(status, with_history=True), report.generation)
            except ApiError as error:
                if not report.history or not _is_refusal(error):
                    raise
                await writer.edit_status(lambda status: mark(status, with_history=False), report.generation)
        except KubeError as error:
            return error
        if memory.unreported is report:
            memory.unreported = None
            if report.history and HISTORY_FIELD not in Status.of(writer.resource).fields:
                self._history_fits_status = False
                memory.note(writer.resource, {HISTORY: orjson.dumps(report.history).decode()})
        return None


async def _write_annotations(writer: ResourceWriter, memory: ResourceState, keys: list[str]) -> None:
    sent: dict[str, str] = {}

    def patch(_: Obj) -> Obj:
        sent.clear()
        sent.update({key: memory.unwritten[key] for key in keys if key in memory.unwritten})
        return {"metadata": {"annotations": sent}} if sent else {}

    await writer.edit_metadata(patch)
    for key, value in sent.items():
        if memory.unwritten.get(key) == value:
            del memory.unwritten[key]


def _is_refusal(error: KubeError) -> bool:
    return isinstance(error, ApiError) and error.status in _REFUSALS
