"""What `up local` adds to the operator's log for a person: what was created, and when it is up."""

import contextvars

import structlog

from watchkeeper.controller.runtime import FinishedRun, Runtime
from watchkeeper.kube.objects import Obj, Ref, condition
from watchkeeper.sandbox.missing_kinds import advice_for

log = structlog.get_logger("local")


def narrate(runtime: Runtime, *, in_sandbox: bool) -> None:
    runtime.run_listeners.append(_log_created)
    runtime.resource_listeners.append(_log_health)
    if in_sandbox:
        runtime.run_listeners.append(_log_advice)


def _log_created(finished: FinishedRun) -> None:
    for ref, entry in finished.run.session.ledger.objects.items():
        if entry.created and entry.obj and ref.gvk.kind != "Event":
            log.info(f"Created {ref}")


def _log_advice(finished: FinishedRun) -> None:
    if (failure := finished.outcome.failure) and (advice := advice_for(failure)):
        log.warning(advice)


def _log_health(old: Obj, new: Obj) -> None:
    before, now = (condition(each, "Healthy") or {} for each in (old, new))
    if now and any(now.get(key) != before.get(key) for key in ("status", "message")):
        state = "Healthy" if now.get("status") == "True" else f"not Healthy: {now.get('message')}"
        # In the context of a run, the line would name the resource twice.
        contextvars.Context().run(log.info, f"{Ref.of(new)} is {state}")
