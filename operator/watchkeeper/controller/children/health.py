"""The Healthy condition: whether what a resource owns is up. Ready says only that its run succeeded."""

import re
from collections.abc import Callable, Mapping

from watchkeeper.controller.status.conditions import Status
from watchkeeper.kube.objects import GVK, Obj, Ref
from watchkeeper.support.errors import abridged

UP, NOT_UP = OUR_REASONS = ("WorkloadsReady", "WorkloadsNotReady")
_NAMED = 10
_END_OF_LINE = r"(?:$|; \w+ \S+/\S+: |; and \d+ more$)"  # A pod's message may have semicolons of its own.


def has_health(gvk: GVK) -> bool:
    return (gvk.group, gvk.kind) in _CHECKS


def problem_of(obj: Obj) -> str:
    """Say what keeps a workload from being up. It is empty if nothing does, and for other kinds."""
    gvk = GVK.of(obj)
    check = _CHECKS.get((gvk.group, gvk.kind))
    if check is None:
        return ""
    status = obj.get("status") or {}
    found = check(obj.get("spec") or {}, status)
    is_behind = status.get("observedGeneration", 0) < obj["metadata"].get("generation", 0)
    return found or ("rolling out" if gvk.group == "apps" and is_behind else "")


def is_ours(status: Status) -> bool:
    """Tell whether Healthy is the operator's to set. One of the content's own is left alone."""
    return (status.condition("Healthy") or {"reason": UP}).get("reason") in OUR_REASONS


def mark(status: Status, problems: Mapping[Ref, str], pod_problems: Mapping[Ref, str | None]) -> None:
    """Set Healthy from every workload's problem. That of its pods is None until they have been listed."""
    shown = str((status.condition("Healthy") or {}).get("message"))
    lines = []
    for ref in filter(problems.get, problems):
        line, why = f"{ref}: {problems[ref]}", pod_problems.get(ref, "")
        if why is None:  # A restart must not take the reason out, only to write it again.
            earlier = re.search(rf"{re.escape(line)} \((.*?)\){_END_OF_LINE}", shown)
            why = earlier[1] if earlier else ""
        lines.append(f"{line} ({why})" if why else line)
    if lines:
        status.set_condition("Healthy", "False", NOT_UP, "; ".join(abridged(sorted(lines), _NAMED)))
    elif problems:
        status.set_condition("Healthy", "True", UP, "Every workload is ready")
    else:
        status.remove_condition("Healthy")


def _condition(status: Obj, type_: str, value: str) -> Obj | None:
    found = status.get("conditions") or ()
    return next((each for each in found if (each.get("type"), each.get("status")) == (type_, value)), None)


def _pods(ready: int, wanted: int, *, outdated: bool) -> str:
    return f"{ready} of {wanted} pods are ready" if ready < wanted else "rolling out" if outdated else ""


def _deployment(spec: Obj, status: Obj) -> str:
    if stuck := _condition(status, "Progressing", "False") or _condition(status, "ReplicaFailure", "True"):
        return str(stuck.get("message") or stuck.get("reason"))
    wanted, updated = spec.get("replicas", 1), status.get("updatedReplicas", 0)
    outdated = updated < max(wanted, status.get("replicas", 0)) and not spec.get("paused")
    return _pods(status.get("availableReplicas", 0), wanted, outdated=outdated)


def _stateful_set(spec: Obj, status: Obj) -> str:
    wanted, strategy = spec.get("replicas", 1), spec.get("updateStrategy") or {}
    to_update = wanted - (strategy.get("rollingUpdate") or {}).get("partition", 0)
    outdated = strategy.get("type") != "OnDelete" and status.get("updatedReplicas", 0) < to_update
    return _pods(status.get("readyReplicas", 0), wanted, outdated=outdated)


def _daemon_set(spec: Obj, status: Obj) -> str:
    wanted = status.get("desiredNumberScheduled", 0)
    by_hand = (spec.get("updateStrategy") or {}).get("type") == "OnDelete"
    outdated = not by_hand and status.get("updatedNumberScheduled", 0) < wanted
    return _pods(status.get("numberAvailable", 0), wanted, outdated=outdated)


def _job(spec: Obj, status: Obj) -> str:
    if failed := _condition(status, "Failed", "True"):
        return f"failed: {failed.get('message') or failed.get('reason')}"
    return "" if _condition(status, "Complete", "True") or spec.get("suspend") else "not complete"


def _claim(spec: Obj, status: Obj) -> str:
    return "" if status.get("phase") == "Bound" else f"not bound ({status.get('phase', 'Pending')})"


_CHECKS: dict[tuple[str, str], Callable[[Obj, Obj], str]] = {
    ("apps", "Deployment"): _deployment,
    ("apps", "StatefulSet"): _stateful_set,
    ("apps", "DaemonSet"): _daemon_set,
    ("batch", "Job"): _job,
    ("", "PersistentVolumeClaim"): _claim,
}
