"""Wait for the operator's Deployment, and say why when it does not come up."""

import textwrap
from contextlib import suppress
from urllib.parse import urlencode

from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.kinds import BY_NAME
from watchkeeper.kube.objects import EVENT, POD, Obj, Ref, annotations, is_deleting
from watchkeeper.kube.transport import Request
from watchkeeper.kube.waiting import Poll
from watchkeeper.proxy.ownership import references
from watchkeeper.support.durations import format_duration
from watchkeeper.support.errors import UserError
from watchkeeper.tools.shipping.provenance import was_deployed

_REPLICA_SET = BY_NAME["ReplicaSet"]
_REVISION = "deployment.kubernetes.io/revision"
_LOG_LINES = 20
_PUSH = (
    "check the image's name, and that it was pushed (`operator push`) to a registry that the nodes can read"
)
# The reasons for which a container will never start, each with its fix.
_STUCK = {
    "ImagePullBackOff": _PUSH,
    "ErrImageNeverPull": "load the image onto the nodes, or change imagePullPolicy",
    "InvalidImageName": "correct --image",
    "CreateContainerConfigError": "correct the Deployment, or create what it refers to",
    "CrashLoopBackOff": "`operator up local` runs the same project on this machine",
}


async def wait_for_rollout(client: Client, ref: Ref, timeout: float) -> None:
    poll = Poll(timeout)
    while not _is_rolled_out(deployment := await client.get(ref)):
        replica_set, pods = await _newest_pods(client, deployment)
        fixes = {_STUCK[reason] for pod in pods for reason in _stuck_reasons(pod)}
        failures = _conditions(replica_set, "True")
        # Only this failure is final. A quota, for example, may have room a moment later.
        if fixes or any("violates PodSecurity" in each for each in failures):
            headline = "the operator cannot start"
        elif await poll.again():
            continue
        else:
            headline = f"the operator is not ready after {format_duration(timeout)}"
            fixes = {"wait longer with --timeout"}
        findings = [] if pods else failures
        for pod in pods[:1]:
            findings += await _explain_pod(client, pod)
        details = textwrap.indent("\n".join(findings or ["No pod was created."]), "  ")
        raise UserError("\n".join([f"{headline} ({ref}):", details, *(f"Hint: {fix}." for fix in fixes)]))


async def retry_stuck_pods(client: Client, written: Obj) -> None:
    """Replace the stuck pods of an earlier attempt, which would back off for minutes after a fix."""
    deployment = await client.find(Ref.of(written))
    if deployment and was_deployed(deployment, written):
        for pod in (await _newest_pods(client, deployment))[1]:
            if _stuck_reasons(pod):
                await client.delete(Ref.of(pod), uid=pod["metadata"]["uid"])


def _is_rolled_out(deployment: Obj) -> bool:
    status, wanted = deployment.get("status") or {}, deployment["spec"]["replicas"]
    counts = ("replicas", "updatedReplicas", "availableReplicas")
    return _is_observed(deployment) and all(status.get(count, 0) == wanted for count in counts)


def _is_observed(deployment: Obj) -> bool:
    observed = deployment.get("status", {}).get("observedGeneration")
    return bool(observed == deployment["metadata"]["generation"])


async def _newest_pods(client: Client, deployment: Obj) -> tuple[Obj, list[Obj]]:
    """Return the newest ReplicaSet, or {} if there is none yet, and its pods with the stuck ones first."""
    meta, labels = deployment["metadata"], deployment["spec"]["selector"].get("matchLabels") or {}
    selector = ",".join(f"{key}={value}" for key, value in labels.items())
    revision = annotations(deployment).get(_REVISION) if _is_observed(deployment) else None
    for replica_set in await client.list(_REPLICA_SET, meta["namespace"], labels=selector):
        if _is_owned(replica_set, deployment) and annotations(replica_set).get(_REVISION) == revision:
            pods = await client.list(POD, meta["namespace"], labels=selector)
            living = [pod for pod in pods if _is_owned(pod, replica_set) and not is_deleting(pod)]
            return replica_set, sorted(living, key=lambda pod: not _stuck_reasons(pod))
    return {}, []


def _is_owned(child: Obj, owner: Obj) -> bool:
    return any(each["uid"] == owner["metadata"]["uid"] for each in references(child))


def _container_statuses(pod: Obj) -> list[Obj]:
    return [*pod["status"].get("initContainerStatuses", ()), *pod["status"].get("containerStatuses", ())]


def _stuck_reasons(pod: Obj) -> list[str]:
    reasons = (each.get("state", {}).get("waiting", {}).get("reason") for each in _container_statuses(pod))
    return [reason for reason in reasons if reason in _STUCK]


def _conditions(obj: Obj, status: str) -> list[str]:
    conditions = obj.get("status", {}).get("conditions") or ()
    return [each["message"] for each in conditions if each["status"] == status and each.get("message")]


async def _explain_pod(client: Client, pod: Obj) -> list[str]:
    ref = Ref.of(pod)
    findings = [f"Pod {ref.name} is {pod['status'].get('phase')}.", *_conditions(pod, "False")[-1:]]
    with suppress(KubeError):  # The rest is worth showing even if Events can't be read.
        about_pod = f"type=Warning,involvedObject.uid={pod['metadata']['uid']}"
        events = await client.list(EVENT, ref.namespace, fields=about_pod)
        findings += dict.fromkeys(f"{event.get('reason')}: {event.get('message')}" for event in events)
    for container in _container_statuses(pod):
        name = container["name"]
        if waiting := container.get("state", {}).get("waiting"):
            findings.append(f"Container {name} waits: {waiting.get('reason')}. {waiting.get('message', '')}")
        ended = container.get("lastState", {}).get("terminated")
        if ended:
            findings.append(f"Container {name} ended: {ended.get('reason')}, exit code {ended['exitCode']}.")
        if ended or not (waiting or container["ready"]):
            log = await _log_tail(client, ref, name) or (ended or {}).get("message", "")
            findings += ["Its log ends with:", textwrap.indent(log.strip(), "  ")] if log else []
    return findings


async def _log_tail(client: Client, pod: Ref, container: str) -> str:
    with suppress(KubeError):
        path = (await client.discovery.resource(POD)).path(pod.namespace, pod.name, "log")
        query = urlencode({"container": container, "tailLines": _LOG_LINES})
        response = await client.transport.send(Request("GET", path, query, accept="*/*"))
        if response.ok:
            return response.body.decode(errors="replace")
    return ""
