"""Finds the objects that records name. Thousands of them cost one list, and a few cost a call each."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from watchkeeper.controller.children.informers import Informer, SharedInformers
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import ApiError, KubeError, UnknownKind
from watchkeeper.kube.objects import GVK, Obj, Ref
from watchkeeper.kube.watch.watcher import LONGEST_PAUSE
from watchkeeper.kube.workloads import has_health
from watchkeeper.support.backoff import backoff
from watchkeeper.support.tasks import Tasks

T = TypeVar("T")

_CALLS_AT_ONCE = 8
_LISTED_PER_CALL = 10  # Reading one object by name costs about as much as listing this many.
_WATCH_SECONDS = 30.0
_MANY, _GATHER_SECONDS = 200, 0.5


class Lookup(NamedTuple):
    ref: Ref
    found: Callable[[Obj | None], None]  # What it tracks during this call misses no later change.
    failed: Callable[[], None]


class Lookups:
    def __init__(self, informers: SharedInformers, client: Client, tasks: Tasks) -> None:
        self._informers = informers
        self._client = client
        self._tasks = tasks
        self._waiting: dict[tuple[GVK, str], list[Lookup]] = {}

    def add(self, lookup: Lookup) -> None:
        """Exactly one of its two functions is called, and never before this returns."""
        key = self._informers.scope_of(lookup.ref)
        if key not in self._waiting:
            self._tasks.spawn(self._drain(*key), f"look up {lookup.ref.gvk}")
        self._waiting.setdefault(key, []).append(lookup)

    async def _drain(self, gvk: GVK, namespace: str) -> None:
        waiting = self._waiting[gvk, namespace]
        while waiting:
            # A record may name any kind, so only one that is served gets a watch.
            served = None
            with suppress(KubeError, ValueError):
                served = await _patiently(gvk, functools.partial(self._client.discovery.resource, gvk))
            informer = served and await self._watching(waiting[0].ref)
            gathered = _MANY
            while (
                len(waiting) > gathered
            ):  # The resources come page by page, and one list can serve them all.
                gathered = len(waiting)
                await asyncio.sleep(_GATHER_SECONDS)
            batch, waiting[:] = list(waiting), ()
            asked = {
                each.ref
                for each in batch
                if served and each.ref.name and served.namespaced == bool(each.ref.namespace)
            }
            if informer:
                for each in (each for each in batch if each.ref in asked):
                    informer.wanted.setdefault(each.ref, []).append(each.found)
                await self._read(informer, gvk, namespace)
                asked, informer.wanted = asked - informer.wanted.keys(), {}
            for each in (each for each in batch if each.ref not in asked):
                each.failed()
        del self._waiting[gvk, namespace]

    async def _watching(self, ref: Ref) -> Informer:
        """The watch must begin before the read, or a change between the two would be lost."""
        informer = self._informers.of(ref)
        with suppress(TimeoutError):
            await asyncio.wait_for(informer.has_begun(), _WATCH_SECONDS)
        return informer

    async def _read(self, informer: Informer, gvk: GVK, namespace: str) -> None:
        async def get(ref: Ref) -> None:
            with suppress(KubeError, ValueError):
                informer.answer(ref, await _patiently(gvk, functools.partial(self._client.find, ref)))

        list_costs = max(_CALLS_AT_ONCE, informer.listed // _LISTED_PER_CALL)
        if informer.is_up_to_date and len(informer.wanted) > list_costs:
            with suppress(KubeError):
                async for page in self._client.pages(gvk, namespace):
                    for obj in page["items"]:
                        informer.answer(Ref.of(obj), obj)
                for ref in list(informer.wanted):
                    informer.answer(ref, None)
        refs = list(informer.wanted)
        for start in range(0, len(refs), _CALLS_AT_ONCE):
            await asyncio.gather(*map(get, refs[start : start + _CALLS_AT_ONCE]))


async def _patiently(gvk: GVK, call: Callable[[], Awaitable[T]]) -> T:
    """Outlast an outage for a workload, since Healthy would lie without it. For the rest, a run makes up."""
    failures = 0
    while True:
        try:
            return await call()
        except KubeError as error:
            is_final = isinstance(error, UnknownKind) or (
                isinstance(error, ApiError) and error.status in (400, 403)
            )
            if is_final or not has_health(gvk):
                raise
        await asyncio.sleep(backoff(failures := failures + 1, first=0.1, longest=LONGEST_PAUSE))
