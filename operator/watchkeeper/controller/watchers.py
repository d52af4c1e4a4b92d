"""Every watch that the process has open."""

import asyncio
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import structlog

from watchkeeper.kube.client import Client
from watchkeeper.kube.connection import Connection
from watchkeeper.kube.errors import KubeError, UnknownKind
from watchkeeper.kube.objects import GVK, Obj
from watchkeeper.kube.watch.store import Store
from watchkeeper.kube.watch.watcher import LONGEST_PAUSE, Sink, Watcher
from watchkeeper.support import descriptors
from watchkeeper.support.backoff import backoff
from watchkeeper.support.tasks import Tasks

log = structlog.get_logger("controller")

_LISTS_AT_ONCE = 8  # For each kind.


class Watchers:
    def __init__(
        self, connection: Connection, client: Client, tasks: Tasks, on_event: Callable[[GVK, Obj], None]
    ) -> None:
        self.open: set[Watcher] = set()  # Those that the operator needs, so not the optional ones.
        self._connection = connection
        self._client = client
        self._tasks = tasks
        self._on_event = on_event
        self._room = asyncio.Semaphore(descriptors.room_for_watches())
        self._wanted = 0
        self._listing: dict[GVK, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(_LISTS_AT_ONCE))
        self._undiscovered: dict[GVK, KubeError] = {}

    def problem_with(self, gvk: GVK) -> str | None:
        """Tell why the kind is watched in no namespace. A kind that is not served is no problem."""
        problem = self._undiscovered.get(gvk)
        for watcher in self.open:
            if watcher.gvk == gvk:
                if watcher.is_up_to_date:
                    return None
                problem = watcher.problem or problem
        if isinstance(problem, UnknownKind):
            return None
        return f"cannot watch {gvk.kind}: {problem or 'it is not listed yet'}"

    async def scopes(self, gvk: GVK, namespaces: Sequence[str]) -> Sequence[str]:
        """Wait until the kind is served, and return the namespaces to watch it in; "" is all."""
        reported = None
        for failures in itertools.count(1):
            try:
                resource = await self._client.discovery.resource(gvk)
                self._undiscovered.pop(gvk, None)
                break
            except KubeError as error:
                if type(error) is not reported:
                    log.warning(f"Cannot watch {gvk.kind}, and will keep trying: {error}")
                reported, self._undiscovered[gvk] = type(error), error
                await asyncio.sleep(backoff(failures, first=0.1, longest=LONGEST_PAUSE))
        return namespaces if resource.namespaced and namespaces else [""]

    @contextmanager
    def running(
        self, gvk: GVK, namespace: str, sink: Sink, *, list_metadata_only: bool = False
    ) -> Iterator[Watcher]:
        watcher = self._new(gvk, namespace, sink)
        watcher.list_metadata_only = list_metadata_only
        task = self._tasks.spawn(self._run(watcher), f"watch {gvk}")
        self._wanted += 1
        if self._wanted == descriptors.room_for_watches() + 1:
            cause = descriptors.shortage(self._wanted)
            log.error(f"Further children are repaired only at the period: {cause}")
        try:
            yield watcher
        finally:
            self._wanted -= 1
            task.cancel()

    @contextmanager
    def optional(
        self, gvk: GVK, namespace: str, sink: Sink, *, fields: str, on_problem: Callable[[], None]
    ) -> Iterator[Watcher]:
        """Run a watch that no probe or role depends on. The caller must keep their number small."""
        watcher = self._new(gvk, namespace, sink)
        watcher.fields, watcher.on_problem = fields, on_problem
        task = self._tasks.spawn(watcher.run(), f"watch {gvk}")
        try:
            yield watcher
        finally:
            task.cancel()

    def feed(self, store: Store) -> None:
        """Keep a store current for as long as the process lives."""
        watch = ExitStack()
        store.watcher = watch.enter_context(self.running(store.gvk, store.namespace, store))
        task = self._tasks.spawn(store.settle_doubts(self._client), f"check the cache of {store.gvk}")
        task.add_done_callback(lambda _: watch.close())

    def _new(self, gvk: GVK, namespace: str, sink: Sink) -> Watcher:
        turns, heard = self._listing[gvk], self._on_event
        return Watcher(self._connection, self._client, gvk, namespace, sink, listing=turns, on_event=heard)

    async def _run(self, watcher: Watcher) -> None:
        async with self._room:  # Watches must leave descriptors for the runs.
            self.open.add(watcher)
            try:
                await watcher.run()
            finally:
                self.open.discard(watcher)
