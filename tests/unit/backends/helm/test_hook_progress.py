"""When a hook counts as running, and when the wait for it ends."""

import pytest

from watchkeeper.backends.helm.release import hook_progress
from watchkeeper.backends.helm.release.hooks import Wait
from watchkeeper.kube.objects import JOB, Ref

RUNNING = {"running": {}}
PULLING = {"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}}
UNSCHEDULED = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no nodes"}


def pod(phase, conditions=(), **states):
    spec = {"initContainers": [{"name": "init"}, {"name": "sidecar", "restartPolicy": "Always"}]}
    status = {"phase": phase, "conditions": conditions}
    for name, state in states.items():
        key = "containerStatuses" if name == "main" else "initContainerStatuses"
        status.setdefault(key, []).append({"name": name, "state": state})
    return {"metadata": {"name": "p"}, "spec": spec, "status": status}


def job(container=None, suspend=False, **status):
    template = {"spec": {"containers": [container or {}]}}
    return {"spec": {"suspend": suspend, "template": template}, "status": status}


@pytest.mark.parametrize(
    ("hook", "pods", "is_running", "words"),
    [
        (job(), [pod("Failed"), pod("Running", main=RUNNING)], True, "is running"),
        (job(), [pod("Pending", init=RUNNING)], True, "is running"),
        (job(), [pod("Succeeded")], True, "is finishing"),
        (job(), [pod("Pending", sidecar=RUNNING, main=PULLING)], False, "ImagePullBackOff: no such image"),
        (job(), [pod("Pending", [UNSCHEDULED])], False, "Unschedulable: no nodes"),
        (job(), [pod("Running", main={"waiting": {"reason": "CrashLoopBackOff"}})], False, "CrashLoop"),
        (job(), [pod("Failed")], False, "between two tries"),
        (job(suspend=True), [], False, "suspended"),
        (job(active=1, ready=1), None, True, "is running"),
        (job(active=1), None, False, "may not list pods"),
        (job({"readinessProbe": {}}, active=1), None, True, "may be running"),
    ],
)
def test_a_job_runs_if_one_of_its_pods_does(hook, pods, is_running, words):
    progress = hook_progress.of_job(hook, pods, [])
    assert progress.is_running is is_running
    assert words in progress.text


@pytest.mark.parametrize(
    ("idle", "superseded", "is_late", "reason"),
    [
        (299, False, False, None),
        (300, False, False, "after 5m"),
        (2, True, False, "since the resource was edited or deleted"),
        (2, True, True, None),
        (10, True, True, "since the resource was edited or deleted"),
    ],
)
def test_an_edit_or_five_idle_minutes_end_a_wait(idle, superseded, is_late, reason):
    wait = Wait(Ref(JOB, "a", "b"), "uid", False, is_late, idle_since=1000)
    assert wait.reason_to_end(1000 + idle, superseded=superseded) == reason
