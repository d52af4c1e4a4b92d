"""Keep kube-controller-manager's garbage collector aware of every kind.

The collector reads discovery when it starts and then every 30 seconds, and no flag changes that. Until then
it leaves the children of a new kind's deleted resources alone. So it is restarted when a CRD appears.
"""

import asyncio
import subprocess
import threading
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
    def __init__(self, spawn: Callable[[], subprocess.Popen[bytes]]) -> None:
        self._spawn = spawn
        self._lock = threading.Lock()
        self._closed = False
        self._timer: threading.Timer | None = None
        self.process = spawn()

    def restart_soon(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._timer = threading.Timer(_QUIET_SECONDS, self._restart)
            self._timer.daemon = True
            self._timer.start()

    def close(self) -> None:
        with self._lock:
            self._closed = True

    def _restart(self) -> None:
        with self._lock:
            if not self._closed:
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
                            self.restart_soon()
            await asyncio.sleep(_RECONNECT_SECONDS)
