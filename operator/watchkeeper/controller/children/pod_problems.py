"""Says why a pod is not up, from its status alone. No I/O."""

import re
from typing import NamedTuple

from watchkeeper.controller.status.conditions import shorten
from watchkeeper.kube.objects import Obj, condition

_LONGEST_DETAIL = 500
_BACK_OFFS = ("CrashLoopBackOff", "ImagePullBackOff")
_PULL_FAILURES = (
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "ImageInspectError",
    "InvalidImageName",
    "RegistryUnavailable",
    "SignatureValidationFailed",
)
_DIGIT = re.compile(r"\d")


class Problem(NamedTuple):
    reason: str
    detail: str
    fault: str = ""  # What the states of one loop of retries have in common.

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}" if self.detail else self.reason

    def repeats(self, earlier: "Problem") -> bool:
        """Tell whether this is only another attempt, or differs only in counts, addresses and the like."""
        if self.fault != earlier.fault:
            return False
        if self.reason != earlier.reason:
            return bool(self.fault) and earlier.reason in _BACK_OFFS
        if self.reason == "CreateContainerConfigError":  # The digits here are parts of names.
            return self == earlier
        return _plain_words(self.detail) == _plain_words(earlier.detail)


def pod_problem(pod: Obj) -> str:
    """Say what is wrong with a pod. It is empty if the pod is ready, has succeeded or starts normally."""
    return str(diagnose(pod) or "")


def diagnose(pod: Obj) -> Problem | None:
    status = pod.get("status") or {}
    phase, is_ready = status.get("phase"), (condition(pod, "Ready") or {}).get("status") == "True"
    if phase == "Succeeded" or (is_ready and phase != "Failed"):
        return None
    if status.get("reason"):  # The pod was evicted, refused by its node, or ran past its deadline.
        return _quoting(status)
    scheduled = condition(pod, "PodScheduled") or {}
    if scheduled.get("status") == "False" and scheduled.get("reason"):
        return _quoting(scheduled)
    must_keep_running = (pod.get("spec") or {}).get("restartPolicy", "Always") == "Always"
    # Init containers come last, because a sidecar is killed when the container that it serves has failed.
    for container in status.get("containerStatuses") or ():
        if problem := _of_container(container, "container", may_finish=not must_keep_running):
            return problem
    for container in status.get("initContainerStatuses") or ():
        if problem := _of_container(container, "init container", may_finish=True):
            return problem
    return Problem("Failed", "") if phase == "Failed" else None


def _of_container(container: Obj, noun: str, *, may_finish: bool) -> Problem | None:
    state, name = container.get("state") or {}, f"{noun} {container.get('name')}"
    waiting = state.get("waiting") or {}
    reason = waiting.get("reason")
    if container.get("ready") or reason in ("ContainerCreating", "PodInitializing"):
        return None
    if reason in _PULL_FAILURES:
        return _quoting(waiting, fault=f"pull {container.get('image')}")
    if reason == "CreateContainerConfigError":
        return _quoting(waiting)
    # No other message is quoted. It can hold a log, a hook's output, or a command with Secret values in it.
    ended = state.get("terminated") or (container.get("lastState") or {}).get("terminated")
    if not ended:
        return Problem(reason, f"{name} cannot start") if reason else None
    code, how = ended.get("exitCode", 0), ended.get("reason") or "Terminated"
    if code == 0 and may_finish and not reason:
        return None
    fault = f"{name} ended with {how}, exit code {code}"
    return Problem(reason or how, fault if reason else f"{name} ended with exit code {code}", fault)


def _quoting(source: Obj, fault: str = "") -> Problem:
    message = " ".join((source.get("message") or "").split())
    return Problem(source["reason"], shorten(message, _LONGEST_DETAIL), fault)


def _plain_words(text: str) -> list[str]:
    return [word for word in text.split() if not _DIGIT.search(word)]
