"""The condition UpToDate, which says where a resource stands in a rollout. No I/O."""

from watchkeeper.controller.rollout.standing import UP_TO_DATE, Rank, Stage, Standing
from watchkeeper.controller.status.conditions import Condition, Status
from watchkeeper.kube.objects import GVK

CURRENT, AWAITING, HALTED, PAUSED = "RevisionCurrent", "AwaitingTurn", "RolloutHalted", "ResourcePaused"
UNDER_WAY, FAILED, TIMED_OUT = "TurnUnderWay", "TurnFailed", "TurnTimedOut"
BEHIND = (AWAITING, HALTED, PAUSED)
_OUR_REASONS = (CURRENT, *BEHIND, UNDER_WAY, FAILED, TIMED_OUT)


def condition_for(standing: Standing, now: float, revision: str, gvk: GVK, *, is_halted: bool) -> Condition:
    """No message names or counts other resources, which may be another tenant's and change all the time."""
    command = f"`operator rollout status {gvk.kind.lower()}`"
    halts = "which halts the rollout"
    match standing.at(now):
        case Stage.DONE:
            return Condition("True", CURRENT, f"It has had its run of revision {revision}")
        case Stage.PAUSED:
            return Condition(
                "False", PAUSED, f"The rollout of revision {revision} passes over it while it is paused"
            )
        case Stage.UPDATING:
            return Condition(
                "Unknown", UNDER_WAY, f"Its turn for revision {revision} lasts until it is done and up"
            )
        case Stage.FAILED:
            return Condition(
                "Unknown",
                FAILED,
                f"Its run of revision {revision} failed, {halts}; see Ready, and {command}",
            )
        case Stage.TIMED_OUT:
            return Condition(
                "Unknown",
                TIMED_OUT,
                f"It was not up in time on revision {revision}, {halts}; see Healthy, and {command}",
            )
    if is_halted:
        return Condition("False", HALTED, f"The rollout of revision {revision} is halted; see {command}")
    last = ", which comes last since it is not healthy" if standing.rank == Rank.UNHEALTHY else ""
    return Condition("False", AWAITING, f"It waits for its turn for revision {revision}{last}")


def reason_shown(status: Status) -> str | None:
    return (status.condition(UP_TO_DATE) or {}).get("reason")


def mark(status: Status, wanted: Condition | None) -> None:
    """None removes the condition. One of the content's own is left alone."""
    if status.condition(UP_TO_DATE) and reason_shown(status) not in _OUR_REASONS:
        return
    if wanted:
        status.set_condition(UP_TO_DATE, *wanted)
    else:
        status.remove_condition(UP_TO_DATE)
