"""A pod's status, as a kubelet would write it. The end-to-end test compares it with a real one's."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime

from watchkeeper.kube.objects import Obj, condition, is_deleting
from watchkeeper.project.pod_rules import PodRules
from watchkeeper.sandbox.node.container_status import BAD_CONFIG, Container, exit_code
from watchkeeper.sandbox.node.references import Need, containers_of
from watchkeeper.support.timestamps import timestamp

HOST_IP = "192.0.2.1"  # It is reserved for documentation, so it is nobody's.
FINISHED = ("Succeeded", "Failed")

_BY_SIGTERM = 143


def pod_status(
    pod: Obj, rules: PodRules, unmet: Mapping[Need, str], new_address: Callable[[], str], now: datetime
) -> Obj:
    """`unmet` holds what the pod needs and lacks, each with the kubelet's message."""
    old, containers = pod["status"], [Container(pod, spec, now) for spec in containers_of(pod)]
    has_volumes = not any(need.volume for need in unmet)
    if is_deleting(pod):
        statuses = [_stopped(each, each.before or each.waiting(), _BY_SIGTERM) for each in containers]
    elif has_volumes:
        statuses = list(_started(containers, rules, unmet))
    else:
        statuses = [each.waiting() for each in containers]
    inits = len(pod["spec"].get("initContainers", ()))
    phase = _phase(containers, statuses, is_deleting(pod))
    if phase in FINISHED:
        statuses = [_stopped(each, status, 0) for each, status in zip(containers, statuses, strict=True)]
    status: Obj = old | {
        "phase": phase,
        "observedGeneration": pod["metadata"].get("generation", 0),
        "startTime": old.get("startTime") or timestamp(now),
        "hostIP": HOST_IP,
        "hostIPs": [{"ip": HOST_IP}],
        "containerStatuses": sorted(statuses[inits:], key=lambda each: each["name"]),
    }
    if inits:
        status["initContainerStatuses"] = statuses[:inits]
    if has_volumes and not old.get("podIP") and not is_deleting(pod):
        address = HOST_IP if pod["spec"].get("hostNetwork") else new_address()
        status |= {"podIP": address, "podIPs": [{"ip": address}]}
    findings = _findings(pod, containers, statuses, phase, has_sandbox=has_volumes)
    return status | {"conditions": _conditions(pod, findings, timestamp(now))}


def _started(containers: Sequence[Container], rules: PodRules, unmet: Mapping[Need, str]) -> Iterator[Obj]:
    is_held_up = False
    for container in containers:
        state = rules.state(container.pod, container.spec)
        fault = next((text for need, text in unmet.items() if need.container == container.spec["name"]), "")
        if is_held_up and not container.before.get("containerID"):
            status = container.waiting()
        elif fault:
            status = container.waiting(BAD_CONFIG, fault)
        else:
            status = container.given(state)
        is_held_up = is_held_up or (container.is_init and not status["ready"])
        yield status


def _stopped(container: Container, status: Obj, code: int) -> Obj:
    return container.ended(code) if "running" in status["state"] else status


def _phase(containers: Sequence[Container], statuses: Sequence[Obj], is_deleted: bool) -> str:
    main = [status for each, status in zip(containers, statuses, strict=True) if not each.is_init]
    codes = [exit_code(status) for status in main]
    if None not in codes:
        return "Failed" if any(codes) else "Succeeded"
    if is_deleted or any(exit_code(status) for status in statuses if status not in main):
        return "Failed"
    return "Running" if all("containerID" in status for status in main) else "Pending"


def _findings(
    pod: Obj, containers: Sequence[Container], statuses: Sequence[Obj], phase: str, *, has_sandbox: bool
) -> dict[str, Obj]:
    """Return the kubelet's conditions by type, without their times."""
    unready = [each for each, status in zip(containers, statuses, strict=True) if not status["ready"]]
    initialized = ready = _holds(True)
    if phase in FINISHED:
        ready = _holds(False, "PodCompleted" if phase == "Succeeded" else "PodFailed")
    elif names := [each.spec["name"] for each in unready if each.is_sidecar or not each.is_init]:
        ready = _holds(False, "ContainersNotReady", f"containers with unready status: [{' '.join(names)}]")
    if phase == "Succeeded":
        initialized = _holds(True, "PodCompleted")
    elif phase != "Running" and (names := [each.spec["name"] for each in unready if each.is_init]):
        message = f"containers with incomplete status: [{' '.join(names)}]"
        initialized = _holds(False, "ContainersNotInitialized", message)
    gates = ", ".join(_closed_gates(pod)) if ready["status"] == "True" else ""
    return {
        "PodReadyToStartContainers": _holds(has_sandbox and phase not in FINISHED),
        "Initialized": initialized,
        "Ready": _holds(False, "ReadinessGatesNotReady", gates) if gates else ready,
        "ContainersReady": ready,
        "PodScheduled": _holds(True),
    }


def _closed_gates(pod: Obj) -> Iterator[str]:
    for name in (gate["conditionType"] for gate in pod["spec"].get("readinessGates", ())):
        if (found := condition(pod, name)) is None:
            yield f'corresponding condition of pod readiness gate "{name}" does not exist.'
        elif found["status"] != "True":
            yield f'the status of pod readiness gate "{name}" is not "True", but {found["status"]}'


def _holds(is_true: bool, reason: str = "", message: str = "") -> Obj:
    fields = {"status": str(is_true), "reason": reason, "message": message}
    return {key: text for key, text in fields.items() if text}


def _conditions(pod: Obj, findings: Mapping[str, Obj], now: str) -> list[Obj]:
    conditions = [each for each in pod["status"].get("conditions", ()) if each["type"] not in findings]
    for type_, found in findings.items():
        old = condition(pod, type_) or {}
        since = old.get("lastTransitionTime") if old.get("status") == found["status"] else None
        times = {"lastProbeTime": None, "lastTransitionTime": since or now}
        conditions.append(
            {"type": type_, "observedGeneration": pod["metadata"].get("generation", 0)} | found | times
        )
    return conditions
