"""The conditions that every backend shares: Ready, Reconciling, Stalled and Paused."""

from collections.abc import Container, Mapping

from watchkeeper.controller.annotations import PAUSED
from watchkeeper.controller.decision import (
    FAILED,
    IN_PROGRESS,
    REFUSED,
    RUN_WAITING,
    SUCCEEDED,
    WAITING,
    Decision,
)
from watchkeeper.controller.status.conditions import Condition, Status
from watchkeeper.kube.objects import Obj

TYPES = ("Ready", "Reconciling", "Stalled")
_DESELECTED = "Deselected"
_OUR_REASONS = (IN_PROGRESS, RUN_WAITING, SUCCEEDED, FAILED, REFUSED, _DESELECTED)
_NO_GENERATION = -1  # A CRD may give this as a default, so that kstatus waits for the first run.


def ours(status: Status, type_: str) -> Obj | None:
    """Return the condition, unless it is absent or the content's own."""
    found = status.condition(type_) or {}
    if type_ == "Ready" and found.get("reason") == WAITING:
        # Content may well use this reason too, so ours is told by the Reconciling that goes with it.
        twin = status.condition("Reconciling") or {}
        return (
            found
            if (twin.get("reason"), twin.get("message")) == (RUN_WAITING, found.get("message"))
            else None
        )
    return found if found.get("reason") in _OUR_REASONS else None


def is_settled(resource: Obj) -> bool:
    """Tell whether the status says that this generation has had its successful run."""
    status = Status.of(resource)
    if ready := ours(status, "Ready"):
        return ready["reason"] == SUCCEEDED and _is_current(status, ready)
    if "observedGeneration" in status.fields:
        return bool(status.fields["observedGeneration"] == status.generation)
    return bool(status.conditions)  # Upstream's operators write conditions and no generation.


def generation_last_tried(resource: Obj) -> int | None:
    """Return None if no run has started, and the current generation if a schema dropped the number."""
    status = Status.of(resource)
    ready = status.condition("Ready")
    finished = status.fields.get("observedGeneration", status.generation if ready else None)
    tried: int | None = (ready or {}).get("observedGeneration", finished)
    return None if tried == _NO_GENERATION else tried


def generation_last_finished(status: Status) -> object:
    found = status.fields.get("observedGeneration")
    return None if found == _NO_GENERATION else found


def mark_started(status: Status) -> None:
    ready = status.condition("Ready")
    if ready is None or not _is_current(status, ready):
        started = Condition("Unknown", IN_PROGRESS, "The first run of this generation has started")
        _set(status, "Ready", started)
        _set(status, "Reconciling", started._replace(status="True"))
        _set(status, "Stalled", None)


def mark(status: Status, decision: Decision) -> None:
    ready = decision.ready
    if ready.reason == WAITING and not _may_set(status, "Reconciling"):
        ready = ready._replace(reason=RUN_WAITING)  # Without its twin, it would pass for the content's own.
    _set(status, "Ready", ready, overrule=not decision.keeps_own_ready)
    _set(status, "Reconciling", decision.reconciling)
    _set(status, "Stalled", decision.stalled)


def mark_finished(status: Status, decision: Decision) -> None:
    mark(status, decision)
    if status.generation is not None:
        status.fields["observedGeneration"] = status.generation


def mark_reconcilers(status: Status, conditions: Mapping[str, Condition], kept: Container[str]) -> None:
    """Show how each of several reconcilers ended, and remove the conditions of those that are gone."""
    for type_ in [str(each.get("type")) for each in status.conditions]:
        if type_.endswith("Ready") and type_ != "Ready" and type_ not in kept and ours(status, type_):
            status.remove_condition(type_)
    for type_, wanted in conditions.items():
        # The reason Waiting alone would pass for the content's own.
        shown = wanted._replace(reason=RUN_WAITING) if wanted.reason == WAITING else wanted
        _set(status, type_, shown, overrule=shown.status != "True")


def mark_deselected(status: Status) -> None:
    ready = Condition("False", _DESELECTED, "It no longer matches the operator's selector")
    _set(status, "Ready", ready, overrule=True)


def carry_forward(status: Status, first: int, last: int) -> None:
    """Let a done run stand for a later generation, which differs in nothing that matters to it."""
    if (ready := ours(status, "Ready")) is None or ready["reason"] == SUCCEEDED:
        for holder in (status.fields, *status.conditions):
            if holder.get("observedGeneration") in range(first, last):
                holder["observedGeneration"] = last


def shows_a_result(status: Status) -> bool:
    """Tell whether Ready is that of a finished run of this generation, or the content's own."""
    if (ready := ours(status, "Ready")) is None:
        return status.condition("Ready") is not None
    return _is_current(status, ready) and ready["reason"] != IN_PROGRESS and not shows_a_wait(status)


def shows_a_refusal(status: Status) -> bool:
    found = filter(None, (ours(status, type_) for type_ in TYPES))
    return any(each["reason"] == REFUSED and _is_current(status, each) for each in found)


def shows_a_wait(status: Status) -> bool:
    return (ours(status, "Ready") or {}).get("reason") in (WAITING, RUN_WAITING)


def mark_paused(status: Status) -> None:
    status.set_condition("Paused", "True", "PausedByAnnotation", f"No runs until {PAUSED} is removed")


def shows_a_pause(status: Status) -> bool:
    return (status.condition("Paused") or {}).get("reason") == "PausedByAnnotation"


def mark_resumed(status: Status) -> None:
    if shows_a_pause(status):
        status.remove_condition("Paused")


def _is_current(status: Status, condition: Obj) -> bool:
    return condition.get("observedGeneration") in (status.generation, None)


def _may_set(status: Status, type_: str) -> bool:
    return type_ not in status.refused_types and (
        status.condition(type_) is None or bool(ours(status, type_))
    )


def _set(status: Status, type_: str, wanted: Condition | None, *, overrule: bool = False) -> None:
    if not overrule and not _may_set(status, type_):
        return
    if wanted is None:
        status.remove_condition(type_)
    else:
        status.set_condition(type_, *wanted, observedGeneration=status.generation)
