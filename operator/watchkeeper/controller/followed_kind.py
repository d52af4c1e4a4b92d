"""Feeds one watch's events to those who follow its objects. It keeps nothing of the other objects."""

from collections import OrderedDict
from collections.abc import AsyncIterator

from watchkeeper.controller.follow import Follow, State
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import Obj, Ref, version_of
from watchkeeper.kube.watcher import Watcher
from watchkeeper.support.tasks import Tasks

_RECENT_EVENTS_KEPT = 512


class FollowedKind:
    def __init__(self, client: Client, tasks: Tasks) -> None:
        self.follows: dict[Ref, set[Follow]] = {}
        self.watcher: Watcher | None = None
        self._client = client
        self._tasks = tasks
        # An event may overtake the answer through which a run first sees the object.
        self._recent: OrderedDict[Ref, int] = OrderedDict()

    @property
    def is_up_to_date(self) -> bool:
        return self.watcher is not None and self.watcher.synced.is_set() and self.watcher.problem is None

    def add(self, follow: Follow) -> None:
        self.follows.setdefault(follow.ref, set()).add(follow)
        if self._recent.get(follow.ref, 0) > follow.known.version:
            self._tasks.spawn(self._catch_up(follow.ref), f"look at {follow.ref}")

    def remove(self, follow: Follow) -> None:
        self.follows[follow.ref].discard(follow)
        if not self.follows[follow.ref]:
            del self.follows[follow.ref]

    async def relist(self, objects: AsyncIterator[Obj]) -> None:
        """The list has metadata only, so followed objects that moved on are fetched one by one."""
        listed = {ref: version_of(obj) async for obj in objects if (ref := Ref.of(obj)) in self.follows}
        for ref, follows in list(self.follows.items()):
            expected = {
                follow.known.version if follow.known.fields is not None else None for follow in follows
            }
            if expected != {listed.get(ref)}:
                await self._look(ref)

    def changed(self, obj: Obj, *, deleted: bool) -> None:
        ref = Ref.of(obj)
        self._recent[ref] = version_of(obj)
        self._recent.move_to_end(ref)
        if len(self._recent) > _RECENT_EVENTS_KEPT:
            self._recent.popitem(last=False)
        if follows := self.follows.get(ref):
            state = State.of(obj, deleted=deleted)
            for follow in list(follows):
                follow.observe(state)

    async def _look(self, ref: Ref) -> None:
        versions = {follow: follow.newest_version for follow in self.follows.get(ref, ())}
        obj = await self._client.find(ref)
        found = State.of(obj) if obj else None
        for follow, version in versions.items():
            if found and found.version < version:
                follow.rewind()
            if follow in self.follows.get(ref, ()):
                follow.observe(found or State(version))

    async def _catch_up(self, ref: Ref) -> None:
        try:
            await self._look(ref)
        except KubeError:
            for follow in list(self.follows.get(ref, ())):  # Assume the worst: a spare run does no harm.
                follow.observe(State(follow.newest_version))
