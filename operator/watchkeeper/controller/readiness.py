"""The conditions that every backend shares: Ready and Paused."""

from watchkeeper.controller.annotations import PAUSED
from watchkeeper.controller.backend import Outcome
from watchkeeper.controller.status import ConditionStatus, Status
from watchkeeper.kube.objects import Obj

# A Ready condition with any other reason is the content's own, and is left alone.
IN_PROGRESS, WAITING, SUCCEEDED, FAILED, REFUSED = OUR_REASONS = (
    "RunInProgress",
    "RunWaiting",
    "RunSucceeded",
    "RunFailed",
    "RunRefused",
)


def is_settled(resource: Obj) -> bool:
    """Tell whether the status says that this generation has had its successful run."""
    status = Status.of(resource)
    ready = status.condition("Ready")
    if ready is not None and ready.get("reason") in OUR_REASONS:
        return ready["reason"] == SUCCEEDED and ready.get("observedGeneration") in (status.generation, None)
    if "observedGeneration" in status.fields:
        return bool(status.fields["observedGeneration"] == status.generation)
    return bool(status.conditions)  # Upstream has run it.


def generation_last_tried(resource: Obj) -> int | None:
    """None if no run has started. A strict schema may drop the number; then the current one is assumed."""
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


def mark_finished(status: Status, outcome: Outcome) -> None:
    if outcome.failure is None:
        _set_ready(status, "True", SUCCEEDED, "The last run succeeded")
    else:
        _set_ready(status, "False", REFUSED if outcome.permanent else FAILED, outcome.failure)
    if status.generation is not None:
        status.fields["observedGeneration"] = status.generation


def mark_paused(status: Status) -> None:
    status.set_condition("Paused", "True", "PausedByAnnotation", f"No runs until {PAUSED} is removed")


def mark_resumed(status: Status) -> None:
    if (status.condition("Paused") or {}).get("reason") == "PausedByAnnotation":
        status.remove_condition("Paused")


def _set_ready(status: Status, value: ConditionStatus, reason: str, message: str) -> None:
    ready = status.condition("Ready")
    if ready is None or ready.get("reason") in OUR_REASONS:
        status.set_condition("Ready", value, reason, message, observedGeneration=status.generation)
