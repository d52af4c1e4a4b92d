"""The caches that handlers read from. A kind gets its own at first use, and keeps it."""

from collections.abc import Callable, Sequence
from typing import Any

from watchkeeper.kube.discovery import ApiResource
from watchkeeper.kube.objects import GVK, Obj, version_of
from watchkeeper.kube.transport import Request, Response, Transport
from watchkeeper.kube.watch.freshness import Place
from watchkeeper.kube.watch.store import Store
from watchkeeper.proxy import bodies
from watchkeeper.proxy.recording import name_selected_by
from watchkeeper.proxy.session import is_dry_run
from watchkeeper.proxy.target import Target, may_change_state, parse_target

_WITH_THE_OBJECTS_VERSION = ("", "status", "scale")
_UNFINISHED_LISTS_KEPT = 16


class Caches:
    """A cached read is never older than what the process has written, read, or heard from any watch.

    So a handler sees its own writes, and a run sees the change that started it. For that, every call
    of the process passes through `observing`, and every event through `heard`.
    """

    def __init__(self) -> None:
        self.namespaces: Sequence[str] = ()  # With none, all are watched.
        # It gives a store its watcher. Without it, no store is made.
        self.start: Callable[[Store], None] | None = None
        self._stores: dict[tuple[GVK, str], Store] = {}
        # Each version of a kind has its own stores, and a write in one concerns them all.
        self._by_kind: dict[tuple[str, str], list[Store]] = {}
        self._by_plural: dict[tuple[str, str], list[Store]] = {}
        self._pages: dict[tuple[str, str], set[Place]] = {}  # What lists have had so far, by path and token.

    def scopes(self, resource: ApiResource, namespace: str) -> Sequence[str]:
        """Return the namespaces that a list stands for, where "" means all that are watched."""
        if not resource.namespaced:
            return [""]
        return [namespace] if namespace or not self.namespaces else sorted(self.namespaces)

    async def current(self, resource: ApiResource, namespace: str, name: str = "") -> Store | None:
        """Return the store that can answer for this place now, if there is one."""
        scope = namespace if resource.namespaced and self.namespaces else ""
        is_watched = not (resource.namespaced and self.namespaces) or scope in self.namespaces
        if not (self.start and resource.watchable and is_watched):
            return None
        gvk = resource.gvk
        if (store := self._stores.get((gvk, scope))) is None:
            self.start(store := Store(gvk, scope))
            self._stores[gvk, scope] = store
            self._by_kind.setdefault((gvk.group, gvk.kind), []).append(store)
            self._by_plural.setdefault((gvk.group, resource.plural), []).append(store)
        return store if await store.is_current((namespace, name)) else None

    def observing(self, upstream: Transport) -> Transport:
        return _Observed(upstream, self)

    def heard(self, gvk: GVK, obj: Obj) -> None:
        if self._by_kind:
            _saw(self._by_kind.get((gvk.group, gvk.kind), ()), obj)

    def answered(self, request: Request, response: Response | None) -> None:
        """`response` is None if none came."""
        if not self._by_plural or not (target := parse_target(request)):
            return
        of_kind = self._by_plural.get((target.group, target.plural), ())
        if not (stores := [each for each in of_kind if _may_hold(each, target.namespace)]):
            return
        if response and response.status == 404 and target.name:
            for store in stores:
                if store.get(target.namespace, target.name):
                    store.doubt((target.namespace, target.name))
        elif may_change_state(request):
            if not is_dry_run(request) and (response is None or response.ok or response.status >= 500):
                _wrote(stores, target, _content(response))
        elif target.verb == "list":
            self._listed(stores, request, target, _content(response))
        elif not target.subresource and bodies.is_object(content := _content(response)):
            _saw(stores, content)

    def _listed(self, stores: Sequence[Store], request: Request, target: Target, content: Any) -> None:
        if not bodies.is_object(content) or not str(content.get("kind")).endswith("List"):
            return
        items = [item for item in content.get("items") or () if bodies.is_object(item)]
        for item in items:
            _saw(stores, item)
        params, name = request.params, name_selected_by(request)
        if params.get("labelSelector") or (params.get("fieldSelector") and not name):
            return  # What it lacks may exist.
        token = params.get("continue")
        present = self._pages.pop((request.path, token), None) if token else set()
        if present is None:
            return
        present.update((item["metadata"].get("namespace") or "", item["metadata"]["name"]) for item in items)
        if token := content["metadata"].get("continue"):
            self._pages[request.path, token] = present
            if len(self._pages) > _UNFINISHED_LISTS_KEPT:
                del self._pages[next(iter(self._pages))]
            return
        for store in stores:
            store.saw_only((target.namespace, name), present, version_of(content))


class _Observed:
    def __init__(self, upstream: Transport, caches: Caches) -> None:
        self._upstream = upstream
        self._caches = caches

    async def send(self, request: Request) -> Response:
        response = None
        try:
            return (response := await self._upstream.send(request))
        finally:
            self._caches.answered(request, response)


def _wrote(stores: Sequence[Store], target: Target, content: Any) -> None:
    is_about_it = target.subresource in _WITH_THE_OBJECTS_VERSION and bodies.is_object(content)
    metadata: Obj = content["metadata"] if is_about_it else {}
    # The answer to a write that lets an object go may have the version from before that write.
    may_be_gone = (target.verb == "delete" or "deletionTimestamp" in metadata) and not metadata.get(
        "finalizers"
    )
    if metadata.get("name") and version_of(content) and not may_be_gone:
        _saw(stores, content)
        return
    uid = metadata.get("uid") or (is_about_it and (content.get("details") or {}).get("uid")) or ""
    for store in stores:
        store.doubt((target.namespace, target.name), uid)


def _saw(stores: Sequence[Store], obj: Obj) -> None:
    for store in stores:
        if store.namespace in ("", obj["metadata"].get("namespace")):
            store.freshness.saw(version_of(obj))


def _may_hold(store: Store, namespace: str) -> bool:
    return not namespace or store.namespace in ("", namespace)


def _content(response: Response | None) -> Any:
    """Look at a successful answer, and leave what its check has decoded for the caller."""
    if response is None or not response.ok:
        return None
    return response.decoded[0][1] if response.decoded else bodies.decode(response.body, response.content_type)
