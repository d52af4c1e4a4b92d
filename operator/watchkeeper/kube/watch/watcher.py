"""List one kind, then follow its changes for ever."""

import asyncio
import math
import random
import time
from collections.abc import AsyncIterator, Callable
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass
from typing import Protocol
from urllib.parse import urlencode

import aiohttp
import structlog

from watchkeeper.kube import answers
from watchkeeper.kube.client import Client
from watchkeeper.kube.connection import Connection, read_lines, read_response
from watchkeeper.kube.errors import ApiError, BadAnswer, KubeError, UnknownKind
from watchkeeper.kube.objects import GVK, Obj
from watchkeeper.kube.transport import Request
from watchkeeper.support.backoff import backoff

log = structlog.get_logger("kube")

# The server sends a bookmark each minute, so a longer silence means a dead connection.
SILENCE_SECONDS = 75.0
LONGEST_PAUSE = 5.0
_LONGEST_PAUSE_WHEN_FORBIDDEN = 120.0
_HEALTHY_WATCH_SECONDS = 1.0


class Sink(Protocol):
    async def relist(self, objects: AsyncIterator[Obj]) -> None:
        """Consume every object that exists now. The iterator may fail, and then a new list follows."""

    def changed(self, obj: Obj, *, deleted: bool) -> None: ...


@dataclass(eq=False)
class Watcher:
    connection: Connection
    client: Client
    gvk: GVK
    namespace: str
    sink: Sink
    _: KW_ONLY
    labels: str = ""
    fields: str = ""
    list_metadata_only: bool = False
    silence: float = SILENCE_SECONDS
    # Watchers that share it take turns at their lists, each of which needs a connection.
    listing: asyncio.Semaphore | None = None
    # This makes the watch optional. It is called, in place of a warning, when a problem comes or goes.
    on_problem: Callable[[], None] | None = None
    on_forbidden: Callable[[], None] = lambda: None  # It is called at each refusal.
    on_event: Callable[[GVK, Obj], None] = lambda gvk, obj: None  # It is called before the sink.

    def __post_init__(self) -> None:
        self.synced = asyncio.Event()
        self.tried = asyncio.Event()  # The first list has ended, or failed.
        self.active_at = time.monotonic()  # Moves on with each event, page or attempt, even a failed one.
        self.problem: KubeError | None = None
        self._version = ""
        self._failures = 0
        self._log = log.bind(kind=str(self.gvk), namespace=self.namespace or "(all)")

    @property
    def is_up_to_date(self) -> bool:
        return bool(self._version) and self.problem is None

    @property
    def version(self) -> int:
        """The sink has had every change up to this version. It is 0 if that is unknown, or no number."""
        return int(self._version) if self._version.isdecimal() else 0

    @property
    def is_forbidden(self) -> bool:
        return _status(self.problem) == 403

    async def run(self) -> None:
        while True:
            started = self.active_at = time.monotonic()
            pause = 0.0
            try:
                if not self._version:
                    await self._relist()
                pause = await self._watch()
            except KubeError as error:
                self._note(error)
            except Exception:
                self._log.exception("A watch crashed; listing again")
                self._version = ""
            self.tried.set()
            healthy = self.problem is None and time.monotonic() - started > _HEALTHY_WATCH_SECONDS
            self._failures = 0 if healthy else self._failures + 1
            if self._failures:
                longest = _LONGEST_PAUSE_WHEN_FORBIDDEN if self.is_forbidden else LONGEST_PAUSE
                first = longest if self.on_problem and self.is_forbidden else 0.1
                await asyncio.sleep(max(pause, backoff(self._failures, first=first, longest=longest)))

    async def _relist(self) -> None:
        version = ""

        async def objects() -> AsyncIterator[Obj]:
            nonlocal version
            async for page in self.client.pages(
                self.gvk,
                self.namespace,
                labels=self.labels,
                fields=self.fields,
                metadata_only=self.list_metadata_only,
            ):
                self.active_at = time.monotonic()
                if not (version := page["metadata"].get("resourceVersion")):
                    raise BadAnswer(f"the list of {self.gvk}", "it has no resourceVersion")
                for obj in page["items"]:
                    yield obj

        self.active_at = math.inf  # The wait for the semaphore must not count as a stall.
        async with self.listing or nullcontext():
            self.active_at = time.monotonic()
            await self.sink.relist(objects())
        # A sink may fail after the last object. Watching on from there would skip what it missed.
        self._version = version
        self.synced.set()
        self.tried.set()

    async def _watch(self) -> float:
        """Follow changes until the server ends the watch. Return how long it asked us to wait."""
        params = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": random.randint(300, 600),
            "labelSelector": self.labels,
            "fieldSelector": self.fields,
        }
        path = (await self.client.discovery.resource(self.gvk)).path(self.namespace)
        request = Request("GET", path, urlencode(params), timeout=None)
        async with self.connection.stream(request, silence=self.silence) as answer:
            if answer.status != 200:
                response = await read_response(answer)
                self._note(response.error())
                return response.retry_after or 0.0
            if answer.content_length == 0:
                raise BadAnswer(f"the watch of {self.gvk}", "it is empty")
            # After a bad answer, status 200 proves nothing until the watch has lasted.
            proof = _HEALTHY_WATCH_SECONDS if isinstance(self.problem, BadAnswer) else 0.0
            recovery = asyncio.get_running_loop().call_later(proof, self._recover)
            try:
                async for line in read_lines(answer.content):
                    self._handle(answers.watch_event(line, self.gvk))
            except aiohttp.SocketTimeoutError:
                self._log.debug("A watch fell silent; resuming it")
            finally:
                recovery.cancel()
        return 0.0

    def _recover(self) -> None:
        if self.problem:
            self.problem = None
            self._report(self._log.info, "Watching again")

    def _handle(self, event: Obj) -> None:
        self.active_at = time.monotonic()
        obj = event["object"]
        if event["type"] == "ERROR":
            raise ApiError(obj.get("code", 500), obj)
        if event["type"] != "BOOKMARK":
            self.on_event(self.gvk, obj)
            self.sink.changed(obj, deleted=event["type"] == "DELETED")
        self._version = obj["metadata"]["resourceVersion"]

    def _note(self, error: KubeError) -> None:
        if _status(error) == 404:
            error = UnknownKind(self.gvk)
        if isinstance(error, UnknownKind):
            self.client.discovery.forget(self.gvk)
        # A version can be too old (410), or too new after etcd is restored from a backup (504).
        if isinstance(error, UnknownKind) or _status(error) in (410, 504):
            self._version = ""
        if _status(error) == 410:
            return
        if (type(error), _status(error)) != (type(self.problem), _status(self.problem)):
            fix = "; to notice changes at once, allow `list` and `watch`" if _status(error) == 403 else ""
            message = f"Cannot watch {self.gvk.kind}, and will keep trying: {error}{fix}"
            self._report(self._log.warning, message)
        self.problem = error
        if self.is_forbidden:
            self.on_forbidden()

    def _report(self, log_it: Callable[[str], object], message: str) -> None:
        if self.on_problem:
            self._log.debug(message)
            self.on_problem()
        else:
            log_it(message)


def _status(error: KubeError | None) -> int | None:
    return error.status if isinstance(error, ApiError) else None
