"""Which pods are a workload's, and which of their problems explains why it is not up. No I/O."""

from collections.abc import Iterable
from typing import NamedTuple

from watchkeeper.controller.children.pod_problems import Problem, diagnose
from watchkeeper.kube.objects import GVK, JOB, Obj, Ref, is_deleting, labels
from watchkeeper.kube.selectors import Selector

_DEPLOYMENT = GVK("apps", "v1", "Deployment")
_DIRECT_OWNERS = (GVK("apps", "v1", "StatefulSet"), GVK("apps", "v1", "DaemonSet"), JOB)


class Workload(NamedTuple):
    """What it takes to recognise a workload's pods."""

    uid: str
    selector: Selector

    @classmethod
    def of(cls, obj: Obj) -> "Workload | None":
        if GVK.of(obj) not in (_DEPLOYMENT, *_DIRECT_OWNERS):
            return None
        return cls(obj["metadata"].get("uid", ""), Selector.of((obj.get("spec") or {}).get("selector") or {}))


class TroubledPod(NamedTuple):
    """All that is kept of a pod that has a problem. Times are RFC 3339 in UTC, so they sort as text."""

    workload: Ref
    workload_uid: str  # It is empty for a Deployment, which its pods do not name.
    labels: dict[str, str]
    created_at: str
    failed_at: str  # It is empty while the pod can still come up.
    problem: Problem

    @classmethod
    def of(cls, pod: Obj) -> "TroubledPod | None":
        """Return None for a pod that has no problem, belongs to no workload, or is being deleted."""
        if is_deleting(pod) or not (problem := diagnose(pod)) or not (owner := _workload_of(pod)):
            return None
        status, created_at = pod["status"], pod["metadata"].get("creationTimestamp", "")
        changes = [each.get("lastTransitionTime") or "" for each in status.get("conditions") or ()]
        failed_at = max([created_at, *changes]) if status.get("phase") == "Failed" else ""
        return cls(*owner, labels(pod), created_at, failed_at, problem)

    @property
    def revision(self) -> str | None:
        return self.labels.get("pod-template-hash") or self.labels.get("controller-revision-hash")

    def belongs_to(self, workload: Workload) -> bool:
        return self.workload_uid in ("", workload.uid) and workload.selector.matches(self.labels)


def problem_to_show(pods: Iterable[TroubledPod], shown: Problem | None, failed_since: str) -> Problem | None:
    """Choose among one workload's pods. What is shown already stays for as long as it holds."""
    newest_first = sorted(pods, key=lambda pod: pod.created_at, reverse=True)
    if living := [pod for pod in newest_first if not pod.failed_at]:
        candidates = [pod for pod in living if pod.revision == living[0].revision]
    else:
        # An evicted pod can lie around for weeks, and must not be blamed for every later rollout.
        recent = [pod for pod in newest_first if pod.workload.gvk == JOB or pod.failed_at >= failed_since]
        candidates = recent[:1]
    if shown and any(pod.problem.repeats(shown) for pod in candidates):
        return shown
    return candidates[0].problem if candidates else None


def _workload_of(pod: Obj) -> tuple[Ref, str] | None:
    metadata = pod["metadata"]
    owner = next((each for each in metadata.get("ownerReferences") or () if each.get("controller")), None)
    if owner is None:
        return None
    gvk = GVK.of(owner)
    if gvk in _DIRECT_OWNERS:
        return Ref(gvk, metadata["namespace"], owner["name"]), owner["uid"]
    # A Deployment names each ReplicaSet after itself and the template's hash, so none has to be read.
    name, _, suffix = owner["name"].rpartition("-")
    if gvk.kind == "ReplicaSet" and suffix == labels(pod).get("pod-template-hash"):
        return Ref(_DEPLOYMENT, metadata["namespace"], name), ""
    return None
