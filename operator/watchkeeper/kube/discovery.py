"""Which kinds the cluster serves, and under which paths."""

import asyncio
import functools
import time
from dataclasses import dataclass
from urllib.parse import quote

from watchkeeper.kube.errors import UnknownKind
from watchkeeper.kube.objects import GVK, Obj
from watchkeeper.kube.transport import Request, Transport

_KEEP_SECONDS = 600.0


@dataclass(frozen=True)
class ApiResource:
    gvk: GVK
    plural: str
    namespaced: bool
    verbs: frozenset[str]
    subresources: frozenset[str]
    other_names: tuple[str, ...] = ()  # The singular and the short ones.

    @property
    def watchable(self) -> bool:
        return {"get", "list", "watch"} <= self.verbs

    def path(self, namespace: str | None = None, name: str = "", subresource: str = "") -> str:
        scope = ("namespaces", namespace) if self.namespaced and namespace else ()
        parts = map(_segment, filter(None, (*scope, self.plural, name, subresource)))
        return "/".join((group_path(self.gvk.group, self.gvk.version), *parts))


@functools.lru_cache(maxsize=256)
def _segment(text: str) -> str:
    return quote(text, safe=":")


@functools.lru_cache(maxsize=256)
def group_path(group: str, version: str) -> str:
    return (
        f"/apis/{quote(group, safe='')}/{quote(version, safe='')}"
        if group
        else f"/api/{quote(version, safe='')}"
    )


class Discovery:
    """Asks for one group version at a time, and again on a miss, so that a new CRD is found at once."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._known: dict[tuple[str, str], tuple[float, dict[str, ApiResource]]] = {}
        self._fetching: dict[tuple[str, str], asyncio.Lock] = {}

    async def resource(self, gvk: GVK) -> ApiResource:
        found = await self._find(gvk.group, gvk.version, f"kind:{gvk.kind}")
        if found is None:
            raise UnknownKind(gvk)
        return found

    async def resource_by_plural(self, group: str, version: str, plural: str) -> ApiResource | None:
        return await self._find(group, version, plural)

    async def groups(self) -> dict[str, list[str]]:
        """Return the versions of each group, the preferred one first."""
        found = {"": ["v1"]}
        for group in await self._listed("/apis", "groups"):
            versions = filter(None, (group.get("preferredVersion"), *(group.get("versions") or ())))
            found[group["name"]] = list(dict.fromkeys(each["version"] for each in versions))
        return found

    async def resources(self, group: str, version: str) -> list[ApiResource]:
        """Return what a group version serves now."""
        return [each for name, each in (await self._fetch(group, version)).items() if name == each.plural]

    def forget(self, gvk: GVK) -> None:
        self._known.pop((gvk.group, gvk.version), None)

    async def _find(self, group: str, version: str, name: str) -> ApiResource | None:
        key, asked_at = (group, version), time.monotonic()
        fetched_at, resources = self._known.get(key, (0.0, {}))
        if name in resources and asked_at - fetched_at < _KEEP_SECONDS:
            return resources[name]
        async with self._fetching.setdefault(key, asyncio.Lock()):
            fetched_at, resources = self._known.get(key, (0.0, {}))
            if fetched_at <= asked_at:  # Otherwise someone fetched while we waited.
                fetched_at = time.monotonic()
                resources = await self._fetch(group, version)
                self._known[key] = fetched_at, resources
        return resources.get(name)

    async def _listed(self, path: str, key: str) -> list[Obj]:
        response = await self._transport.send(Request("GET", path))
        if response.status == 404:
            return []
        if not response.ok:
            raise response.error()
        return response.json().get(key) or []

    async def _fetch(self, group: str, version: str) -> dict[str, ApiResource]:
        entries = await self._listed(group_path(group, version), "resources")
        names = [entry["name"].partition("/") for entry in entries]
        resources: dict[str, ApiResource] = {}
        for entry in entries:
            if "/" not in (plural := entry["name"]):
                subresources = frozenset(sub for parent, _, sub in names if parent == plural and sub)
                gvk, verbs = GVK(group, version, entry["kind"]), frozenset(entry.get("verbs") or ())
                others = tuple(filter(None, (entry.get("singularName"), *(entry.get("shortNames") or ()))))
                resources[plural] = ApiResource(gvk, plural, entry["namespaced"], verbs, subresources, others)
                resources.setdefault(f"kind:{gvk.kind}", resources[plural])
        return resources
