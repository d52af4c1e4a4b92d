"""The status of a workload whose pods are ready or have succeeded. It stands in where no pod runs."""

from watchkeeper.kube.helm_marks import is_hook
from watchkeeper.kube.kinds import BY_NAME
from watchkeeper.kube.objects import GVK, JOB, POD, Obj
from watchkeeper.support.timestamps import timestamp

DEPLOYMENT, STATEFUL_SET, DAEMON_SET = BY_NAME["Deployment"], BY_NAME["StatefulSet"], BY_NAME["DaemonSet"]
WORKLOADS = (DEPLOYMENT, STATEFUL_SET, DAEMON_SET, JOB, POD)


def finished_status(obj: Obj) -> Obj | None:
    """Return None for an object that is no workload."""
    gvk, spec, now = GVK.of(obj), obj.get("spec") or {}, timestamp()
    seen = {"observedGeneration": obj["metadata"].get("generation", 1)}
    if gvk == JOB:
        times = {"startTime": now, "completionTime": now, "succeeded": spec.get("completions") or 1}
        return times | _conditions("SuccessCriteriaMet", "Complete")
    if gvk == POD:
        if spec.get("restartPolicy", "Always") != "Always" or is_hook(obj):
            return {"phase": "Succeeded"}
        containers = [
            {"name": each["name"], "image": each["image"], "imageID": "", "ready": True, "restartCount": 0}
            for each in spec["containers"]
        ]
        return {"phase": "Running", "containerStatuses": containers} | _conditions("Ready")
    if gvk == DAEMON_SET:
        counts = ("desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled")
        return seen | dict.fromkeys((*counts, "numberReady", "numberAvailable"), 1)
    if gvk not in (DEPLOYMENT, STATEFUL_SET):
        return None
    names = ("replicas", "readyReplicas", "availableReplicas", "updatedReplicas")
    status = seen | dict.fromkeys(names, spec.get("replicas", 1))
    if gvk == DEPLOYMENT:
        return status | _conditions("Available", "Progressing", reason="NewReplicaSetAvailable")
    revisions = dict.fromkeys(("currentRevision", "updateRevision"), obj["metadata"]["name"])
    return status | revisions | {"currentReplicas": status["replicas"]}


def _conditions(*types: str, **more: str) -> Obj:
    return {"conditions": [{"type": each, "status": "True", **more} for each in types]}
