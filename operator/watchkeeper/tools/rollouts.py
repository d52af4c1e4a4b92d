"""`operator rollout`: how far a revision has got, from the records on the resources themselves.

Like `explain`, it asks only the API server, with the caller's own credentials.
"""

import time
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from watchkeeper.controller.annotations import RESUME_ROLLOUT, STEERING
from watchkeeper.controller.record.model import History
from watchkeeper.controller.record.storage import read_record
from watchkeeper.controller.rollout import condition
from watchkeeper.controller.rollout.standing import Stage, is_well, revision_tried, standing_of
from watchkeeper.controller.rollout.waves import HALTING
from watchkeeper.controller.status.conditions import Status, shorten
from watchkeeper.kube.client import Client, connect
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.kube.errors import ApiError, KubeError, suppress_status
from watchkeeper.kube.objects import GVK, Obj, Ref, annotations, is_deleting, without
from watchkeeper.support.errors import UserError, abridged
from watchkeeper.support.terminal import printable

_LINES_SHOWN = 20
_MESSAGE_CHARACTERS = 300
_WORDS = {
    Stage.DONE: "up to date",
    Stage.UPDATING: "in their turn",
    Stage.FAILED: "failed",
    Stage.TIMED_OUT: "timed out",
    Stage.PENDING: "pending",
    Stage.PAUSED: "paused",
}


class Scope(NamedTuple):
    kind: str
    namespace: str  # It is empty for all.
    selector: str


class Member(NamedTuple):
    """As much of a resource as a rollout goes by, since there may be many thousands."""

    resource: Obj
    history: History

    @classmethod
    def of(cls, resource: Obj) -> "Member":
        history, status = read_record(resource).history, Status.of(resource).fields
        steering = {
            key: value for key, value in annotations(resource).items() if key in (*STEERING, RESUME_ROLLOUT)
        }
        slim = {key: resource[key] for key in ("apiVersion", "kind")}
        slim["metadata"] = without(resource["metadata"], "managedFields") | {"annotations": steering}
        slim["status"] = {key: status[key] for key in ("conditions", "observedGeneration") if key in status}
        return cls(slim, replace(history, runs=history.runs[:1], owns=[], reads=[], followed=[]))


async def status(source: CredentialSource, scope: Scope) -> Obj:
    async with _reading(source, scope) as (_, found):
        return found


async def resume(source: CredentialSource, scope: Scope) -> Obj:
    """Let the rollout go on past the resources that halt it now. They stay as they are."""
    async with _reading(source, scope) as (client, found):
        gvk, resumed = GVK.parse(found["apiVersion"], found["kind"]), []
        for each in (each for each in found["resources"] if each["stage"] in HALTING):
            patch = {"metadata": {"annotations": {RESUME_ROLLOUT: found["revision"]}}}
            with suppress_status(404):
                await client.patch(Ref(gvk, each["namespace"], each["name"]), patch)
                resumed.append(each)
        return without(found, "state", "counts", "resources") | {"resumed": resumed}


def summarize(gvk: GVK, members: list[Member], now: float) -> Obj:
    revision = latest_revision(each.history for each in members)
    rows = [_row(each, revision, now) for each in members]
    counts = Counter(row["stage"] for row in rows)
    state = "progressing" if counts[Stage.PENDING] or counts[Stage.UPDATING] else "complete"
    order = [*HALTING, Stage.UPDATING, Stage.DONE, Stage.PAUSED, Stage.PENDING]
    notable = (row for row in rows if row["stage"] is not Stage.DONE or not row["healthy"])
    return {
        "apiVersion": gvk.api_version,
        "kind": gvk.kind,
        "revision": revision or None,
        "state": "halted" if any(counts[stage] for stage in HALTING) else state,
        "counts": {"total": len(rows)} | {stage.value: counts[stage] for stage in _WORDS},
        "resources": sorted(notable, key=lambda row: order.index(row["stage"])),
    }


