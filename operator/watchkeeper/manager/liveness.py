"""When a restart would help. A stuck event loop fails the probe too, by not answering it."""

import time
from collections.abc import Iterable

from watchkeeper.kube.watch.watcher import Watcher

# Far above the longest that a working watch waits: for an answer, out a silence, or between attempts.
STUCK_SECONDS = 300.0


def stuck_watch(watchers: Iterable[Watcher], now: float | None = None) -> str | None:
    """A watch that fails and tries again is not stuck: no restart brings an API server back."""
    now = time.monotonic() if now is None else now
    for watcher in watchers:
        if now - watcher.active_at > STUCK_SECONDS:
            return f"the watch of {watcher.gvk} has done nothing for {now - watcher.active_at:.0f} s"
    return None
