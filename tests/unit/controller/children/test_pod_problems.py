"""What a pod's status says is wrong with it."""

import pytest

from pod_statuses import (
    EVICTED,
    READY,
    RUNNING,
    container,
    crash_loop,
    ended,
    having,
    unpullable,
    unschedulable,
    waiting,
)
from watchkeeper.controller.children.pod_problems import diagnose, pod_problem

INITIALIZING = container(waiting("PodInitializing"))
DONE = ended(0, "Completed")


def one(*states, **keys):
    return having(container(*states, **keys))


def no_secret(name):
    return one(waiting("CreateContainerConfigError", f'secret "{name}" not found'))


def pull(reason, message, image="x"):
    return one(waiting(reason, message), image=image)


@pytest.mark.parametrize(
    ("status", "problem"),
    [
        ({}, ""),
        (one(waiting("ContainerCreating")), ""),
        (one({"waiting": {}}), ""),
        (one(RUNNING), ""),
        (having(INITIALIZING, init=[container(RUNNING)]), ""),
        (having(INITIALIZING, init=[container(DONE, ended(1))]), ""),
        (having(container(RUNNING, ended(1), ready=True), container(RUNNING)), ""),
        (one(RUNNING, ended(1)) | READY, ""),
        (having(init=[container(ended(143))], phase="Succeeded"), ""),
        (unpullable(), 'ImagePullBackOff: Back-off pulling image "x"'),
        (pull("ErrImagePull", "x:\n  not found"), "ErrImagePull: x: not found"),
        (no_secret("x"), 'CreateContainerConfigError: secret "x" not found'),
        (one(waiting("PostStartHookError", "password")), "PostStartHookError: container main cannot start"),
        (one(ended(137, "OOMKilled")), "OOMKilled: container main ended with exit code 137"),
        (one(RUNNING, ended(1)), "Error: container main ended with exit code 1"),
        (one(DONE), "Completed: container main ended with exit code 0"),
        (one(crash_loop(), ended(1)), "CrashLoopBackOff: container main ended with Error, exit code 1"),
        (
            having(INITIALIZING, init=[container(ended(2), name="setup")]),
            "Error: init container setup ended with exit code 2",
        ),
        (
            having(container(ended(1)), init=[container(ended(143), name="sidecar")], phase="Failed"),
            "Error: container main ended with exit code 1",
        ),
        (unschedulable("0/3 nodes are available"), "Unschedulable: 0/3 nodes are available"),
        (one(ended(137)) | EVICTED, "Evicted: The node was low on resource: memory."),
        (READY | {"phase": "Failed"}, "Failed"),
    ],
)
def test_the_problem_of_a_pod(status, problem):
    assert pod_problem({"status": status}) == problem


def test_a_container_of_a_job_may_finish():
    status = having(container(DONE), container(RUNNING, name="other"))
    assert pod_problem({"spec": {"restartPolicy": "Never"}, "status": status}) == ""


def test_a_long_message_leaves_room_for_other_workloads():
    assert len(pod_problem({"status": unschedulable("taint " * 2000)})) < 600


@pytest.mark.parametrize(
    ("earlier", "later", "repeats"),
    [
        (one(crash_loop("10s"), ended(1)), one(crash_loop("20s"), ended(1)), True),
        (one(crash_loop(), ended(1)), one(RUNNING, ended(1)), True),
        (one(crash_loop(), ended(1)), one(ended(1), ended(1)), True),
        (one(crash_loop(), ended(128)), one(waiting("RunContainerError"), ended(128)), True),
        (one(ended(1)), one(crash_loop(), ended(1)), False),
        (one(crash_loop(), ended(1)), one(crash_loop(), ended(2)), False),
        (one(crash_loop(), ended(1)), one(ended(137, "OOMKilled"), ended(1)), False),
        (unpullable(), pull("ErrImagePull", "not found"), True),
        (pull("ErrImagePull", "not found"), unpullable(), False),
        (unpullable("app:1"), unpullable("app:2"), False),
        (pull("ErrImagePull", "read :4711: reset"), pull("ErrImagePull", "read :4712: reset"), True),
        (pull("ErrImagePull", "not found"), pull("ErrImagePull", "unauthorized"), False),
        (unschedulable("0/3 nodes: Insufficient cpu"), unschedulable("0/4 nodes: Insufficient cpu"), True),
        (unschedulable("0/3 nodes: Insufficient cpu"), unschedulable("0/3 nodes: taint"), False),
        (no_secret("db-1"), no_secret("db-2"), False),
    ],
)
def test_another_attempt_is_no_news(earlier, later, repeats):
    assert diagnose({"status": later}).repeats(diagnose({"status": earlier})) is repeats
