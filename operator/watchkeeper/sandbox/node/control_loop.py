"""Calls a function for each object of a kind whenever the object changes."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from watchkeeper.kube.client import Client
from watchkeeper.kube.connection import Connection
from watchkeeper.kube.errors import ApiError, KubeError
from watchkeeper.kube.objects import GVK, Obj, Ref
from watchkeeper.kube.watch.cache import Cache
from watchkeeper.kube.watch.watcher import Watcher

log = structlog.get_logger("node")

Sync = Callable[[Obj], Awaitable[bool | None]]  # It returns True to be called again soon.

_WORKERS = 8
_AGAIN_SECONDS = 0.25


class ControlLoop:
    def __init__(self, connection: Connection, client: Client, gvk: GVK, sync: Sync) -> None:
        self._cache = Cache(lambda _, new, __: self._add(Ref.of(new)) if new else None)
        self._watcher = Watcher(connection, client, gvk, "", self._cache)
        self._sync = sync
        self._queue = asyncio.Queue[Ref]()
        self._waiting: set[Ref] = set()
        self._busy: set[Ref] = set()
        self._timers: dict[Ref, asyncio.TimerHandle] = {}

    async def run(self) -> None:
        await asyncio.gather(self._watcher.run(), *(self._work() for _ in range(_WORKERS)))

    def resync(self) -> None:
        for ref in self._cache:
            self._add(ref)

    def _add(self, ref: Ref) -> None:
        if timer := self._timers.pop(ref, None):
            timer.cancel()
        if ref not in self._waiting and ref not in self._busy:
            self._queue.put_nowait(ref)
        self._waiting.add(ref)

    async def _work(self) -> None:
        while True:
            ref = await self._queue.get()
            self._waiting.remove(ref)
            self._busy.add(ref)
            again = await self._try(ref)
            self._busy.remove(ref)
            if ref in self._waiting:
                self._queue.put_nowait(ref)
            elif again:
                self._timers[ref] = asyncio.get_running_loop().call_later(_AGAIN_SECONDS, self._add, ref)

    async def _try(self, ref: Ref) -> bool:
        try:
            return bool((obj := self._cache.get(ref)) and await self._sync(obj))
        except KubeError as error:
            if isinstance(error, ApiError) and error.status in (400, 422):  # Another try would fail too.
                log.warning(f"The simulated node cannot serve {ref}", error=str(error))
                return False
            return True
        except Exception:
            log.exception(f"The simulated node crashed on {ref}")
            return False
