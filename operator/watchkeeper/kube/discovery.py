"""What the cluster serves: its version, its kinds, their names and their paths."""

import asyncio
import functools
import math
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import quote

from watchkeeper.kube.errors import ApiError, BadAnswer, UnknownKind, suppress_status
from watchkeeper.kube.objects import GVK, Obj
from watchkeeper.kube.transport import JSON, Request, Response, Transport, fetch_json
from watchkeeper.support.errors import UserError

DOCUMENT_PATH = re.compile(r"/(version|api(/[^/]+)?|apis(/[^/]+){0,2})/?")
_AGGREGATED = f"{JSON};g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,{JSON}"
_KEEP_SECONDS = 600.0
_KEEP_DOCUMENTS_SECONDS = 5.0
_SETTLING_SECONDS = 10.0  # A new kind shows in the documents a little after its CRD is written.
_GROUPS_AT_ONCE = 8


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
        path = group_path(self.gvk.group, self.gvk.version)
        if self.namespaced and namespace:
            path = f"{path}/namespaces/{_segment(namespace)}"
        for part in (self.plural, name, subresource):
            if part:
                path = f"{path}/{_segment(part)}"
        return path


@functools.lru_cache(maxsize=256)
def _segment(text: str) -> str:
    return quote(text, safe=":")


@functools.lru_cache(maxsize=256)
def group_path(group: str, version: str) -> str:
    prefix = f"/apis/{quote(group, safe='')}" if group else "/api"
    return f"{prefix}/{quote(version, safe='')}"


@dataclass
class Reader:
    """One client of `Discovery.relay`."""

    habit_seconds: float = 0.0  # If it asks again this soon after a new document, it lacks nothing.
    # By path and form, each document that it has had, and when one was last fetched for it.
    fetched_at: dict[tuple[str, str], float] = field(default_factory=dict)


