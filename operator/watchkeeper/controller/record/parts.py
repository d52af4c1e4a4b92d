"""The stored form of the record's smaller parts. A damaged part counts as absent."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from watchkeeper.controller.record.model import (
    MAX_LISTED,
    UNKNOWN,
    Followed,
    LastRun,
    PreviousSpec,
    Progress,
    RanOnce,
    ScheduleState,
    Timer,
    Turn,
)
from watchkeeper.kube.objects import GVK, Obj, Ref
from watchkeeper.support.cron import Cron
from watchkeeper.support.timestamps import timestamp

_DAMAGE = (AttributeError, KeyError, TypeError, ValueError, OverflowError)
_AND_MORE = "and more"


def kind_of(ref: Ref) -> str:
    return f"{ref.gvk.api_version}/{ref.gvk.kind}"


def ref_at(kind: str, place: str) -> Ref:
    return Ref(GVK.parse(*kind.rpartition("/")[::2]), *place.partition("/")[::2])


def encode_ref(ref: Ref) -> str:
    return f"{kind_of(ref)} {ref.namespace}/{ref.name}"


def ref(text: str) -> Ref:
    return ref_at(*text.partition(" ")[::2])


def encode_followed(objects: Iterable[Followed]) -> list[str]:
    lines = sorted(f"{encode_ref(each.ref)} {each.role} {each.stamp or UNKNOWN}" for each in objects)
    return lines if len(lines) <= MAX_LISTED else [*lines[:MAX_LISTED], _AND_MORE]


def followed(lines: list[str]) -> tuple[list[Followed], bool]:
    """Also tell whether those are all of them."""
    split = (line.rsplit(" ", 2) for line in lines[:MAX_LISTED])
    found = [Followed(ref(each[0]), *each[1:]) for each in split if len(each) == 3]
    return found, len(found) == len(lines)


def encode_last_run(last: LastRun) -> Obj:
    stored = last._asdict() | {"subject": last.subject.marker}
    return {key: value for key, value in stored.items() if value}


def last_run(stored: Any) -> LastRun | None:
    if not isinstance(stored, dict) or not (subject := RanOnce.parse(str(stored.get("subject")))):
        return None
    return LastRun(subject, *(str(stored.get(key, "")) for key in LastRun._fields[1:]))


def encode_turn(turn: Turn) -> Obj:
    times = {"since": turn.since, "deadline": turn.deadline}
    facts = {"rank": turn.rank, "before": turn.before, "wasWell": turn.was_well, "mayHalt": turn.may_halt}
    return {"revision": turn.revision} | times | facts


def turn(stored: Any) -> Turn | None:
    try:
        since, deadline = (
            timestamp(_moment(stored[key]), precision="milliseconds") for key in ("since", "deadline")
        )
        flags = bool(stored["wasWell"]), bool(stored["mayHalt"])
        return Turn(
            str(stored["revision"]), since, deadline, int(stored["rank"]), str(stored["before"]), *flags
        )
    except _DAMAGE:
        return None


def encode_progress(progress: Progress) -> Obj:
    stored = {
        "subject": progress.subject,
        "failures": progress.failures,
        "refused": progress.is_refused,
        "hasInputs": progress.has_inputs,
        "waiting": progress.waiting,
        "since": progress.since,
        "watching": list(progress.watching),
        "next": (timer := progress.timer)
        and {"cause": str(timer.cause), "milliseconds": round(timer.seconds * 1000), "at": timer.at},
    }
    return {key: value for key, value in stored.items() if value}


def progress(stored: Any) -> Progress:
    try:
        timer = stored.get("next")
        return Progress(
            str(stored.get("subject", "")),
            max(int(stored.get("failures", 0)), 0),
            bool(stored.get("refused")),
            bool(stored.get("hasInputs")),
            str(stored.get("waiting", "")),
            timestamp(_moment(stored["since"])) if "since" in stored else "",
            tuple(map(str, stored.get("watching", ()))),
            Timer(str(timer["cause"]), timer["milliseconds"] / 1000, str(timer["at"])) if timer else None,
        )
    except _DAMAGE:
        return Progress()


def encode_schedule(state: ScheduleState) -> Obj:
    stored = {"line": state.cron.line, "timeZone": state.cron.zone, "last": timestamp(state.last)}
    return stored | {"due": timestamp(state.due)} if state.due else stored


def schedule(stored: Any) -> ScheduleState | None:
    """The line is not checked here. The operator only compares it with the one that it works out itself."""
    try:
        cron = Cron(str(stored["line"]), str(stored["timeZone"]))
        return ScheduleState(
            cron, _moment(stored["last"]), _moment(stored["due"]) if "due" in stored else None
        )
    except _DAMAGE:
        return None


def previous_spec(stored: Any) -> PreviousSpec | None:
    match stored:
        case {"name": str(name), "spec": dict(spec)}:
            return PreviousSpec(name, spec)
    return None


def _moment(text: str) -> datetime:
    moment = datetime.fromisoformat(text).astimezone(UTC)
    if not 1970 <= moment.year <= 9000:  # Counting on from there could pass the end of the calendar.
        raise ValueError(text)
    return moment
