"""The conditions that every backend shares: Ready and Paused."""

from watchkeeper.controller.annotations import PAUSED
from watchkeeper.controller.executor import Outcome
from watchkeeper.controller.status.conditions import ConditionStatus, Status
from watchkeeper.kube.objects import Obj

# A Ready condition with any other reason is the content's own, and is left alone.
OUR_REASONS = ("RunInProgress", "RunWaiting", "RunSucceeded", "RunFailed", "RunRefused")
IN_PROGRESS, WAITING, SUCCEEDED, FAILED, REFUSED = OUR_REASONS
SUCCESS_MESSAGE = "The last run succeeded"


def is_settled(resource: Obj) -> bool:
    """Tell whether the status says that this generation has had its successful run."""
    status = Status.of(resource)
    ready = status.condition("Ready")
    if ready is not None and ready.get("reason") in OUR_REASONS:
        return ready["reason"] == SUCCEEDED and ready.get("observedGeneration") in (status.generation, None)
    if "observedGeneration" in status.fields:
        return bool(status.fields["observedGeneration"] == status.generation)
    return bool(status.conditions)  # Upstream's operators write conditions and no generation.


def generation_last_tried(resource: Obj) -> int | None:
    """Return None if no run has started, and the current generation if a schema dropped the number."""
    status = Status.of(resource)
    ready = status.condition("Ready")
    finished = status.fields.get("observedGeneration", status.generation if ready else None)
    tried: int | None = (ready or {}).get("observedGeneration", finished)
    return tried


def mark_started(status: Status) -> None:
    ready = status.condition("Ready")
    if ready is None or ready.get("observedGeneration") not in (status.generation, None):
        _set_ready(status, "Unknown", IN_PROGRESS, "The first run of this generation has started")


def mark_waiting(status: Status, message: str) -> None:
    _set_ready(status, "False", WAITING, message)


def mark_finished(status: Status, outcome: Outcome, success: str = SUCCESS_MESSAGE) -> None:
    if outcome.failure is None:
        _set_ready(status, "True", SUCCEEDED, success)
    else:
        _set_ready(status, "False", REFUSED if outcome.permanent else FAILED, outcome.failure)
    if status.generation is not None:
        status.fields["observedGeneration"] = status.generation


def shows_a_result(status: Status) -> bool:
    """Tell whether Ready is that of a finished run of this generation, or the content's own."""
    ready = status.condition("Ready")
    if ready is None or ready.get("reason") not in OUR_REASONS:
        return ready is not None
    is_current = ready.get("observedGeneration") in (status.generation, None)
    return is_current and ready["reason"] not in (IN_PROGRESS, WAITING)


def mark_paused(status: Status) -> None:
    status.set_condition("Paused", "True", "PausedByAnnotation", f"No runs until {PAUSED} is removed")


def mark_resumed(status: Status) -> None:
    if (status.condition("Paused") or {}).get("reason") == "PausedByAnnotation":
        status.remove_condition("Paused")


def _set_ready(status: Status, value: ConditionStatus, reason: str, message: str) -> None:
    ready = status.condition("Ready")
    if ready is None or ready.get("reason") in OUR_REASONS:
        status.set_condition("Ready", value, reason, message, observedGeneration=status.generation)
