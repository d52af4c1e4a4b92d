"""The part of `.Capabilities` that a chart can see.

If all of it counted, every new CRD in the cluster would have every release rendered again.
"""

import asyncio
import re
import time
from dataclasses import dataclass

from watchkeeper.kube.discovery import Discovery

_WORD = re.compile(rb"([a-z0-9.-]+)(/v\d)?")


@dataclass(frozen=True)
class Mentions:
    capabilities: bool
    lookup: bool
    groups: frozenset[str]  # Words that may name an API group.

    @classmethod
    def of(cls, text: bytes) -> "Mentions":
        words = {word for word, version in _WORD.findall(text) if version or b"." in word}
        return cls(b"Capabilities" in text, b"lookup" in text, frozenset(word.decode() for word in words))


class Capabilities:
    def __init__(self, discovery: Discovery) -> None:
        self._discovery = discovery  # The proxy answers Helm from the same one.
        self._version = ""
        self._groups: dict[str, list[str]] = {}
        self._fetched_at = float("-inf")
        self._fetching = asyncio.Lock()

    async def version(self, max_age: float) -> str:
        await self._refresh(max_age)
        return self._version

    async def seen_by(self, chart: Mentions, values: bytes, max_age: float) -> list[str]:
        await self._refresh(max_age)
        named = Mentions.of(values).groups
        groups = sorted(group for group in self._groups if group in chart.groups or group in named)
        return [self._version, *(api for group in groups for api in self._groups[group])]

    async def _refresh(self, max_age: float) -> None:
        oldest = time.monotonic() - max_age
        async with self._fetching:
            if self._fetched_at < oldest:
                started = time.monotonic()
                self._version = await self._discovery.server_version()
                self._groups = await self._discovery.apis()
                self._fetched_at = started
                # If Helm saw an older cluster than we did, its result would pass for up to date.
                self._discovery.forget_documents()
