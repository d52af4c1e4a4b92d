"""Small writes that need no run, and so wait for none."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import Ref

log = structlog.get_logger("controller")

_GATHER_SECONDS = 0.25  # A rollout changes its Deployment many times a second.
_RETRY_SECONDS = 5.0


class Debouncer:
    def __init__(self, handle: Callable[[Ref], Awaitable[None]]) -> None:
        self._handle = handle
        self._marked: set[Ref] = set()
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
                try:
                    await self._handle(ref)
                except Exception as error:  # Trouble with one resource must not end the process.
                    report = log.debug if isinstance(error, KubeError) else log.exception
                    report(f"Cannot update {ref}, and will try again", error=str(error))
                    asyncio.get_running_loop().call_later(_RETRY_SECONDS, self.mark, ref)
