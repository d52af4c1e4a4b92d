"""Passes the problems of pods to the workloads that are not up. One watch serves them all."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from watchkeeper.controller.children.pod_problems import Problem
from watchkeeper.controller.children.workload_pods import TroubledPod, Workload, problem_to_show
from watchkeeper.controller.queue.debouncer import Debouncer
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import suppress_status
from watchkeeper.kube.objects import POD, Obj, Ref
from watchkeeper.kube.watch.watcher import Watcher
from watchkeeper.support.timestamps import timestamp

UNFINISHED_OR_FAILED = "status.phase!=Succeeded"
SPARE_PODS_KEPT = 512
# A pod fails before its workload shows it, and the node's clock is not ours.
_FAILURE_LEAD = timedelta(minutes=1)


@dataclass(slots=True, eq=False)
class Follower:
    """One resource's interest in the pods of one workload."""

    ref: Ref
    workload: Workload
    notify: Callable[[], None]
    shown: Problem | None = None
    is_catching_up: bool = False
    since: str = field(default_factory=lambda: timestamp(datetime.now(UTC) - _FAILURE_LEAD))


class PodInformer:
    """Keeps a few fields of the pods that have a problem, and nothing of the others.

    A pod often has its problem before its workload is followed. So a limited number of such pods is kept
    in advance, and only past that limit does a new follower cost a list.
    """

    def __init__(self, client: Client) -> None:
        self.followers: dict[Ref, set[Follower]] = {}
        self.watcher: Watcher | None = None
        self.catch_ups = Debouncer(self._catch_up, longest_retry=120.0)
        self._client = client
        self._pods: dict[Ref, dict[Ref, TroubledPod]] = {}  # By workload, and then by pod.
        self._workloads: dict[Ref, Ref] = {}  # By pod.
        self._has_dropped_any = False
        self._heard: set[Ref] | None = None  # The pods with an event during a catch-up.

    def problem_for(self, follower: Follower) -> str | None:
        """Return None while it is too early to tell."""
        if self.watcher and self.watcher.is_forbidden:
            return ""
        if follower.is_catching_up or not (self.watcher and self.watcher.synced.is_set()):
            return None
        own = (pod for pod in self._pods.get(follower.ref, {}).values() if pod.belongs_to(follower.workload))
        follower.shown = problem_to_show(own, follower.shown, follower.since)
        return str(follower.shown or "")

    def add(self, new: Follower) -> None:
        self.followers.setdefault(new.ref, set()).add(new)
        if self._has_dropped_any:
            new.is_catching_up = True
            self.catch_ups.mark(new.ref)

    def remove(self, old: Follower) -> None:
        self.followers[old.ref].discard(old)
        if not self.followers[old.ref]:
            del self.followers[old.ref]
            for ref, pod in list(self._pods.get(old.ref, {}).items()):
                self._store(ref, pod)  # It stays only if there is room.

    def notify_all(self) -> None:
        for followers in self.followers.values():
            for each in followers:
                each.notify()

    async def relist(self, objects: AsyncIterator[Obj]) -> None:
        unlisted, self._has_dropped_any = set(self._workloads), False
        async for pod in objects:
            unlisted.discard(Ref.of(pod))
            self._store(Ref.of(pod), TroubledPod.of(pod))
        for ref in unlisted:
            self._store(ref, None)
        self.notify_all()

    def changed(self, obj: Obj, *, deleted: bool) -> None:
        if self._heard is not None:
            self._heard.add(Ref.of(obj))
        self._store(Ref.of(obj), None if deleted else TroubledPod.of(obj))

    async def _catch_up(self, workload: Ref) -> bool:
        if followers := list(self.followers.get(workload, ())):
            selector, self._heard = str(followers[0].workload.selector), set()
            pages = self._client.pages(POD, workload.namespace, labels=selector, fields=UNFINISHED_OR_FAILED)
            try:
                with suppress_status(403):
                    async for page in pages:
                        for pod in page["items"]:
                            if Ref.of(pod) not in self._heard:  # The event may be newer than the list.
                                self._store(Ref.of(pod), TroubledPod.of(pod))
            finally:
                self._heard = None
        for each in followers:
            each.is_catching_up = False
            each.notify()
        return True

    def _store(self, ref: Ref, pod: TroubledPod | None) -> None:
        if earlier := self._workloads.pop(ref, None):
            del self._pods[earlier][ref]
            if not self._pods[earlier]:
                del self._pods[earlier]
        if pod and (pod.workload in self.followers or len(self._workloads) < SPARE_PODS_KEPT):
            self._workloads[ref] = pod.workload
            self._pods.setdefault(pod.workload, {})[ref] = pod
        elif pod:
            self._has_dropped_any = True
        for workload in filter(None, {earlier, pod.workload if pod else None}):
            for each in self.followers.get(workload, ()):
                each.notify()
