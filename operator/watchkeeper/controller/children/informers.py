"""Passes the events of a watch to its tracked objects and waiters. It caches no objects."""

import asyncio
import itertools
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Sequence

from watchkeeper.controller.children.pod_informer import UNFINISHED_OR_FAILED, PodInformer
from watchkeeper.controller.children.tracking import State, TrackedObject
from watchkeeper.controller.children.waiters import Waiters
from watchkeeper.controller.watchers import Watchers
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import ApiError, KubeError
from watchkeeper.kube.objects import GVK, POD, Obj, Ref, version_of
from watchkeeper.kube.transport import DEFAULT_TIMEOUT
from watchkeeper.kube.watch.watcher import LONGEST_PAUSE, Watcher
from watchkeeper.support.backoff import backoff
from watchkeeper.support.tasks import Tasks

_RECENT_EVENTS_KEPT = 512
_UNUSED_WATCH_SECONDS = 300.0
_UNUSED_POD_WATCH_SECONDS = 30.0
# A namespace has far fewer pods than the cluster, so the first few get a watch of their own.
_POD_WATCHES_BEFORE_CLUSTER_WIDE = 8
_MOST_POD_WATCHES = 100


class Informer:
    def __init__(self, client: Client, tasks: Tasks) -> None:
        self.tracked: dict[Ref, set[TrackedObject]] = {}
        self.watcher: Watcher | None = None
        self.wanted: dict[Ref, list[Callable[[Obj | None], None]]] = {}  # An event answers these too.
        self.listed = 0  # How many objects the last list had.
        self._client = client
        self._tasks = tasks
        # An event may overtake the answer through which a run first sees the object.
        self._recent: OrderedDict[Ref, int] = OrderedDict()
        # A relist may overtake it too, and hides the events before it. Until then, new objects are fetched.
        self._gap_matters_until = 0.0
        self._catching_up = 0
        self.waiters = Waiters(client, self._recent)

    @property
    def is_up_to_date(self) -> bool:
        return self.watcher is not None and self.watcher.is_up_to_date and not self._catching_up

    async def has_begun(self) -> None:
        """Wait until the first list has ended, or failed."""
        while self.watcher is None:
            await asyncio.sleep(0)  # Its task starts in the loop's next turn.
        await self.watcher.tried.wait()

    def answer(self, ref: Ref, obj: Obj | None) -> None:
        for found in self.wanted.pop(ref, ()):
            found(obj)

    def add(self, new: TrackedObject) -> None:
        self.tracked.setdefault(new.ref, set()).add(new)
        if self._recent.get(new.ref, 0) > new.known.version or time.monotonic() < self._gap_matters_until:
            self._catch_up(new.ref)

    def remove(self, old: TrackedObject) -> None:
        self.tracked[old.ref].discard(old)
        if not self.tracked[old.ref]:
            del self.tracked[old.ref]

    async def relist(self, objects: AsyncIterator[Obj]) -> None:
        """The list has metadata only, so tracked objects that have changed are fetched one by one."""
        waiters = self.waiters.all()
        awaited = {each.seen.query.ref for each in waiters}
        listed, self.listed = {}, 0
        async for obj in objects:
            self.listed += 1
            if (ref := Ref.of(obj)) in self.tracked or ref in awaited:
                listed[ref] = version_of(obj)
        self.waiters.relisted(waiters, listed)
        if self.watcher and self.watcher.synced.is_set():
            self._gap_matters_until = time.monotonic() + DEFAULT_TIMEOUT
        for ref, trackers in list(self.tracked.items()):
            if not all(each.agrees_with(listed.get(ref)) for each in trackers):
                if self.watcher:
                    self.watcher.active_at = time.monotonic()  # The liveness probe must see progress.
                try:
                    await self._fetch(ref)
                except KubeError:
                    self._catch_up(ref)  # One object that cannot be read must not hold up the watch.

    def changed(self, obj: Obj, *, deleted: bool) -> None:
        ref = Ref.of(obj)
        self._recent[ref] = version_of(obj)
        self._recent.move_to_end(ref)
        if len(self._recent) > _RECENT_EVENTS_KEPT:
            self._recent.popitem(last=False)
            self.waiters.note_missed_events()
        if trackers := self.tracked.get(ref):
            state = State.of(obj, deleted=deleted)
            for each in list(trackers):
                each.observe(state.under(each.drift_detection, obj))
        self.waiters.changed(ref, obj, deleted=deleted)
        self.answer(ref, None if deleted else obj)

    async def _fetch(self, ref: Ref) -> None:
        versions = {each: each.newest_version_heard for each in self.tracked.get(ref, ())}
        obj = await self._client.find(ref)
        found = State.of(obj) if obj else None
        for each, version in versions.items():
            if found and found.version < version:
                each.rewind()
            if each in self.tracked.get(ref, ()):
                each.observe(found.under(each.drift_detection, obj) if found else State(version))

    def _catch_up(self, ref: Ref) -> None:
        self._catching_up += 1
        self._tasks.spawn(self._fetch_until_answered(ref), f"fetch {ref}")

    async def _fetch_until_answered(self, ref: Ref) -> None:
        failures = itertools.count(1)
        while ref in self.tracked:
            try:
                await self._fetch(ref)
                break
            except KubeError as error:
                if isinstance(error, ApiError) and error.status == 403:
                    for each in list(self.tracked.get(ref, ())):  # It may have changed unseen.
                        each.assume_changed()
                    break
                await asyncio.sleep(backoff(next(failures), first=0.1, longest=LONGEST_PAUSE))
        self._catching_up -= 1


