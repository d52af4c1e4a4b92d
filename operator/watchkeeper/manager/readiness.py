"""When the operator can do its work."""

import asyncio
import itertools
import time
from collections.abc import Callable

from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import ApiError, KubeError
from watchkeeper.kube.watch.watcher import LONGEST_PAUSE
from watchkeeper.support.backoff import backoff

# An API server's restart must not take every replica out of its Service.
_PATIENCE_SECONDS = 30.0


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
        elif self._clock() - self._trouble_since >= _PATIENCE_SECONDS:
            return problem
        return None


class FirstContact:
    def __init__(self) -> None:
        self.problem: str | None = "the API server has not answered yet"

    async def make(self, client: Client) -> None:
        for failures in itertools.count(1):
            try:
                await client.call("GET", "/version")
                break
            except KubeError as error:
                if isinstance(error, ApiError) and error.status == 403:  # It knows who we are.
                    break
                self.problem = str(error)
                await asyncio.sleep(backoff(failures, first=0.1, longest=LONGEST_PAUSE))
        self.problem = None
