"""ansible-operator's three conditions: Running, Successful and Failure."""

from typing import Any

from watchkeeper.controller.status import readiness
from watchkeeper.controller.status.conditions import ConditionStatus, Status

Recap = dict[str, Any] | None


def mark_started(status: Status) -> None:
    # While the spec is the same, the last success still stands.
    if status.generation is None or status.fields.get("observedGeneration") != status.generation:
        _turn_off(status, "Successful")
    if not shows_a_start(status):
        _rewrite(status, "Running", "True", "Running", "Running reconciliation")


def shows_a_start(status: Status) -> bool:
    return _is(status, "Running", "True", "Running")


def mark_succeeded(status: Status, recap: Recap) -> None:
    """A run that changed nothing leaves the conditions as they are, so the status is not written."""
    if not _is(status, "Running", "True", "Successful") or (recap and recap["changed"]):
        _rewrite(status, "Running", "True", "Successful", "Awaiting next reconciliation", recap)
    if not _is(status, "Successful", "True", "Successful"):
        _rewrite(status, "Successful", "True", "Successful", "Last reconciliation succeeded")
    if not _is(status, "Failure", "False", ""):
        _rewrite(status, "Failure", "False", "", "")


def mark_waiting(status: Status) -> None:
    """Running stays as the run's start left it, as upstream has it, so a run that waits on writes nothing."""
    _turn_off(status, "Successful")
    if status.condition("Failure") and not _is(status, "Failure", "False", ""):
        _rewrite(status, "Failure", "False", "", "")
    mark_started(status)


def mark_failed(status: Status, message: str, recap: Recap) -> None:
    _turn_off(status, "Running")
    _rewrite(status, "Failure", "True", "Failed", message, recap)
    if recap is None:  # Ansible did not finish, so the last reason and message stay.
        _turn_off(status, "Successful")
    elif not _is(status, "Successful", "False", ""):
        _rewrite(status, "Successful", "False", "", "")


def _is(status: Status, type_: str, value: ConditionStatus, reason: str) -> bool:
    found = status.condition(type_) or {}
    return found.get("status") == value and found.get("reason", "") == reason


def _turn_off(status: Status, type_: str) -> None:
    if (old := status.condition(type_)) and old.get("status") != "False":
        reason, message = old.get("reason", ""), old.get("message", "")
        _rewrite(status, type_, "False", reason, message, old.get("ansibleResult"))


def _rewrite(
    status: Status, type_: str, value: ConditionStatus, reason: str, message: str, recap: Recap = None
) -> None:
    status.set_condition(type_, value, reason, message, ansibleResult=recap)
    # Scripts pick conditions by index, so keep upstream's order: the last one rewritten, and then ours.
    for moved in (status.condition(type_), *(readiness.ours(status, each) for each in readiness.TYPES)):
        if moved is not None:
            status.fields["conditions"].remove(moved)
            status.fields["conditions"].append(moved)
