"""Keep kube-controller-manager's garbage collector aware of every kind.

The collector reads discovery when it starts and then every 30 seconds, and no flag changes that. Until then
it leaves the children of a new kind's deleted resources alone. So it is restarted when a CRD appears.
"""

import asyncio
import subprocess
from collections.abc import Callable
from contextlib import suppress

from watchkeeper.kube import codec
from watchkeeper.kube.connection import Connection, read_lines
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.transport import JSON, Request

_WATCH_CRDS = Request(
    "GET",
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
    "watch=true",
    accept=f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
    timeout=None,
)
_QUIET_SECONDS = 0.5  # CRDs come in batches, and each takes a moment to reach discovery.
_RECONNECT_SECONDS = 0.5


class ControllerManager:
    """Its coroutines must share one event loop. Once that has stopped, nothing is restarted."""

    def __init__(self, spawn: Callable[[], subprocess.Popen[bytes]]) -> None:
        self._spawn = spawn
        self._timer: asyncio.TimerHandle | None = None
        self.process = spawn()

    async def restart_soon(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(_QUIET_SECONDS, self._restart)

    def _restart(self) -> None:
        self.process.kill()
        self.process.wait()
        self.process = self._spawn()

    async def watch_crds(self, connection: Connection) -> None:
        """Restart the process for each new CRD. A Watcher would log whenever the API server is stopped."""
        seen: set[tuple[str, int]] = set()
        while True:
            with suppress(KubeError, ValueError):
                async with connection.stream(_WATCH_CRDS) as answer:
                    async for line in read_lines(answer.content):
                        event = codec.loads(line)
                        if event.get("type") not in ("ADDED", "MODIFIED"):
                            continue
                        meta = event["object"]["metadata"]
                        definition = meta["uid"], meta["generation"]  # A new one may serve other versions.
                        if definition not in seen and "deletionTimestamp" not in meta:
                            seen.add(definition)
                            await self.restart_soon()
            await asyncio.sleep(_RECONNECT_SECONDS)
