"""The copies of one entry's resources. A shard keeps only its own."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, nullcontext

from watchkeeper.controller.rollout.roster import Roster
from watchkeeper.controller.runtime import Runtime
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import GVK, Obj, Ref, is_deleting
from watchkeeper.kube.watch.cache import Cache, OnChange
from watchkeeper.kube.watch.watcher import LONGEST_PAUSE, Watcher
from watchkeeper.support.backoff import backoff


class Resources:
    def __init__(
        self,
        gvk: GVK,
        runtime: Runtime,
        is_ours: Callable[[Obj], bool],
        on_change: OnChange,
        roster: Roster | None,
        *,
        keeps_all: bool,
    ) -> None:
        self._gvk = gvk
        self._runtime = runtime
        self._is_ours = is_ours
        self._on_change = on_change
        self._roster = roster
        self._keeps_all = keeps_all
        self._caches: dict[str, Cache] = {}  # By watched namespace; "" is all.
        self._watchers: dict[str, Watcher] = {}
        self._filling: asyncio.Task[None] | None = None
        self._open = ExitStack()

    def __contains__(self, ref: Ref) -> bool:
        return ref in (self._cache_for(ref) or ())

    def __iter__(self) -> Iterator[Obj]:
        return filter(None, map(self.get, self.refs()))

    async def open(self) -> None:
        for namespace in await self._runtime.watchers.scopes(self._gvk, self._runtime.namespaces):
            cache = self._caches[namespace] = Cache(self._changed, self._is_kept)
            sink = _Enrolling(cache, namespace, self._roster, self._is_ours) if self._roster else cache
            watch = self._runtime.watchers.running(self._gvk, namespace, sink)
            self._watchers[namespace] = self._open.enter_context(watch)

    def close(self) -> None:
        if self._filling:
            self._filling.cancel()
        self._open.close()
        self._caches, self._watchers = {}, {}

    def is_listed(self) -> bool:
        """A namespace that may not be listed is hidden from every replica alike."""
        watchers = self._watchers.values()
        return bool(watchers) and all(each.synced.is_set() or each.is_forbidden for each in watchers)

    def refs(self) -> list[Ref]:
        return [ref for cache in self._caches.values() for ref in cache]

    def get(self, ref: Ref) -> Obj | None:
        cache = self._cache_for(ref)
        return cache.get(ref) if cache else None

    def remember(self, resource: Obj) -> None:
        if cache := self._cache_for(Ref.of(resource)):
            cache.remember(resource)

    def keeps(self, ref: Ref) -> bool:
        return self._keeps_all or self._runtime.authority.keeps(ref)

    def drop(self, ref: Ref) -> None:
        if cache := self._cache_for(ref):
            cache.drop(ref)

    def fetch_missing(self) -> None:
        """List those that this shard has come to keep since it last saw them."""
        if self._filling:
            self._filling.cancel()
        self._filling = self._runtime.tasks.spawn(self._fill_all(), f"list {self._gvk}")

    async def _fill_all(self) -> None:
        async with asyncio.TaskGroup() as group:
            for namespace in self._caches:
                group.create_task(self._fill(namespace))
        self._filling = None

    async def _fill(self, namespace: str) -> None:
        async def objects() -> AsyncIterator[Obj]:
            async for page in self._runtime.client.pages(self._gvk, namespace):
                for obj in page["items"]:
                    yield obj

        watcher = self._watchers[namespace]
        for failures in itertools.count(1):
            try:
                async with watcher.listing or nullcontext():
                    await self._caches[namespace].fill(objects())
                return
            except KubeError:
                if not watcher.synced.is_set():  # Its own first list is yet to come.
                    return
                await asyncio.sleep(backoff(failures, first=0.1, longest=LONGEST_PAUSE))

    def _changed(self, old: Obj | None, new: Obj | None, listed: bool) -> None:
        # An event may be the first sight of a resource that has long been another shard's.
        self._on_change(old, new, listed or (old is None and self._filling is not None))

    def _is_kept(self, resource: Obj) -> bool:
        """Any replica may come to finalize a resource, and must then know how it was deleted."""
        return (is_deleting(resource) or self.keeps(Ref.of(resource))) and self._is_ours(resource)

    def _cache_for(self, ref: Ref) -> Cache | None:
        return self._caches.get(ref.namespace) or self._caches.get("")


class _Enrolling:
    """Shows the roster every resource on its way to the cache."""

    def __init__(self, cache: Cache, namespace: str, roster: Roster, is_ours: Callable[[Obj], bool]) -> None:
        self._cache = cache
        self._namespace = namespace
        self._roster = roster
        self._is_ours = is_ours

    async def relist(self, objects: AsyncIterator[Obj]) -> None:
        missing = {ref for ref in self._roster.refs() if self._namespace in ("", ref.namespace)}

        async def noted() -> AsyncIterator[Obj]:
            async for obj in objects:
                missing.discard(Ref.of(obj))
                self._note(obj, deleted=False)
                yield obj

        await self._cache.relist(noted())
        for ref in missing:
            self._roster.note(ref, None)

    def changed(self, obj: Obj, *, deleted: bool) -> None:
        self._note(obj, deleted=deleted)
        self._cache.changed(obj, deleted=deleted)

    def _note(self, obj: Obj, *, deleted: bool) -> None:
        self._roster.note(Ref.of(obj), obj if not deleted and self._is_ours(obj) else None)
