"""Finds the objects that records name. Thousands of them cost one list, and a few cost a call each."""

import asyncio
import functools
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from watchkeeper.controller.children.informers import Informer, SharedInformers
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import GVK, Obj, Ref
from watchkeeper.support.tasks import Tasks

_CALLS_AT_ONCE = 8
_LISTED_PER_CALL = 10  # Reading one object by name costs about as much as listing this many.
_WATCH_SECONDS = 30.0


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
            informer, is_namespaced = None, False
            with suppress(KubeError, ValueError):  # A record may name any kind, and one that is gone.
                is_namespaced = (await self._client.discovery.resource(gvk)).namespaced
                informer = await self._watching(waiting[0].ref)
            taken, waiting[:], batch = list(waiting), (), []
            for each in taken:
                if informer and each.ref.name and is_namespaced == bool(each.ref.namespace):
                    informer.wanted.setdefault(each.ref, []).append(each.found)
                    batch.append(each)
                else:
                    each.failed()
            if informer:
                await self._read(informer, gvk, namespace)
                unanswered, informer.wanted = informer.wanted, {}
                for each in (each for each in batch if each.ref in unanswered):
                    each.failed()
        del self._waiting[gvk, namespace]

    async def _watching(self, ref: Ref) -> Informer:
        """The watch must begin before the read, or a change between the two would be lost."""
        informer = self._informers.of(ref)
        with suppress(TimeoutError):
            await asyncio.wait_for(informer.has_begun(), _WATCH_SECONDS)
        return informer

    async def _read(self, informer: Informer, gvk: GVK, namespace: str) -> None:
        if informer.is_up_to_date and len(informer.wanted) > max(
            _CALLS_AT_ONCE, informer.listed // _LISTED_PER_CALL
        ):
            with suppress(KubeError):
                async for page in self._client.pages(gvk, namespace):
                    for obj in page["items"]:
                        informer.answer(Ref.of(obj), obj)
                for ref in list(informer.wanted):
                    informer.answer(ref, None)
        refs = list(informer.wanted)
        for start in range(0, len(refs), _CALLS_AT_ONCE):
            await asyncio.gather(
                *map(functools.partial(self._get, informer), refs[start : start + _CALLS_AT_ONCE])
            )

    async def _get(self, informer: Informer, ref: Ref) -> None:
        with suppress(KubeError, ValueError):
            informer.answer(ref, await self._client.find(ref))
