"""Statuses of pods, in the shapes that the kubelet and the scheduler write."""

RUNNING = {"running": {"startedAt": "2026-01-01T00:00:00Z"}}
READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
EVICTED = {"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: memory. "}


def waiting(reason, message=None):
    return {"waiting": {"reason": reason, "message": message}}


def ended(code, reason="Error"):
    return {"terminated": {"exitCode": code, "reason": reason, "message": "password=from-the-log"}}


def crash_loop(pause="10s"):
    return waiting("CrashLoopBackOff", f"back-off {pause} restarting failed container=main pod=web-x")


def container(state, last=None, *, name="main", image="x", ready=False):
    fixed = {"name": name, "image": image, "imageID": "", "restartCount": int(bool(last)), "ready": ready}
    return fixed | {"state": state, "lastState": last or {}}


def having(*containers, init=(), phase="Pending"):
    return {"phase": phase, "containerStatuses": list(containers), "initContainerStatuses": list(init)}


def unpullable(image="x"):
    return having(container(waiting("ImagePullBackOff", f'Back-off pulling image "{image}"'), image=image))


def unschedulable(message):
    refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    return {"phase": "Pending", "conditions": [refusal]}
