"""Why a resource's runs started and how they went, from the record on the resource itself.

It asks only the API server, with the caller's own credentials, so it needs no way to the operator
and can show nothing that the caller may not read.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from watchkeeper.backends.authoring import Authoring, authoring_of
from watchkeeper.controller.annotations import PAUSED, is_set
from watchkeeper.controller.record.model import Progress, Record
from watchkeeper.controller.record.storage import read_record
from watchkeeper.controller.rollout import condition
from watchkeeper.controller.rollout.standing import UP_TO_DATE
from watchkeeper.controller.status.conditions import Status
from watchkeeper.kube.client import Client, connect
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.kube.errors import ApiError, KubeError, UnknownKind
from watchkeeper.kube.objects import SECRET, Obj, Ref, is_deleting
from watchkeeper.kube.workloads import has_health, problem_of
from watchkeeper.kube.yaml.writing import dump_plain
from watchkeeper.project.backend import backends
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.masking import Masker
from watchkeeper.support.cron import Cron
from watchkeeper.support.durations import format_duration
from watchkeeper.support.errors import UserError
from watchkeeper.support.terminal import printable
from watchkeeper.support.timestamps import timestamp


async def explain(
    source: CredentialSource, subject: str, namespace: str | None, watches: Sequence[Watch]
) -> Obj:
    """`watches` are the project's, if it is at hand; they add its `vars`."""
    kind, _, name = subject.partition("/")
    if not kind or not name:
        raise UserError(f"{subject!r} does not name a resource; write KIND/NAME, such as memcached/sample")
    async with connect(source) as (connection, client):
        try:
            gvk = await client.discovery.find_kind(kind, [watch.gvk for watch in watches])
            resource = await client.get(Ref(gvk, namespace or connection.credentials.namespace, name))
        except KubeError as error:
            missing = isinstance(error, ApiError) and error.status == 404
            raise UserError(f"{error}{'; check the name, and --namespace' if missing else ''}") from error
        record, mask = read_record(resource), Masker()
        history = record.history
        mask.keep(name, Ref.of(resource).namespace)
        owns, reads = [
            await asyncio.gather(*(_look(client, ref, mask) for ref in refs))
            for refs in (history.owns, history.reads)
        ]
    if gvk == SECRET:
        mask.learn(resource)
    watch = next((watch for watch in watches if watch.gvk == gvk), None)
    keys = ("type", "status", "reason", "message")
    found = {
        "resource": str(Ref.of(resource)),
        "conditions": [{key: each.get(key, "") for key in keys} for each in Status.of(resource).conditions],
        "waiting": _waiting(history.progress),
        "next": _next_runs(resource, record, datetime.now(UTC)),
        "runs": history.runs,
        "variables": _variables(resource, history.entry, watch),
        "owns": owns,
        "reads": reads,
    }
    return dict(mask.deep(found))


def _waiting(progress: Progress) -> Obj | None:
    found = {"message": progress.waiting, "since": progress.since, "watching": list(progress.watching)}
    return found if progress.since else None


def _next_runs(resource: Obj, record: Record, now: datetime) -> list[Obj]:
    """Return the timers. `at` is None where the record knows only how long after a run one comes."""
    progress, found = record.history.progress, list[Obj]()
    is_held_back = condition.reason_shown(Status.of(resource)) in condition.BEHIND
    if is_set(resource, PAUSED) or progress.is_refused or is_held_back:
        return found
    if timer := progress.timer:
        at = timer.at if timer.at >= timestamp(now) else None
        found.append({"cause": timer.cause, "at": at, "after": format_duration(timer.seconds)})
    if state := record.schedule:
        with suppress(ValueError):  # The record may have been edited.
            cron = Cron.parse(*state.cron)
            due = state.due or cron.next_after(state.last)
            found.append(
                {"cause": "schedule", "at": due and timestamp(due), "line": cron.line, "timeZone": cron.zone}
            )
    return found


