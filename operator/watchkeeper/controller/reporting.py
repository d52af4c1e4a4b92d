"""Tells how runs go: in the status, the history, Events and the log."""

from collections.abc import Callable

import orjson
import structlog

from watchkeeper.controller import health, readiness
from watchkeeper.controller.annotations import HISTORY
from watchkeeper.controller.backend import Backend
from watchkeeper.controller.changes import HISTORY_FIELD
from watchkeeper.controller.dependents import Dependents
from watchkeeper.controller.history import next_history, read_history
from watchkeeper.controller.runtime import FinishedRun
from watchkeeper.controller.status import Status
from watchkeeper.controller.writer import ResourceGone, ResourceWriter
from watchkeeper.kube import codec
from watchkeeper.kube.errors import ApiError, KubeError
from watchkeeper.kube.objects import Obj, annotations, is_deleting
from watchkeeper.watches.model import Watch

log = structlog.get_logger("controller")


class Reporter:
    def __init__(self, watch: Watch, backend: Backend, runs_kept: int) -> None:
        self._watch = watch
        self._backend = backend
        self._runs_kept = 0 if watch.gvk.is_built_in else runs_kept  # Such objects are other people's.
        self._history_fits_status = watch.manage_status

    async def edit(self, writer: ResourceWriter, seen: Obj, edit: Callable[[Status], None]) -> None:
        if self._watch.manage_status:
            await writer.edit_status(edit, seen["metadata"].get("generation"))

    async def started(self, writer: ResourceWriter) -> None:
        def mark(status: Status) -> None:
            before = codec.snapshot(status.fields)
            readiness.mark_resumed(status)
            self._backend.mark_started(status)
            if codec.snapshot(status.fields) != before:  # Not worth a write of its own.
                readiness.mark_started(status)

        await self.edit(writer, writer.resource, mark)

    async def waiting(self, writer: ResourceWriter, message: str) -> None:
        log.info(message)
        try:
            await self.edit(writer, writer.resource, lambda status: readiness.mark_waiting(status, message))
        except (KubeError, ResourceGone) as error:  # The run goes on, and its result will be written.
            log.warning("Cannot say what the run waits for", error=str(error))

    async def finished(
        self, writer: ResourceWriter, finished: FinishedRun, dependents: Dependents, *, was_settled: bool
    ) -> None:
        run, outcome, mask = finished.run, finished.outcome, finished.run.session.ledger.mask
        _log_and_record_event(finished, was_settled)
        history = next_history(
            read_history(writer.resource), finished, self._watch, dependents, keep=self._runs_kept
        )

        def mark(status: Status) -> None:
            before = {condition.get("type"): condition.get("message") for condition in status.conditions}
            self._backend.mark_finished(status, outcome)
            readiness.mark_resumed(status)
            readiness.mark_finished(status, outcome)
            if dependents.knows_workloads:
                health.mark(status, dependents.problems())
            for condition in status.conditions:
                message = condition.get("message")
                if isinstance(message, str) and message != before.get(condition.get("type")):
                    condition["message"] = mask(message)
            if history and in_status:
                status.fields[HISTORY_FIELD] = history

        in_status = self._history_fits_status and HISTORY not in annotations(writer.resource)
        if history and not in_status:
            await self._annotate(writer, history)  # First, so that Ready is the last write of a run.
        await self.edit(writer, run.resource, mark)
        if history and in_status and HISTORY_FIELD not in Status.of(writer.resource).fields:
            self._history_fits_status = False
            await self._annotate(writer, history)

    async def _annotate(self, writer: ResourceWriter, history: Obj) -> None:
        try:
            await writer.annotate(HISTORY, orjson.dumps(history).decode())
        except ApiError as error:  # Someone's admission rule must not make a good run fail.
            log.debug("Cannot keep the run's history", error=str(error))


def _log_and_record_event(finished: FinishedRun, was_settled: bool) -> None:
    run, failure = finished.run, finished.outcome.failure
    facts = {"job": run.id, "cause": "; ".join(map(str, run.causes)), "seconds": round(finished.seconds, 3)}
    if failure is not None:
        log.error("Run failed", error=failure, **facts)
        run.record_event("Warning", readiness.FAILED, failure)
    elif is_deleting(run.resource):
        log.info("Finalized" if finished.outcome.is_complete else "Still finalizing", **facts)
    elif was_settled and all(cause.is_recheck for cause in run.causes):
        log.debug("Run succeeded", **facts)
    else:
        log.info("Run succeeded", **facts)
        if not was_settled:
            run.record_event("Normal", readiness.SUCCEEDED, "The run succeeded")
