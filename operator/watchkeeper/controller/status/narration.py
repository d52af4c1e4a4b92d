"""Tells how a run went, in the log and in Events."""

from datetime import datetime

import structlog

from watchkeeper.controller.decision import FAILED, SUCCEEDED, WAITING, Ending
from watchkeeper.controller.record.history import KEPT_REPORTED
from watchkeeper.controller.record.model import Progress
from watchkeeper.controller.runtime import FinishedRun
from watchkeeper.controller.status.events import EventRecorder
from watchkeeper.kube.objects import Obj, Ref
from watchkeeper.support.timestamps import timestamp

log = structlog.get_logger("controller")


def narrate(
    finished: FinishedRun, before: Progress, after: Progress, scheduled: datetime | None, was_settled: bool
) -> None:
    """`scheduled` is the next time of the resource's schedule."""
    run, decision, message = finished.run, finished.decision, finished.decision.ready.message
    facts = {"job": run.id, "cause": "; ".join(map(str, run.causes)), "seconds": round(finished.seconds, 3)}
    if times := list(filter(None, (after.timer and after.timer.at, scheduled and timestamp(scheduled)))):
        facts["next_run"] = min(times)
    is_routine = was_settled and not run.deleted and all(cause.is_recheck for cause in run.causes)
    if not is_routine:
        for ref, reason in run.kept[:KEPT_REPORTED]:
            log.info(f"Kept {ref}", reason=reason)
            run.record_event("Normal", "Kept", f"Kept {ref}: {reason}")
    if decision.ending is Ending.WAITING:
        is_news = after.waiting != before.waiting
        (log.info if is_news else log.debug)("Waiting", reason=message, since=after.since, **facts)
        if is_news:
            run.record_event("Normal", WAITING, message)
    elif not decision.is_done:
        refused = {"refused": True} if decision.ending is Ending.REFUSED else {}
        log.error("Run failed", error=message, **refused, **facts)
        run.record_event("Warning", FAILED, message)
    elif run.finalizing:
        log.info("Finalized" if decision.is_complete else "Still finalizing", **facts)
    elif is_routine:
        log.debug("Run succeeded", **facts)
    else:
        log.info("Run succeeded", **facts)
        if not was_settled:
            run.record_event("Normal", SUCCEEDED, "The run succeeded")


def warn(events: EventRecorder, resource: Obj, reason: str, message: str) -> None:
    ref = Ref.of(resource)  # A watch may call this, whose log names no resource.
    log.warning(message, kind=ref.gvk.kind, namespace=ref.namespace, name=ref.name)
    events.record(resource, "Warning", reason, message)