async def _look(client: Client, ref: Ref, mask: Masker) -> Obj:
    mask.keep(ref.name, ref.namespace)
    state = ""
    try:
        obj = await client.find(ref)
    except UnknownKind:
        state = "missing"
    except (KubeError, ValueError) as error:
        state = "not yours to read" if isinstance(error, ApiError) and error.status == 403 else "unknown"
    else:
        if obj is None or is_deleting(obj):
            state = "being deleted" if obj else "missing"
        elif ref.gvk == SECRET:
            mask.learn(obj)
        elif has_health(ref.gvk):
            state = problem_of(obj) or "ready"
    return ref.as_json() | {"state": state}


def _variables(resource: Obj, recorded: Obj, watch: Watch | None) -> Obj:
    """Return what the content is given, or with steps what each of them is given."""
    if watch and watch.steps:
        found = {
            each.step: authoring_of(each.backends[0]).variables(resource, each, {}) for each in watch.steps
        }
    else:
        steps = recorded["steps"] if isinstance(recorded.get("steps"), list) else [recorded]
        known = (each for each in steps if isinstance(each, dict))
        found = {
            str(each.get("name", "")): _authoring_for(each).variables(resource, None, each) for each in known
        }
    return found.get("", found)


def _authoring_for(recorded: Obj) -> Authoring:
    key = recorded.get("content")
    found = (each for each in backends().values() if any(content.key == key for content in each.contents))
    return next(map(authoring_of, found), Authoring())


def as_text(found: Obj) -> str:
    lines = [found["resource"]]
    for each in found["conditions"]:
        if each["type"] in ("Ready", "Healthy", "Paused", UP_TO_DATE):
            lines.append(f"  {each['type']}: {each['status']}. {each['message']}".replace("\n", "\n    "))
    lines += _outlook(found)
    lines += ["", "Last runs, newest first"]
    for run in found["runs"]:
        lines.append(f"  {run.get('startedAt')}  {run['result']} after {run.get('milliseconds')}ms")
        facts = (
            ("why", run.get("causes", ())),
            ("steps", run.get("steps", ())),
            ("waits" if run["result"] == "waiting" else "error", run.get("message", "").splitlines()),
            ("deleted", run.get("deleted", ())),
            ("kept", run.get("kept", ())),
            ("slowest", run.get("slowest", ())),
        )
        lines += [
            f"    {label if not n else '':9}{text}" for label, texts in facts for n, text in enumerate(texts)
        ]
    if not found["runs"]:
        lines.append("  None is recorded. Check that an operator watches it, and without --run-history=0.")
    variables = dump_plain(found["variables"], allow_unicode=True)
    lines += ["", "Variables", *(f"  {line}" for line in variables.splitlines()), "", found["resource"]]
    parts = [part for part in ("owns", "reads") if found[part]]
    for part in parts:
        branch, stem = _branch(part == parts[-1])
        lines.append(branch + part)
        for entry in found[part]:
            place = "/".join(filter(None, (entry["namespace"], entry["name"])))
            state = f"  ({entry['state']})" if entry["state"] else ""
            lines.append(f"{stem}{_branch(entry is found[part][-1])[0]}{entry['kind']} {place}{state}")
    return printable("\n".join(lines))


def _outlook(found: Obj) -> list[str]:
    lines = []
    if waiting := found["waiting"]:
        lines += ["", f"Waiting since {waiting['since']}: {waiting['message']}"]
        lines += [f"  for a change to {each}" for each in waiting["watching"]]
    if found["next"]:
        lines += ["", "Next run, unless a change comes first"]
    for each in found["next"]:
        detail = f"{each['line']} in {each['timeZone']}" if "line" in each else f"{each['after']} after a run"
        lines.append(f"  {each['cause']}: {detail}{f', at {at}' if (at := each['at']) else ''}")
    return lines


def _branch(last: bool) -> tuple[str, str]:
    return ("`-- ", "    ") if last else ("|-- ", "|   ")
