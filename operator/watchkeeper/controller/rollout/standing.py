"""Where one resource stands in a rollout, by its record and its status alone. No I/O."""

import math
from datetime import datetime, timedelta
from enum import IntEnum, StrEnum
from typing import NamedTuple

from watchkeeper.controller.annotations import PAUSED, RESUME_ROLLOUT, is_set
from watchkeeper.controller.decision import IN_PROGRESS, RESULTS, Ending
from watchkeeper.controller.record.model import History, Turn
from watchkeeper.controller.status import readiness
from watchkeeper.controller.status.conditions import Status
from watchkeeper.kube.objects import Obj, annotations, is_deleting, labels
from watchkeeper.kube.selectors import Selector
from watchkeeper.support.timestamps import timestamp

UP_TO_DATE = "UpToDate"
_NO_CANARY = Selector()


class Stage(StrEnum):
    PENDING = "pending"
    UPDATING = "updating"
    FAILED = "failed"
    TIMED_OUT = "timedOut"
    PAUSED = "paused"  # It would be at one of the stages above.
    DONE = "upToDate"


class Rank(IntEnum):
    """Each begins once those before it are through."""

    RESCUE = 0  # An earlier rollout left it unhealthy, or it is unhealthy and goes back.
    CANARY = 1
    REST = 2
    UNHEALTHY = 3  # It can't show whether the revision is good, so it waits until others have.


class Standing(NamedTuple):
    stage: Stage
    rank: int = Rank.REST
    deadline: float = math.inf  # Unix time.
    may_halt: bool = True

    def at(self, now: float) -> Stage:
        """A turn that can't halt the rollout stops counting when its time is up."""
        if self.stage is not Stage.UPDATING or now < self.deadline:
            return self.stage
        return Stage.TIMED_OUT if self.may_halt else Stage.DONE


DONE = Standing(Stage.DONE)


def standing_of(resource: Obj, history: History, revision: str, canary: Selector = _NO_CANARY) -> Standing:
    turn = history.turn
    if is_deleting(resource):
        return DONE
    if turn and turn.revision == revision:
        found = _in_turn(resource, history, turn)
    elif turn is None and (revision_tried(history) == revision or _is_new(resource, history)):
        return DONE
    else:
        found = Standing(Stage.PENDING, _rank(resource, history, revision, canary))
    return Standing(Stage.PAUSED) if found is not DONE and is_set(resource, PAUSED) else found


def new_turn(
    resource: Obj, history: History, revision: str, rank: int, now: datetime, seconds: float
) -> Turn:
    """One that a turn broke may halt the next rollout too, so that bad revisions in a row don't add up."""
    old, is_up = history.turn, is_well(resource, history)
    since, deadline = (
        timestamp(each, precision="milliseconds") for each in (now, now + timedelta(seconds=seconds))
    )
    was_well = is_up or bool(old and old.was_well and (old.may_halt or since < old.deadline))
    may_halt = is_up or (was_well and not _goes_back(history, revision))
    before = old.before if old else revision_tried(history)
    return Turn(revision, since, deadline, int(rank), before, was_well, may_halt)


def turn_left(resource: Obj, history: History) -> Turn | None:
    """Return what stays of the turn, now that the status shows the last run and the workloads."""
    turn = history.turn
    if turn is None or not _has_run(history, turn):
        return turn
    if turn.rank == Rank.UNHEALTHY or is_well(resource, history):
        return None
    # It stays as a sign that this resource is to go first next time.
    return turn._replace(was_well=False, may_halt=False) if is_resumed(resource, turn.revision) else turn


def is_resumed(resource: Obj, revision: str) -> bool:
    return annotations(resource).get(RESUME_ROLLOUT, "").strip() == revision


def is_well(resource: Obj, history: History) -> bool:
    status = Status.of(resource)
    shown = (status.condition(type_) or {} for type_ in ("Ready", "Healthy"))
    return not history.progress.subject and all(each.get("status", "True") == "True" for each in shown)


def revision_tried(history: History) -> str:
    """It is empty if release 0.1.0 or another operator made the last run."""
    return history.last.revision if history.last else history.revision


def _in_turn(resource: Obj, history: History, turn: Turn) -> Standing:
    may_halt, has_run = turn.may_halt and not is_resumed(resource, turn.revision), _has_run(history, turn)
    if has_run and not may_halt:
        return DONE
    has_failed = has_run and any(run["result"] == RESULTS[Ending.FAILED] for run in history.runs[:1])
    deadline = datetime.fromisoformat(turn.deadline).timestamp()
    return Standing(Stage.FAILED if has_failed else Stage.UPDATING, turn.rank, deadline, may_halt)


def _has_run(history: History, turn: Turn) -> bool:
    return history.last is not None and history.last.turn == turn.since


def _rank(resource: Obj, history: History, revision: str, canary: Selector) -> Rank:
    if history.turn and history.turn.rank != Rank.UNHEALTHY:
        return Rank.RESCUE
    if not is_well(resource, history):
        return Rank.RESCUE if _goes_back(history, revision) else Rank.UNHEALTHY
    return Rank.CANARY if canary.requirements and canary.matches(labels(resource)) else Rank.REST


def _goes_back(history: History, revision: str) -> bool:
    latest = history.turn or history.last
    return latest is not None and latest.before == revision


def _is_new(resource: Obj, history: History) -> bool:
    """No operator has finished a run of it. A restored one may have the record of another UID."""
    if history.last:
        return history.last.subject.uid != str(resource["metadata"].get("uid"))
    status = Status.of(resource)
    if history.runs or readiness.generation_last_finished(status) is not None:
        return False
    is_starting = (readiness.ours(status, "Ready") or {}).get("reason") == IN_PROGRESS
    return is_starting or all(each.get("type") in ("Paused", UP_TO_DATE) for each in status.conditions)
