"""The objects of one kind in one watched scope, for cached reads."""

import asyncio
import time
import weakref
from collections.abc import AsyncIterator, Callable, Container, Iterator
from contextlib import suppress
from typing import NamedTuple

from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import GVK, Obj, Ref, labels, version_of
from watchkeeper.kube.selectors import Selector
from watchkeeper.kube.watch.cache import Cache
from watchkeeper.kube.watch.freshness import ALL, Freshness, Place
from watchkeeper.kube.watch.index_table import Indexer, IndexTable
from watchkeeper.kube.watch.watcher import Watcher

# A read waits this long for the first list, or for the watch to catch up, and is then made live.
_FIRST_LIST_SECONDS = 3.0
_CATCH_UP_SECONDS = 1.0
_EVENT_SECONDS = 0.1  # Within this time, most doubts are settled by an event, which costs no call.
_RETRY_SECONDS = 2.0
_CHECKS_BY_NAME = 8
_SPARE_BACKLOG = 1024


class _Summary(NamedTuple):
    version: int
    labels: dict[str, str]


class Store:
    """It is only ever as its watch has shown the kind, so a reader waits where it lags behind `freshness`."""

    watcher: Watcher

    def __init__(self, gvk: GVK, namespace: str) -> None:
        self.gvk = gvk
        self.namespace = namespace  # Empty means all.
        self.freshness = Freshness()
        self._cache = Cache(self._changed)
        self._summaries: dict[str, dict[str, _Summary]] = {}  # By namespace and name.
        self._count = 0
        self._tables: weakref.WeakKeyDictionary[Indexer, IndexTable] = weakref.WeakKeyDictionary()
        self._moved = asyncio.Event()
        self._has_doubts = asyncio.Event()
        self._first_list_due = time.monotonic() + _FIRST_LIST_SECONDS
        self._is_late = False

    @property
    def version(self) -> int:
        return self.watcher.version

    def get(self, namespace: str, name: str) -> bytes | None:
        return self._cache.encoded(Ref(self.gvk, namespace, name))

    def select(self, namespace: str, selector: Selector) -> list[bytes]:
        places = sorted(place for place, each in self._within(namespace) if selector.matches(each.labels))
        return [encoded for place in places if (encoded := self.get(*place))]

    def table(self, indexer: Indexer) -> IndexTable:
        if indexer not in self._tables:
            # What start-up imported is frozen, so the garbage collector would never drop these.
            for old in [each for each in self._tables if each.is_outdated]:
                del self._tables[old]
            self._tables[indexer] = IndexTable(self._cache.items())
        return self._tables[indexer]

    async def is_current(self, place: Place) -> bool:
        """Wait a little until it has all that the process has seen of that place. Tell whether it does."""
        if not self.watcher.tried.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self.watcher.tried.wait(), self._first_list_due - time.monotonic())
        fresh = self.freshness
        # Once a reader has waited in vain, the next ones don't wait until the watch has caught up.
        deadline = time.monotonic() + (0.0 if self._is_late else _CATCH_UP_SECONDS)
        doubts = fresh.doubts_about(place)
        if not await self._until(lambda: doubts.isdisjoint(fresh.doubts), deadline):
            return False
        wanted = fresh.version  # Later writes are not waited for, or a busy kind would starve its readers.

        def has_caught_up() -> bool:
            return self.version >= min(wanted, fresh.version) and not fresh.has_leftovers(
                place, self._version_at
            )

        if await self._until(has_caught_up, deadline):
            self._is_late = False
            return True
        return False

    def doubt(self, place: Place, uid: str = "") -> None:
        self.freshness.doubt(place, uid)
        self._has_doubts.set()

    def saw_only(self, scope: Place, present: Container[Place], version: int) -> None:
        """Take note of a whole list of a namespace, or of one name."""
        for place in [scope] if all(scope) or (scope[1] and "" in self._summaries) else self._named(scope):
            if place not in present and version > self.version:
                self.freshness.saw_none(place, version)

    async def settle_doubts(self, client: Client) -> None:
        """Run for ever. `client` must be one whose answers are shown to this store."""
        while await self._has_doubts.wait():
            await asyncio.sleep(_EVENT_SECONDS)
            self._has_doubts.clear()
            if not await self._settle(client):
                self._has_doubts.set()
                await asyncio.sleep(_RETRY_SECONDS)

    async def relist(self, objects: AsyncIterator[Obj]) -> None:
        self.freshness.reset()
        await self._cache.relist(objects)
        self._wake()

    def changed(self, obj: Obj, *, deleted: bool) -> None:
        self._cache.changed(obj, deleted=deleted)
        if deleted:
            self.freshness.deleted(Ref.of(obj)[1:], obj["metadata"].get("uid", ""))
        self.freshness.reached(version_of(obj))
        self._wake()

    async def _settle(self, client: Client) -> bool:
        doubts = dict(self.freshness.doubts)
        if doubts and not self.watcher.is_up_to_date:
            return False
        try:
            for namespace, name in [ALL] if ALL in doubts or len(doubts) > _CHECKS_BY_NAME else doubts:
                fields = f"metadata.name={name}" if name else ""
                await client.list(self.gvk, namespace or self.namespace, fields=fields, metadata_only=True)
        except (KubeError, ValueError):
            self.doubt(ALL)  # The fault may lie with a name, which the next list then does without.
            return False
        for place, doubt in doubts.items():
            self.freshness.settle(place, doubt)
        self._wake()
        return True

    async def _until(self, holds: Callable[[], bool], deadline: float) -> bool:
        # The version is 0 where a server's versions are no numbers, and then nothing can be compared.
        while self.watcher.is_up_to_date and self.version:
            if holds():
                return True
            if (left := deadline - time.monotonic()) <= 0:
                self._is_late = True
                break
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await self._moved.wait()
        return False

    def _wake(self) -> None:
        self._moved.set()
        self._moved = asyncio.Event()

    def _within(self, namespace: str) -> Iterator[tuple[Place, _Summary]]:
        for each in [namespace] if namespace else self._summaries:
            yield from (((each, name), summary) for name, summary in self._summaries.get(each, {}).items())

    def _named(self, scope: Place) -> list[Place]:
        return [place for place, _ in self._within(scope[0]) if scope[1] in ("", place[1])]

    def _version_at(self, place: Place) -> int:
        summary = self._summaries.get(place[0], {}).get(place[1])
        return summary.version if summary else 0

    def _changed(self, old: Obj | None, new: Obj | None, listed: bool) -> None:
        ref = Ref.of(new or old or {})
        self._count += bool(new) - bool(old)
        if new:
            self._summaries.setdefault(ref.namespace, {})[ref.name] = _Summary(version_of(new), labels(new))
        else:
            del self._summaries[ref.namespace][ref.name]
            if not self._summaries[ref.namespace]:
                del self._summaries[ref.namespace]
        for indexer, table in list(self._tables.items()):
            table.note(ref, self._cache.encoded(ref))
            # A table that nobody reads would collect the name of every object that ever was.
            if table.backlog > 2 * self._count + _SPARE_BACKLOG:
                del self._tables[indexer]
