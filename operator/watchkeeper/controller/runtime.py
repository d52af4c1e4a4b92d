"""What the controllers of one process share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from watchkeeper.controller.children.informers import SharedInformers
from watchkeeper.controller.children.lookups import Lookups
from watchkeeper.controller.decision import Decision
from watchkeeper.controller.executor import Outcome, Run
from watchkeeper.controller.queue.scheduler import Authority, Scheduler
from watchkeeper.controller.status.events import EventRecorder
from watchkeeper.controller.watchers import Watchers
from watchkeeper.kube.client import Client
from watchkeeper.kube.connection import Connection
from watchkeeper.kube.objects import GVK, Obj, Ref
from watchkeeper.proxy.proxy import Proxy
from watchkeeper.support.tasks import Tasks

_LAST_EVENTS_SECONDS = 0.5


@dataclass(frozen=True)
class FinishedRun:
    run: Run
    outcome: Outcome
    decision: Decision
    started_at: datetime
    seconds: float


@dataclass(eq=False, repr=False)
class Runtime:
    connection: Connection
    client: Client
    proxy: Proxy
    authority: Authority
    namespaces: Sequence[str]  # With none, all are watched.
    max_concurrent_runs: int
    inject_owner: bool
    runs_kept: int  # How many runs each resource's record holds.

    def __post_init__(self) -> None:
        self.tasks = Tasks()
        self.scheduler = Scheduler(self.max_concurrent_runs, self.authority)
        caches = self.proxy.caches
        if self.client.transport is self.connection:  # What an interceptor answers is not in the cluster.
            self.client = Client(caches.observing(self.connection), self.client.discovery)
        self.watchers = Watchers(self.connection, self.client, self.tasks, caches.heard)
        caches.namespaces, caches.start = self.namespaces, self.watchers.feed
        self.informers = SharedInformers(self.watchers, self.client, self.namespaces, self.tasks)
        self.lookups = Lookups(self.informers, self.client, self.tasks)
        self.events = EventRecorder(self.client)
        self.run_listeners: list[Callable[[FinishedRun], None]] = []  # Called once the status is written.
        self.resource_listeners: list[Callable[[Obj, Obj], None]] = []  # Given the old and the new version.
        self.run_requests: dict[GVK, Callable[[Ref], None]] = {}  # Each controller enters its kind.
        self.tasks.spawn(self.events.run(), "record events")

    def request_run(self, ref: Ref) -> None:
        if ref.gvk not in self.run_requests:
            kinds = ", ".join(map(str, self.run_requests))
            raise ValueError(f"watches.yaml has nothing to run for {ref.gvk}; it has {kinds}")
        self.run_requests[ref.gvk](ref)

    async def close(self) -> None:
        await self.scheduler.stop(grace=0)
        await self.events.flush(_LAST_EVENTS_SECONDS)
        await self.tasks.close()
