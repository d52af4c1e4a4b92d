"""What a person would look at after a check has failed: conditions, failed runs and pods."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from watchkeeper.controller.children.pod_problems import pod_problem
from watchkeeper.controller.status.conditions import Status, shorten
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.helm_marks import is_hook
from watchkeeper.kube.kinds import BY_NAME
from watchkeeper.kube.objects import EVENT, POD, Obj, Ref, condition, is_deleting
from watchkeeper.kube.workloads import problem_of
from watchkeeper.project.pod_rules import PODS_FILE
from watchkeeper.sandbox.missing_kinds import advice_for
from watchkeeper.support.errors import abridged
from watchkeeper.tools.plan.workloads import WORKLOADS
from watchkeeper.tools.scenarios.harness import Harness, doer

_CLAIM = BY_NAME["PersistentVolumeClaim"]
_MOST_SHOWN = 10
_LONGEST_MESSAGE = 200
_NO_PODS = "No pods run in this scenario. To have them, add `pods: simulated` above `steps`."
_ENDED = f"{{}} has succeeded. If it should stay up, give it `state: Running` in {PODS_FILE}."


async def explained(error: str, harness: Harness, only: Ref | None) -> str:
    """Return the error and all that follows it. With `only`, other resources' runs are left out."""
    lines = [error, advice_for(error) or "", *_runs(harness, only, error)]
    with suppress(KubeError):
        for ref in (ref for ref in harness.resources() if only in (None, ref)):
            if resource := await harness.client.find(ref):
                lines.append("\n".join(_conditions(resource, harness)))
        if harness.testbed.has_pods:
            lines += await unready_pods(harness.client, harness.namespaces())
            if harness.testbed.is_sandbox:
                pods = await harness.live_objects([POD])
                lines += [_ENDED.format(Ref.of(pod)) for pod in pods if _has_ended(pod)]
        elif any(problem_of(obj) for obj in await harness.live_objects(WORKLOADS)):
            lines.append(_NO_PODS)
    return harness.mask("\n".join(filter(None, dict.fromkeys(lines))))


async def unready_pods(client: Client, namespaces: Iterable[str]) -> list[str]:
    """Describe them, with the claims that they may wait for and the pods that could not be created."""
    lines = []
    for namespace in sorted(namespaces):
        events = await client.list(EVENT, namespace, fields="type=Warning")
        events.sort(key=lambda event: event.get("lastTimestamp") or event.get("eventTime") or "")
        warnings = {event["involvedObject"].get("uid"): event for event in events}
        for obj in (*await client.list(POD, namespace), *await client.list(_CLAIM, namespace)):
            if not _is_fine(obj):
                event = warnings.get(obj["metadata"]["uid"])
                problem = pod_problem(obj) if obj["kind"] == POD.kind else ""
                lines.append(f"{Ref.of(obj)}: {problem or (_quoted(event) if event else _state(obj))}")
        for event in warnings.values():
            if event.get("reason") == "FailedCreate" and await _lacks_pods(client, event["involvedObject"]):
                about = event["involvedObject"]
                lines.append(f"{about['kind']} {namespace}/{about['name']}: {_quoted(event)}")
    return ["These are not ready:", *(f"  {line}" for line in abridged(lines, _MOST_SHOWN))] if lines else []


def _runs(harness: Harness, only: Ref | None, error: str) -> Iterator[str]:
    for last in harness.last_runs():
        if (failure := last.outcome.failure) and failure not in error and only in (None, last.run.ref):
            yield f"The last run of {last.run.ref} failed: {failure}"
            yield advice_for(failure) or ""
    owned = ((session.owner.ref, session.ledger) for session in harness.sessions if session.owner)
    latest = {ref: ledger for ref, ledger in owned if only in (None, ref)}
    for lane in harness.manager.runtime.scheduler.queue.lanes.values():
        for ref in lane.running.keys() & latest.keys():
            place = doer(latest[ref])
            yield f"A run of {ref} is still under way{place and f', in the {place}'}."


def _conditions(resource: Obj, harness: Harness) -> Iterator[str]:
    conditions = Status.of(resource).conditions
    yield f"{Ref.of(resource)} has {'these conditions:' if conditions else 'no conditions.'}"
    shown = {last.outcome.failure for last in harness.last_runs()}  # Several conditions repeat a failure.
    for each in conditions:
        text = str(each.get("message") or "")
        # It is masked before it is cut, since no mask knows a part of a secret.
        message = "" if text in shown else shorten(" ".join(harness.mask(text).split()), _LONGEST_MESSAGE)
        reason = f" ({each['reason']})" if each.get("reason") else ""
        yield f"  {each.get('type')}={each.get('status')}{reason}{f': {message}' if message else ''}"
        shown.add(text)


def _has_ended(pod: Obj) -> bool:
    return pod["status"].get("phase") == "Succeeded" and not is_hook(pod)


def _is_fine(obj: Obj) -> bool:
    is_ready = (condition(obj, "Ready") or {}).get("status") == "True"
    return is_ready or is_deleting(obj) or obj["status"].get("phase") in ("Succeeded", "Bound")


def _state(obj: Obj) -> str:
    return str((condition(obj, "Ready") or {}).get("message") or obj["status"].get("phase"))


def _quoted(event: Obj) -> str:
    return f"{event.get('reason')}: {event.get('message')}"


async def _lacks_pods(client: Client, about: Obj) -> bool:
    """The warning may be an old one: a service account is often a moment later than its pods."""
    obj = await client.find(Ref.of(about | {"metadata": about}))
    return obj is not None and bool(problem_of(obj) or condition(obj, "ReplicaFailure"))
