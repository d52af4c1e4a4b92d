"""Says whether a hook is running, and if not, why. None means that it has ended. It does no I/O."""

from typing import NamedTuple

from watchkeeper.backends.helm.objects import jobs
from watchkeeper.kube.objects import Obj


class Progress(NamedTuple):
    is_running: bool
    text: str  # It completes "the hook, which ...".


GONE = Progress(False, "Helm did not see finish")
_RUNNING = Progress(True, "is running")


def of_pod(pod: Obj) -> Progress | None:
    status = pod.get("status") or {}
    if status.get("phase") in ("Succeeded", "Failed"):
        return None
    sidecars = {each["name"] for each in pod["spec"].get("initContainers") or () if each.get("restartPolicy")}
    containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    states = [each.get("state") or {} for each in containers if each["name"] not in sidecars]
    waiting = [state["waiting"] for state in states if "waiting" in state]
    if any("running" in state for state in states) or (status.get("phase") == "Running" and not waiting):
        return _RUNNING
    unmet = [each for each in status.get("conditions") or () if each["status"] == "False"]
    causes = (": ".join(filter(None, (each.get("reason"), each.get("message")))) for each in waiting + unmet)
    cause = next(filter(None, causes), "no node has started it")
    verdict = "is not running" if status.get("phase") == "Running" else "has not started"
    return Progress(False, f"{verdict}: the pod {pod['metadata']['name']} is waiting ({cause})")


def of_job(job: Obj, pods: list[Obj] | None, refusals: list[Obj]) -> Progress | None:
    """`pods` is None if they can't be listed. `refusals` are the Job's FailedCreate Events."""
    if jobs.has_finished(job):
        return None
    spec, status = job["spec"], job.get("status") or {}
    found = [progress for pod in pods or () if (progress := of_pod(pod))]
    if status.get("ready") or _RUNNING in found:
        return _RUNNING
    if found:
        return found[0]
    if pods is None and status.get("active"):
        template = spec["template"]["spec"]
        if template.get("initContainers") or any("readinessProbe" in each for each in template["containers"]):
            return Progress(True, "may be running; the operator's role needs `list` on pods to tell")
        return Progress(False, "has not started: its pod is not up, and the operator may not list pods")
    if spec.get("suspend"):
        return Progress(False, "has not started: the Job is suspended")
    if refusals:
        newest = max(refusals, key=lambda event: event.get("lastTimestamp") or "")
        return Progress(False, f"has not started: {newest.get('message')}")
    succeeded = sum(pod["status"].get("phase") == "Succeeded" for pod in pods or ())
    if max(succeeded, status.get("succeeded", 0)) >= (spec.get("completions") or 1):
        return Progress(True, "is finishing")
    return Progress(False, "is between two tries" if pods else "has not started: the Job has no pod")


def of_removal(obj: Obj) -> Progress:
    holders = ", ".join(obj["metadata"].get("finalizers") or ()) or "its grace period"
    return Progress(False, f"is being deleted, and is held by {holders}")
