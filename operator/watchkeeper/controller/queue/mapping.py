"""Turns changes to objects of another kind into runs."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager

import structlog

from watchkeeper.controller.children.changes import digest, fingerprint
from watchkeeper.controller.executor import MappedKind, MappingContext, OpenSession, Resources
from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.kube import codec
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import SECRET, Obj, Ref, labels, version_of
from watchkeeper.kube.watch.watcher import LONGEST_PAUSE
from watchkeeper.project.watches.model import Trigger
from watchkeeper.proxy.session import Session
from watchkeeper.support.backoff import backoff

log = structlog.get_logger("controller")

Names = frozenset[tuple[str, str]]


def mapped_kind(trigger: Trigger) -> MappedKind:
    async def resources_of(obj: Obj, _: MappingContext) -> Iterable[tuple[str, str]]:
        ref = Ref.of(obj)
        name = labels(obj).get(trigger.by_label) if trigger.by_label else ref.name
        return [(ref.namespace, name)] if name and trigger.selector.matches(labels(obj)) else []

    return MappedKind(trigger.gvk, resources_of)


class Mapper:
    """Remembers which resources each object mapped to, so that they also run when it stops doing so.

    Objects are mapped in `run`, and not as their events arrive, because users' code may be slow at it.
    """

    def __init__(
        self,
        kind: MappedKind,
        resources: Resources,
        notify: Callable[[str, str, Cause], None],
        open_session: OpenSession | None = None,
    ) -> None:
        self._kind = kind
        self._resources = resources
        self._notify = notify
        self._open_session = open_session
        self._concerned: dict[Ref, tuple[int, Names]] = {}
        self._waiting: dict[Ref, tuple[Obj, bool]] = {}  # Each one's last state, and whether it is deleted.
        self._has_work = asyncio.Event()
        self._in_order = asyncio.Lock()
        self._listed = False
        self._stamps: dict[str, dict[Ref, tuple[int, Names]]] = {}  # Of the objects that map to each name.
        # A mapping that looks at the resources may give other names for an object that has not changed.
        self._reads_resources = False
        self._present: set[int] = set()  # Hashes of the objects, kept only for such a mapping.
        # For a mapping that reads the cluster, the last version of each object, to map it again at a change.
        self._previous: dict[Ref, bytes] | None = None

    async def run(self) -> None:
        failures = 0
        while await self._has_work.wait():
            self._has_work.clear()
            try:
                await self._catch_up()
                failures = 0
            except KubeError as error:
                if not failures:
                    log.warning(f"A trigger of {self._kind.gvk.kind} failed, and is tried again: {error}")
                await asyncio.sleep(backoff(failures := failures + 1, first=0.1, longest=LONGEST_PAUSE))

    async def relist(self, objects: AsyncIterator[Obj]) -> None:
        await self._catch_up()
        missing, vanished = set(self._concerned), set(self._present)
        gone = set(self._previous or ())
        async for obj in objects:
            missing.discard(Ref.of(obj))
            gone.discard(Ref.of(obj))
            vanished.discard(hash(Ref.of(obj)))
            await self._update(obj, deleted=False)
        for ref in gone:
            if self._previous and ref in self._previous:
                await self._update(codec.loads(self._previous[ref]), deleted=True, versionless=True)
        for ref in missing:
            self._tell(self._drop(ref)[1], Cause(Reason.TRIGGER, ref))
        if vanished:  # What is gone cannot be mapped, and any resource may have come to use it.
            self._present -= vanished
            refs = map(Ref.of, self._resources())
            self._tell(frozenset((ref.namespace, ref.name) for ref in refs), Cause(Reason.TRIGGER))
        self._listed = True

    def changed(self, obj: Obj, *, deleted: bool) -> None:
        self._waiting[Ref.of(obj)] = obj, deleted
        self._has_work.set()

    def stamp(self, resource: Ref) -> int:
        """Sum up the objects that map to the resource."""
        near = {(resource.namespace, resource.name), ("", resource.name)}
        found = self._stamps.get(resource.name, {}).values()
        return sum(stamp for stamp, names in found if not resource.namespace or not near.isdisjoint(names))

    async def _catch_up(self) -> None:
        async with self._in_order:
            while self._waiting:
                change = self._waiting.pop(ref := next(iter(self._waiting)))
                try:
                    await self._update(*change)
                except KubeError:
                    self._waiting.setdefault(ref, change)
                    self._has_work.set()
                    raise

    async def _update(self, obj: Obj, deleted: bool, *, versionless: bool = False) -> None:
        # A deleted object is mapped too: a resource may have come to use it since its last change.
        ref, names = Ref.of(obj), await self._map(obj)
        former = await self._map_previous(obj, deleted)
        if self._reads_resources:
            (self._present.discard if deleted else self._present.add)(hash(ref))
        old_content, old_names = self._drop(ref)
        content = sum(fingerprint(obj).values()) if names and not deleted else None
        if content is not None:
            self._concerned[ref] = content, names
            # As for a Secret that is read, the record gets nothing against which to try passwords.
            stamp = digest(
                [obj["metadata"].get("uid"), version_of(obj) if ref.gvk == SECRET else hex(content)]
            )
            for _, name in names:
                self._stamps.setdefault(name, {})[ref] = stamp, names
        if former or (content, names) != (old_content, old_names):
            # The first list races with the first runs, which may have read an older version.
            reason = Reason.TRIGGER if self._listed else Reason.STARTUP
            self._tell(names | old_names | former, Cause(reason, ref, 0 if versionless else version_of(obj)))

    async def _map(self, obj: Obj) -> Names:
        return frozenset(
            await self._kind.resources_of(obj, MappingContext(self._lend_resources, self._lend_session))
        )

    async def _map_previous(self, obj: Obj, deleted: bool) -> Names:
        """Find the resources that came to use the object after its last change, and may no longer."""
        if self._previous is None:
            return frozenset()
        ref, names = Ref.of(obj), Names()
        if ref in self._previous:
            old = codec.loads(self._previous[ref])
            if deleted or fingerprint(old) != fingerprint(obj):
                names = await self._map(old)
        self._previous[ref] = codec.snapshot(obj)
        if deleted:
            del self._previous[ref]
        return names

    def _drop(self, ref: Ref) -> tuple[int | None, Names]:
        content, names = self._concerned.pop(ref, (None, frozenset()))
        for name in {name for _, name in names}:
            del self._stamps[name][ref]
            if not self._stamps[name]:
                del self._stamps[name]
        return content, names

    def _lend_resources(self) -> Iterable[Obj]:
        self._reads_resources = True
        return self._resources()

    def _lend_session(self) -> AbstractAsyncContextManager[Session]:
        assert self._open_session
        if self._previous is None:
            self._previous = {}
        return self._open_session()

    def _tell(self, names: Names, cause: Cause) -> None:
        for namespace, name in names:
            self._notify(namespace, name, cause)