def latest_revision(histories: Iterable[History]) -> str:
    """The operator's revision is that of the turn or the run that began last."""
    begun = [(0.0, "")]
    for history in histories:
        times = [(str(run.get("startedAt")), revision_tried(history)) for run in history.runs[:1]]
        for at, revision in [(history.turn.since, history.turn.revision)] if history.turn else times:
            with suppress(ValueError, OverflowError):
                begun.append((datetime.fromisoformat(at).timestamp() if revision else 0.0, revision))
    return max(begun)[1]


def status_as_text(found: Obj) -> str:
    counts, kind = found["counts"], found["kind"]
    if not found["revision"]:
        cause = "there are none" if not counts["total"] else "none has a run on record"
        return f"No revision of {kind} is known, since {cause}."
    tally = ", ".join(f"{counts[stage]} {word}" for stage, word in _WORDS.items() if counts[stage])
    lines = [f"The rollout of {kind} to revision {found['revision']} is {found['state']}: {tally}."]
    shown = [_line(row) for row in found["resources"] if row["stage"] != Stage.PENDING]
    lines += ["", *(f"  {line}" for line in abridged(shown, _LINES_SHOWN))] if shown else []
    if found["state"] == "halted":
        lines += [
            "",
            "It goes on once these are up. Ship a fix or the old content, or go on without them:",
            f"  operator rollout resume {kind.lower()}",
        ]
    return printable("\n".join(lines))


def resumed_as_text(found: Obj) -> str:
    if not found["resumed"]:
        return f"No {found['kind']} halts a rollout, so nothing was changed."
    head = (
        f"The rollout of {found['kind']} to revision {found['revision']} goes on. These are left as they are:"
    )
    return printable(
        "\n".join(
            [head, *(f"  {line}" for line in abridged(list(map(_line, found["resumed"])), _LINES_SHOWN))]
        )
    )


@asynccontextmanager
async def _reading(source: CredentialSource, scope: Scope) -> AsyncIterator[tuple[Client, Obj]]:
    async with connect(source) as (_, client):
        try:
            gvk = await client.discovery.find_kind(scope.kind, [])
            members = [
                Member.of(each)
                async for page in client.pages(gvk, scope.namespace, labels=scope.selector)
                for each in page["items"]
                if not is_deleting(each)
            ]
            yield client, summarize(gvk, members, time.time())
        except KubeError as error:
            is_too_wide = isinstance(error, ApiError) and error.status == 403 and not scope.namespace
            raise UserError(
                f"{error}{'; for one namespace, add --namespace' if is_too_wide else ''}"
            ) from error


def _row(member: Member, revision: str, now: float) -> Obj:
    (resource, history), status = member, Status.of(member.resource)
    stage = standing_of(resource, history, revision).at(now)
    # The operator may have a newer revision than any that has had a turn.
    if (
        stage is Stage.DONE
        and not history.turn
        and (shown := condition.reason_shown(status)) in condition.BEHIND
    ):
        stage = Stage.PAUSED if shown == condition.PAUSED else Stage.PENDING
    down = (
        each
        for type_ in ("Ready", "Healthy")
        if (each := status.condition(type_)) and each.get("status") != "True"
    )
    ref = Ref.of(resource)
    return {
        "namespace": ref.namespace,
        "name": ref.name,
        "stage": stage,
        "revision": revision_tried(history) or None,
        "since": history.turn.since if history.turn else None,
        "healthy": is_well(resource, history),
        "message": next((str(each.get("message", "")) for each in down), ""),
    }


def _line(row: Obj) -> str:
    place = "/".join(filter(None, (row["namespace"], row["name"])))
    stage = {Stage.DONE: "unhealthy", Stage.UPDATING: "in its turn"}.get(row["stage"], _WORDS[row["stage"]])
    message = shorten(" ".join(row["message"].split()), _MESSAGE_CHARACTERS)
    return f"{place}: {stage}{f'. {message}' if message else ''}"