class Discovery:
    """Asks for one group version at a time, and again on a miss, so that a new CRD is found at once."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._known: dict[tuple[str, str], tuple[float, dict[str, ApiResource]]] = {}
        self._fetching: dict[tuple[str, str], asyncio.Lock] = {}
        self._built_in: dict[str, GVK] = {}
        self._documents: dict[tuple[str, str], Response] = {}
        self._documents_since = 0.0
        self._kinds_changed_at = -math.inf

    async def resource(self, gvk: GVK) -> ApiResource:
        found = await self._find(gvk.group, gvk.version, f"kind:{gvk.kind}")
        if found is None:
            raise UnknownKind(gvk)
        return found

    async def resource_by_plural(self, group: str, version: str, plural: str) -> ApiResource | None:
        return await self._find(group, version, plural)

    async def serves(self, gvk: GVK) -> bool:
        return await self._find(gvk.group, gvk.version, f"kind:{gvk.kind}") is not None

    def forget(self, gvk: GVK) -> None:
        self._known.pop((gvk.group, gvk.version), None)

    async def server_version(self) -> str:
        return str((await fetch_json(self._transport, Request("GET", "/version")))["gitVersion"])

    async def versions(self, group: str) -> list[str]:
        """Return the versions of a named group, the preferred one first."""
        return [each["version"] for each in await self._listed(f"/apis/{quote(group, safe='')}", "versions")]

    async def apis(self) -> dict[str, list[str]]:
        """Return what each named group serves, as `group/version/plural`, or `group/version` before 1.30."""
        document = await fetch_json(self._transport, Request("GET", "/apis", accept=_AGGREGATED))
        found = {
            group["name"]: [version["groupVersion"] for version in group["versions"]]
            for group in document.get("groups") or ()
        }
        for group in document.get("items") or ():
            name = group["metadata"]["name"]
            found[name] = [
                f"{name}/{version['version']}/{resource['resource']}"
                for version in group.get("versions") or ()
                for resource in version.get("resources") or ()
            ]
        return {name: sorted(apis) for name, apis in found.items()}

    async def find_kind(self, text: str, preferred: Iterable[GVK] = ()) -> GVK:
        """Return the kind that a person means: a preferred one, else a built-in one, else the only one.

        As for kubectl, `deploy` and `deployments.apps` will do. Raises UserError.
        """
        found, silent = await self._search(text)
        groups = {(gvk.group, gvk.kind) for gvk in found}
        ours = {gvk.group: gvk for gvk in reversed(list(preferred)) if (gvk.group, gvk.kind) in groups}
        found = list(ours.values()) or _built_in_first(found)
        if not found and silent:
            raise UserError(f"found no kind called {text!r}, but {', '.join(silent)} did not list its kinds")
        if not found:
            raise UserError(
                f"the cluster has no kind called {text!r}; check the spelling, or install its CRD"
            )
        if len(found) > 1:
            names = ", ".join(f"{gvk.kind}.{gvk.group}" for gvk in found)
            raise UserError(f"several API groups have a kind called {text!r}; write one of {names}")
        return found[0]

    async def exact_kind(self, kind: str) -> GVK:
        """Like `find_kind`, for code, which spells the kind in full. Raises UnknownKind or ValueError."""
        if kind in self._built_in:
            return self._built_in[kind]
        found = _built_in_first([gvk for gvk in (await self._search(kind))[0] if gvk.kind == kind])
        if not found:
            raise UnknownKind(GVK("", "any version", kind))
        if len(found) > 1:
            names = ", ".join(f"{gvk.api_version}/{kind}" for gvk in found)
            raise ValueError(f"several API groups have a {kind}; name one of {names}")
        if found[0].is_built_in:
            self._built_in[kind] = found[0]
        return found[0]

    async def relay(self, request: Request, upstream: Transport, reader: Reader) -> Response:
        """Answer another client's request. Discovery documents, which each fetches first, are kept briefly.

        A client that asks again may lack a kind, so it gets a new document.
        """
        if request.method != "GET" or not DOCUMENT_PATH.fullmatch(request.path):
            return await upstream.send(request)
        now, key = time.monotonic(), (request.path, request.accept)
        if now - self._documents_since > _KEEP_DOCUMENTS_SECONDS:
            self.forget_documents()
        documents, asks_again = self._documents, key in reader.fetched_at
        age = now - reader.fetched_at.setdefault(key, -math.inf)
        is_habit = age < reader.habit_seconds and now - self._kinds_changed_at > _SETTLING_SECONDS
        response = None if asks_again and not is_habit else documents.get(key)
        if response is None:
            response = await upstream.send(request)
            if response.status == 200:
                documents[key], reader.fetched_at[key] = response, now
        return response

    def forget_documents(self, *, kinds_changed: bool = False) -> None:
        self._documents, self._documents_since = {}, time.monotonic()
        if kinds_changed:
            self._kinds_changed_at = self._documents_since

    async def _search(self, text: str) -> tuple[list[GVK], list[str]]:
        """Return each group's kind of that name, and the group versions that did not list their kinds."""
        word, _, wanted_group = text.lower().partition(".")
        turns, silent = asyncio.Semaphore(_GROUPS_AT_ONCE), []

        async def search(group: str, versions: list[str]) -> GVK | None:
            async with turns:
                for version in versions:
                    try:
                        for resource in (await self._fetch(group, version)).values():
                            if word in (resource.gvk.kind.lower(), resource.plural, *resource.other_names):
                                return resource.gvk
                    except (ApiError, BadAnswer):  # Such as behind a broken APIService.
                        silent.append(f"{group}/{version}")
            return None

        groups = {"": ["v1"]}
        for group in await self._listed("/apis", "groups"):
            versions = filter(None, (group.get("preferredVersion"), *(group.get("versions") or ())))
            groups[group["name"]] = list(dict.fromkeys(each["version"] for each in versions))
        searches = (search(*each) for each in groups.items() if wanted_group in ("", each[0]))
        return [gvk for gvk in await asyncio.gather(*searches) if gvk], sorted(silent)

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
        with suppress_status(404):
            return (await fetch_json(self._transport, Request("GET", path))).get(key) or []
        return []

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


def _built_in_first(found: list[GVK]) -> list[GVK]:
    """A built-in kind hides any others of its name."""
    return [gvk for gvk in found if gvk.is_built_in][:1] or found
