"""The checks behind /healthz and /readyz. A stuck event loop fails both, by not answering."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Iterable

from aiohttp import web

from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import ApiError, KubeError
from watchkeeper.kube.watch.watcher import LONGEST_PAUSE, Watcher
from watchkeeper.manager.endpoints import Route
from watchkeeper.support.backoff import backoff

# An API server's restart must not take every replica out of its Service.
_GRACE_SECONDS = 30.0
# This is far longer than a working watch ever waits for an answer, an event or its next attempt.
STUCK_SECONDS = 300.0


def probe(ours: Callable[[], str | None], of_content: Callable[[], Awaitable[str | None]]) -> Route:
    async def answer(request: web.BaseRequest) -> web.Response:
        found = ours() or await of_content()
        return web.Response(status=503, text=found) if found else web.Response(text="ok")

    return answer


def stuck_watch(watchers: Iterable[Watcher], now: float | None = None) -> str | None:
    """A watch that fails and tries again is not stuck: no restart brings an API server back."""
    now = time.monotonic() if now is None else now
    for watcher in watchers:
        if now - watcher.active_at > STUCK_SECONDS:
            return f"the watch of {watcher.gvk} has done nothing for {now - watcher.active_at:.0f} s"
    return None


class Readiness:
    """Fails until there is no problem, and from then on only for a problem that lasts."""

    def __init__(
        self, problem: Callable[[], str | None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._problem = problem
        self._clock = clock
        self._trouble_since: float | None = float("-inf")

    def __call__(self) -> str | None:
        if (problem := self._problem()) is None:
            self._trouble_since = None
        elif self._trouble_since is None:
            self._trouble_since = self._clock()
        elif self._clock() - self._trouble_since >= _GRACE_SECONDS:
            return problem
        return None


class ApiServerCheck:
    """Has a `problem` until the API server has answered once."""

    def __init__(self) -> None:
        self.problem: str | None = "the API server has not answered yet"

    async def run(self, client: Client) -> None:
        for failures in itertools.count(1):
            try:
                await client.call("GET", "/version")
                break
            except KubeError as error:
                if isinstance(error, ApiError) and error.status == 403:  # The credentials were accepted.
                    break
                self.problem = str(error)
                await asyncio.sleep(backoff(failures, first=0.1, longest=LONGEST_PAUSE))
        self.problem = None
