"""A watcher's copy of the objects of one kind."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator

from watchkeeper.kube import codec
from watchkeeper.kube.objects import Obj, Ref, version_of

# Called with the old and the new object, either of which may be None, and whether a list brought it.
OnChange = Callable[[Obj | None, Obj | None, bool], None]


class Cache:
    """Keeps objects encoded: that takes far less memory than dicts, and each reader gets its own copy."""

    def __init__(self, on_change: OnChange, wanted: Callable[[Obj], bool] = lambda _: True) -> None:
        """An object that is not `wanted` counts as deleted."""
        self._wanted = wanted
        self._objects: dict[Ref, bytes] = {}
        self._on_change = on_change
        self._listing = asyncio.Lock()
        self._heard_of: set[Ref] | None = None  # While it is being filled.

    def __iter__(self) -> Iterator[Ref]:
        return iter(list(self._objects))

    def __contains__(self, ref: Ref) -> bool:
        return ref in self._objects

    def get(self, ref: Ref) -> Obj | None:
        encoded = self._objects.get(ref)
        return None if encoded is None else codec.loads(encoded)

    def encoded(self, ref: Ref) -> bytes | None:
        return self._objects.get(ref)

    def items(self) -> Iterable[tuple[Ref, bytes]]:
        return self._objects.items()

    def drop(self, ref: Ref) -> None:
        """Forget an object that is no longer wanted, and tell nobody."""
        self._objects.pop(ref, None)

    async def fill(self, objects: AsyncIterator[Obj]) -> None:
        """Add those that have come to be wanted. Unlike a relist, it never goes back behind the watch."""
        async with self._listing:
            self._heard_of = heard_of = set[Ref]()
            try:
                async for obj in objects:
                    if (ref := Ref.of(obj)) not in self._objects and ref not in heard_of:
                        self._put(ref, None, obj, listed=True)
            finally:
                self._heard_of = None

    async def relist(self, objects: AsyncIterator[Obj]) -> None:
        async with self._listing:
            await self._replace_all(objects)

    async def _replace_all(self, objects: AsyncIterator[Obj]) -> None:
        missing = set(self._objects)
        async for obj in objects:
            ref = Ref.of(obj)
            if not self._wanted(obj):
                continue
            missing.discard(ref)
            # A list is the truth even when it is older, as after etcd is restored from a backup.
            self._put(ref, self.get(ref), obj, listed=True)
        for ref in missing:  # Only a whole list shows what was deleted.
            self._remove(ref, listed=True)

    def changed(self, obj: Obj, *, deleted: bool) -> None:
        ref = Ref.of(obj)
        if self._heard_of is not None:
            self._heard_of.add(ref)
        if deleted:
            self._remove(ref, listed=False)
        elif (old := self.get(ref)) is None or not 0 < version_of(obj) <= version_of(old):
            self._put(ref, old, obj, listed=False)

    def remember(self, obj: Obj) -> None:
        """Take the answer to our own call ahead of its event, so that the next run sees it."""
        ref = Ref.of(obj)
        old = self.get(ref)
        if old and old["metadata"]["uid"] == obj["metadata"]["uid"] and version_of(obj) > version_of(old):
            self._put(ref, old, obj, listed=False)

    def _put(self, ref: Ref, old: Obj | None, new: Obj, *, listed: bool) -> None:
        if not self._wanted(new):
            self._remove(ref, listed=listed)
            return
        self._objects[ref] = codec.snapshot(new)
        if old is None or old["metadata"]["resourceVersion"] != new["metadata"]["resourceVersion"]:
            self._on_change(old, new, listed)

    def _remove(self, ref: Ref, *, listed: bool) -> None:
        if old := self.get(ref):
            del self._objects[ref]
            self._on_change(old, None, listed)
