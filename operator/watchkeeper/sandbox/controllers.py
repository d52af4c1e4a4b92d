"""Keep kube-controller-manager's garbage collector aware of every kind.

The collector reads discovery when it starts and then every 30 seconds, and no flag changes that. Until then
it leaves the children of a new kind's deleted resources alone. So it is restarted when a CRD appears.
"""

import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress

from watchkeeper.sandbox.admin import CONNECTION_ERRORS, Admin

CRDS_PATH = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_QUIET_SECONDS = 0.5  # CRDs come in batches, and each takes a moment to reach discovery.
_RECONNECT_SECONDS = 0.5


class ControllerManager:
    def __init__(self, admin: Admin, spawn: Callable[[], subprocess.Popen[bytes]]) -> None:
        self._admin = admin
        self._spawn = spawn
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._timer: threading.Timer | None = None
        self.process = spawn()
        threading.Thread(target=self._follow_crds, name="sandbox-crds", daemon=True).start()

    def restart_soon(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._timer = threading.Timer(_QUIET_SECONDS, self._restart)
            self._timer.daemon = True
            self._timer.start()

    def close(self) -> None:
        with self._lock:
            self._closed.set()

    def _restart(self) -> None:
        with self._lock:
            if not self._closed.is_set():
                self.process.kill()
                self.process.wait()
                self.process = self._spawn()

    def _follow_crds(self) -> None:
        seen: set[tuple[str, int]] = set()
        while not self._closed.is_set():
            with suppress(*CONNECTION_ERRORS):
                for event in self._admin.watch_metadata(CRDS_PATH):
                    meta = event["object"]["metadata"]
                    if event["type"] not in ("ADDED", "MODIFIED") or "deletionTimestamp" in meta:
                        continue
                    # A new generation may serve other versions.
                    if (definition := (meta["uid"], meta["generation"])) not in seen:
                        seen.add(definition)
                        self.restart_soon()
            self._closed.wait(_RECONNECT_SECONDS)
