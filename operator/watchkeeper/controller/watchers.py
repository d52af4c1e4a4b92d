"""Every watch that the process has open."""

import asyncio
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import structlog

from watchkeeper.kube.client import Client
from watchkeeper.kube.connection import Connection
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import GVK
from watchkeeper.kube.watcher import LONGEST_PAUSE, Sink, Watcher
from watchkeeper.support.backoff import backoff
from watchkeeper.support.tasks import Tasks

log = structlog.get_logger("controller")


class Watchers:
    def __init__(self, connection: Connection, client: Client, tasks: Tasks) -> None:
        self.open: set[Watcher] = set()
        self._connection = connection
        self._client = client
        self._tasks = tasks

    async def scopes(self, gvk: GVK, namespaces: Sequence[str]) -> Sequence[str]:
        """Wait until the kind is served, and return the namespaces to watch it in; "" is all."""
        reported = None
        for failures in itertools.count(1):
            try:
                resource = await self._client.discovery.resource(gvk)
                break
            except KubeError as error:
                if type(error) is not reported:
                    log.warning(f"Cannot watch {gvk.kind}, and will keep trying: {error}")
                reported = type(error)
                await asyncio.sleep(backoff(failures, first=0.1, longest=LONGEST_PAUSE))
        return namespaces if resource.namespaced and namespaces else [""]

    @contextmanager
    def running(
        self, gvk: GVK, namespace: str, sink: Sink, *, list_metadata_only: bool = False
    ) -> Iterator[Watcher]:
        watcher = Watcher(
            self._connection, self._client, gvk, namespace, sink, list_metadata_only=list_metadata_only
        )
        task = self._tasks.spawn(watcher.run(), f"watch {gvk}")
        self.open.add(watcher)
        try:
            yield watcher
        finally:
            self.open.discard(watcher)
            task.cancel()