class SharedInformers:
    """One informer for each kind and scope, shared by every controller, and ended when unused."""

    def __init__(self, watchers: Watchers, client: Client, namespaces: Sequence[str], tasks: Tasks) -> None:
        self.namespaces = namespaces
        self._watchers = watchers
        self._client = client
        self._tasks = tasks
        self._informers: dict[tuple[GVK, str], Informer] = {}
        self._pod_informers: dict[str, PodInformer] = {}

    def scope_of(self, ref: Ref) -> tuple[GVK, str]:
        return ref.gvk, ref.namespace if self.namespaces else ""

    def of(self, ref: Ref) -> Informer:
        key = self.scope_of(ref)
        if key not in self._informers:
            self._informers[key] = Informer(self._client, self._tasks)
            self._tasks.spawn(self._watch_while_used(*key), f"track {ref.gvk}")
        return self._informers[key]

    def of_pods(self, namespace: str) -> PodInformer | None:
        """Return None if too many namespaces have one already."""
        informers = self._pod_informers
        is_crowded = "" in informers or len(informers) >= _POD_WATCHES_BEFORE_CLUSTER_WIDE
        scope = "" if is_crowded and not self.namespaces and namespace not in informers else namespace
        if scope not in informers and len(informers) < _MOST_POD_WATCHES:
            informers[scope] = PodInformer(self._client)
            self._tasks.spawn(self._watch_pods_while_used(scope), "track pods")
        return informers.get(scope)

    async def _watch_pods_while_used(self, scope: str) -> None:
        informer = self._pod_informers[scope]
        catching_up = self._tasks.spawn(informer.catch_ups.run(), "list pods")
        with self._watchers.optional(
            POD, scope, informer, fields=UNFINISHED_OR_FAILED, on_problem=informer.notify_all
        ) as informer.watcher:
            while True:
                await asyncio.sleep(_UNUSED_POD_WATCH_SECONDS)
                if not informer.followers:
                    del self._pod_informers[scope]
                    catching_up.cancel()
                    return

    async def _watch_while_used(self, gvk: GVK, namespace: str) -> None:
        informer = self._informers[gvk, namespace]
        checking = self._tasks.spawn(informer.waiters.checks.run(), f"check {gvk}")
        with self._watchers.running(gvk, namespace, informer, list_metadata_only=True) as watcher:
            informer.watcher, watcher.on_forbidden = watcher, informer.waiters.forbidden
            while True:
                await asyncio.sleep(_UNUSED_WATCH_SECONDS)
                if not (informer.tracked or informer.waiters or informer.wanted):
                    del self._informers[gvk, namespace]
                    checking.cancel()
                    return
