"""Shows how runs go, in the status."""

from collections.abc import Callable
from dataclasses import replace

import structlog

from watchkeeper.controller.children.dependents import Dependents
from watchkeeper.controller.decision import SUCCESS_MESSAGE, Decision, decide
from watchkeeper.controller.executor import Executor, Outcome
from watchkeeper.controller.record import run_once
from watchkeeper.controller.record.model import RanOnce
from watchkeeper.controller.runtime import FinishedRun
from watchkeeper.controller.status import readiness
from watchkeeper.controller.status.conditions import Status
from watchkeeper.controller.status.writer import ResourceGone, ResourceWriter
from watchkeeper.kube import codec
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import Obj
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
        decision = decide(Outcome(waiting=message))
        try:
            await self.edit(writer, writer.resource, lambda status: readiness.mark(status, decision))
        except (KubeError, ResourceGone) as error:  # The run goes on, and its result will be written.
            log.warning("Cannot say what the run waits for", error=str(error))

    def finished(
        self, finished: FinishedRun, dependents: Dependents, ran_once: RanOnce | None, remark: str
    ) -> Callable[[Status], None]:
        """Return the edit that shows the run's result. `ran_once` is set if it spent `runOnce`."""
        run, outcome, mask = finished.run, finished.outcome, finished.run.session.ledger.mask
        held_back = outcome.doubt if run.kept and not run.finalizing else None
        remarks = ", and ".join(filter(None, (remark, held_back and f"nothing was pruned: {held_back}")))
        decision = finished.decision
        if decision.is_done and remarks:
            decision = _saying(decision, f"{SUCCESS_MESSAGE}, but {remarks}")

        def mark(status: Status) -> None:
            before = {condition.get("type"): condition.get("message") for condition in status.conditions}
            self._executor.mark_finished(status, outcome)
            readiness.mark_resumed(status)
            readiness.mark_finished(status, decision)
            if run.deselected and decision.is_done:
                readiness.mark_deselected(status)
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
            readiness.mark_finished(status, _saying(decide(Outcome()), f"{message}; {run_once.HOW_TO_ASK}"))
        run_once.mark_done(status, ran_once)


def mark_unsure(status: Status) -> None:
    message = "It is not run, since it is a copy or a restore of one that has had or begun its one run"
    readiness.mark_resumed(status)
    readiness.mark_finished(status, decide(Outcome(f"{message}; {run_once.HOW_TO_ASK}", permanent=True)))


def _saying(decision: Decision, message: str) -> Decision:
    return replace(decision, ready=decision.ready._replace(message=message))
