"""Shows how runs go, in the status, Events and the log."""

from collections.abc import Callable

import structlog

from watchkeeper.controller.children.dependents import Dependents
from watchkeeper.controller.executor import Executor, Outcome
from watchkeeper.controller.record import run_once
from watchkeeper.controller.record.history import KEPT_REPORTED
from watchkeeper.controller.record.model import RanOnce
from watchkeeper.controller.runtime import FinishedRun
from watchkeeper.controller.status import readiness
from watchkeeper.controller.status.conditions import Status
from watchkeeper.controller.status.writer import ResourceGone, ResourceWriter
from watchkeeper.kube import codec
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import Obj, is_deleting
from watchkeeper.project.watches.model import Watch

log = structlog.get_logger("controller")


class StatusUpdater:
    def __init__(self, watch: Watch, executor: Executor) -> None:
        self._watch = watch
        self._executor = executor

    async def edit(self, writer: ResourceWriter, seen: Obj, edit: Callable[[Status], None]) -> None:
        if self._watch.manage_status:
            await writer.edit_status(edit, seen["metadata"].get("generation"))

    async def started(self, writer: ResourceWriter) -> None:
        def mark(status: Status) -> None:
            before = codec.snapshot(status.fields)
            readiness.mark_resumed(status)
            self._executor.mark_started(status)
            if codec.snapshot(status.fields) != before:  # RunInProgress alone is not worth a write.
                readiness.mark_started(status)

        await self.edit(writer, writer.resource, mark)

    async def waiting(self, writer: ResourceWriter, message: str) -> None:
        log.info(message)
        try:
            await self.edit(writer, writer.resource, lambda status: readiness.mark_waiting(status, message))
        except (KubeError, ResourceGone) as error:  # The run goes on, and its result will be written.
            log.warning("Cannot say what the run waits for", error=str(error))

    def finished(
        self, finished: FinishedRun, dependents: Dependents, ran_once: RanOnce | None, *, was_settled: bool
    ) -> Callable[[Status], None]:
        """Log the run, and return the edit that shows its result. `ran_once` is set if it spent `runOnce`."""
        run, outcome, mask = finished.run, finished.outcome, finished.run.session.ledger.mask
        _log_and_record_events(finished, was_settled)
        held_back = outcome.doubt if run.kept and not is_deleting(run.resource) else None
        remark = f", but nothing was pruned: {held_back}" if held_back else ""

        def mark(status: Status) -> None:
            before = {condition.get("type"): condition.get("message") for condition in status.conditions}
            self._executor.mark_finished(status, outcome)
            readiness.mark_resumed(status)
            readiness.mark_finished(status, outcome, readiness.SUCCESS_MESSAGE + remark)
            if dependents.knows_workloads:
                dependents.mark_health(status)
            for condition in status.conditions:
                message = condition.get("message")
                if isinstance(message, str) and message != before.get(condition.get("type")):
                    condition["message"] = mask(message)
            if ran_once:
                run_once.mark_done(status, ran_once)

        return mark

    def mark_spent(self, status: Status, ran_once: RanOnce) -> None:
        """Show a `runOnce` resource as done, even if its status was lost in a restore or a crash."""
        readiness.mark_resumed(status)
        if not readiness.shows_a_result(status):
            self._executor.mark_finished(status, Outcome())
            message = "Its one run succeeded before a restore or a restart, and is not repeated"
            readiness.mark_finished(status, Outcome(), f"{message}; {run_once.HOW_TO_ASK}")
        run_once.mark_done(status, ran_once)


def mark_unsure(status: Status) -> None:
    message = "It is not run, since it is a copy or a restore of one that has had its one run"
    readiness.mark_resumed(status)
    readiness.mark_finished(status, Outcome(f"{message}; {run_once.HOW_TO_ASK}", permanent=True))


def _log_and_record_events(finished: FinishedRun, was_settled: bool) -> None:
    run, failure = finished.run, finished.outcome.failure
    facts = {"job": run.id, "cause": "; ".join(map(str, run.causes)), "seconds": round(finished.seconds, 3)}
    is_routine = was_settled and all(cause.is_recheck for cause in run.causes)
    if not is_routine:
        for ref, reason in run.kept[:KEPT_REPORTED]:
            log.info(f"Kept {ref}", reason=reason)
            run.record_event("Normal", "Kept", f"Kept {ref}: {reason}")
    if failure is not None:
        log.error("Run failed", error=failure, **facts)
        run.record_event("Warning", readiness.FAILED, failure)
    elif is_deleting(run.resource):
        log.info("Finalized" if finished.outcome.is_complete else "Still finalizing", **facts)
    elif is_routine:
        log.debug("Run succeeded", **facts)
    else:
        log.info("Run succeeded", **facts)
        if not was_settled:
            run.record_event("Normal", readiness.SUCCEEDED, "The run succeeded")
