"""What the controllers of one process share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from watchkeeper.controller.children.informers import SharedInformers
from watchkeeper.controller.executor import Outcome, Run
from watchkeeper.controller.queue.scheduler import Authority, Scheduler
from watchkeeper.controller.status.events import EventRecorder
from watchkeeper.controller.watchers import Watchers
from watchkeeper.kube.client import Client
from watchkeeper.kube.connection import Connection
from watchkeeper.proxy.proxy import Proxy
from watchkeeper.support.tasks import Tasks

_LAST_EVENTS_SECONDS = 0.5


@dataclass(frozen=True)
class FinishedRun:
    run: Run
    outcome: Outcome
    started_at: datetime
    seconds: float


class Runtime:
    def __init__(
        self,
        connection: Connection,
        client: Client,
        proxy: Proxy,
        authority: Authority,
        *,
        namespaces: Sequence[str],
        max_concurrent_runs: int,
        inject_owner: bool = True,
        runs_kept: int = 0,
    ) -> None:
        """With no `namespaces`, all are watched."""
        self.connection = connection
        self.client = client
        self.proxy = proxy
        self.namespaces = namespaces
        self.inject_owner = inject_owner
        self.runs_kept = runs_kept  # How many runs each resource's record holds.
        self.tasks = Tasks()
        self.scheduler = Scheduler(max_concurrent_runs, authority)
        self.watchers = Watchers(connection, client, self.tasks)
        self.informers = SharedInformers(self.watchers, client, namespaces, self.tasks)
        self.events = EventRecorder(client)
        self.run_listeners: list[Callable[[FinishedRun], None]] = []  # Called once the status is written.
        self.tasks.spawn(self.events.run(), "record events")

    async def close(self) -> None:
        await self.scheduler.stop(grace=0)
        await self.events.flush(_LAST_EVENTS_SECONDS)
        await self.tasks.close()
