"""Feeds one watch's events to those who follow its objects. It keeps nothing of the other objects."""

import asyncio
import itertools
import time
from collections import OrderedDict
from collections.abc import AsyncIterator

from watchkeeper.controller.children.follow import Follow, State
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import ApiError, KubeError
from watchkeeper.kube.objects import Obj, Ref, version_of
from watchkeeper.kube.transport import DEFAULT_TIMEOUT
from watchkeeper.kube.watch.watcher import LONGEST_PAUSE, Watcher
from watchkeeper.support.backoff import backoff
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
        # So may a list, and the events of the gap before it are in no record.
        self._gap_matters_until = 0.0
        self._catching_up = 0

    @property
    def is_up_to_date(self) -> bool:
        return self.watcher is not None and self.watcher.is_up_to_date and not self._catching_up

    def add(self, follow: Follow) -> None:
        self.follows.setdefault(follow.ref, set()).add(follow)
        if (
            self._recent.get(follow.ref, 0) > follow.known.version
            or time.monotonic() < self._gap_matters_until
        ):
            self._catch_up(follow.ref)

    def remove(self, follow: Follow) -> None:
        self.follows[follow.ref].discard(follow)
        if not self.follows[follow.ref]:
            del self.follows[follow.ref]

    async def relist(self, objects: AsyncIterator[Obj]) -> None:
        """The list has metadata only, so followed objects that moved on are fetched one by one."""
        listed = {ref: version_of(obj) async for obj in objects if (ref := Ref.of(obj)) in self.follows}
        if self.watcher and self.watcher.synced.is_set():
            self._gap_matters_until = time.monotonic() + DEFAULT_TIMEOUT
        for ref, follows in list(self.follows.items()):
            if not all(follow.agrees_with(listed.get(ref)) for follow in follows):
                if self.watcher:
                    self.watcher.active_at = time.monotonic()  # Many looks are not a stuck watch.
                try:
                    await self._look(ref)
                except KubeError:
                    self._catch_up(ref)  # One object that cannot be read must not hold up the watch.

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
        versions = {follow: follow.newest_version_heard for follow in self.follows.get(ref, ())}
        obj = await self._client.find(ref)
        found = State.of(obj) if obj else None
        for follow, version in versions.items():
            if found and found.version < version:
                follow.rewind()
            if follow in self.follows.get(ref, ()):
                follow.observe(found or State(version))

    def _catch_up(self, ref: Ref) -> None:
        self._catching_up += 1
        self._tasks.spawn(self._look_until_answered(ref), f"look at {ref}")

    async def _look_until_answered(self, ref: Ref) -> None:
        failures = itertools.count(1)
        while ref in self.follows:
            try:
                await self._look(ref)
                break
            except KubeError as error:
                if isinstance(error, ApiError) and error.status == 403:
                    for follow in list(self.follows.get(ref, ())):  # A spare run does no harm.
                        follow.assume_changed()
                    break
                await asyncio.sleep(backoff(next(failures), first=0.1, longest=LONGEST_PAUSE))
        self._catching_up -= 1
