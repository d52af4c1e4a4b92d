"""A queue for small writes that need no run. Requests that come close together make one write."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import Ref
from watchkeeper.support.backoff import backoff

log = structlog.get_logger("controller")

_GATHER_SECONDS = 0.25  # A rollout changes its Deployment many times a second.


class Debouncer:
    def __init__(self, handle: Callable[[Ref], Awaitable[bool]], *, longest_retry: float) -> None:
        """`handle` is tried again, with back-off, until it returns True."""
        self._handle = handle
        self._longest_retry = longest_retry
        self._marked: set[Ref] = set()
        self._retries: dict[Ref, tuple[int, asyncio.TimerHandle]] = {}  # With the failures so far.
        self._any = asyncio.Event()

    def mark(self, ref: Ref) -> None:
        self._marked.add(ref)
        self._any.set()

    async def run(self) -> None:
        while await self._any.wait():
            await asyncio.sleep(_GATHER_SECONDS)
            self._any.clear()
            refs, self._marked = self._marked, set()
            for ref in refs:
                await self._try(ref)

    async def _try(self, ref: Ref) -> None:
        failures, timer = self._retries.pop(ref, (0, None))
        if timer:
            timer.cancel()
        try:
            if await self._handle(ref):
                return
        except Exception as error:  # Trouble with one resource must not end the process.
            report = log.debug if isinstance(error, KubeError) else log.exception
            report(f"Cannot update {ref}, and will try again", error=str(error))
        pause = backoff(failures + 1, first=0.5, longest=self._longest_retry)
        self._retries[ref] = failures + 1, asyncio.get_running_loop().call_later(pause, self.mark, ref)
