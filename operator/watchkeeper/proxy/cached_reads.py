"""A session's reads from the caches. They are recorded as live ones are, and made live where need be."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from watchkeeper.kube import codec
from watchkeeper.kube.client import Client
from watchkeeper.kube.discovery import ApiResource
from watchkeeper.kube.errors import ApiError, failure_status
from watchkeeper.kube.objects import GVK, Obj, Ref, version_of
from watchkeeper.kube.selectors import Selector, is_well_formed
from watchkeeper.kube.transport import Request, Response
from watchkeeper.kube.watch.index_table import Indexer, IndexTable
from watchkeeper.kube.watch.store import Store
from watchkeeper.proxy.session import Session
from watchkeeper.proxy.target import Target, parse_target


class Source(NamedTuple):
    """Where a lookup finds the objects of one namespace, or of all."""

    resource: ApiResource
    namespace: str
    version: int
    table: IndexTable


@dataclass(slots=True)
class CachedReads:
    _session: Session

    @property
    def client(self) -> Client:
        return Client(self, self._session.client.discovery)

    async def send(self, request: Request) -> Response:
        """Answer a `get` or a `list` of our own client."""
        target, params = _target_of(request), request.params
        resource, labels = await self._session.resource(target), params.get("labelSelector", "")
        # Only the API server knows what each field selector means, and how to word a bad selector's fault.
        is_plain = not params.keys() & {"fieldSelector", "continue"} and (
            not labels or is_well_formed(labels)
        )
        store = await self._store(resource, target) if resource and is_plain else None
        if store is None:
            return await self._session.client.transport.send(request)
        if not target.name:
            response = _list(store.gvk, store.version, store.select(target.namespace, Selector.parse(labels)))
        elif encoded := store.get(target.namespace, target.name):
            response = Response(200, encoded)
        else:
            response = _not_found(target)
        await self._record(request, response)
        return response

    async def list_objects(self, gvk: GVK, namespace: str, *, labels: str, fields: str) -> list[Obj]:
        api, found = self.client, []
        for scope in self._scopes(await api.discovery.resource(gvk), namespace):
            found += await api.list(gvk, scope, labels=labels, fields=fields)
        return found

    async def sources(self, gvk: GVK, namespace: str, indexer: Indexer) -> list[Source]:
        """Begin a lookup. Where no cache can answer, a live list fills a table for this lookup alone."""
        resource, sources = await self._session.client.discovery.resource(gvk), []
        for scope in self._scopes(resource, namespace):
            target = _target_of(Request("GET", resource.path(scope)))
            if store := await self._store(resource, target):
                sources.append(Source(resource, scope, store.version, store.table(indexer)))
            else:
                sources.append(await self._listed(resource, target))
        return sources

    async def found(self, source: Source, objects: Sequence[bytes]) -> None:
        """End a lookup. The ledger gets it as a list that had just these objects."""
        request = Request("GET", source.resource.path(source.namespace))
        await self._record(request, _list(source.resource.gvk, source.version, objects))

    def _scopes(self, resource: ApiResource, namespace: str) -> Sequence[str]:
        caches = self._session.caches
        return caches.scopes(resource, namespace) if caches else [namespace if resource.namespaced else ""]

    async def _store(self, resource: ApiResource, target: Target) -> Store | None:
        session = self._session
        if not (session.caches and session.may_read_caches) or (
            resource.namespaced and target.name and not target.namespace
        ):
            return None
        return await session.caches.current(resource, target.namespace, target.name)

    async def _listed(self, resource: ApiResource, target: Target) -> Source:
        version, objects = 0, list[tuple[Ref, bytes]]()
        try:
            async for page in self._session.inspector.pages(resource.gvk, target.namespace):
                version = version_of(page)
                objects += [(Ref.of(obj), codec.snapshot(obj)) for obj in page["items"]]
        except ApiError as error:
            self._session.ledger.answered(target, error.status)  # A run that goes on is not whole.
            raise
        return Source(resource, target.namespace, version, IndexTable(objects))

    async def _record(self, request: Request, response: Response) -> None:
        target = _target_of(request)
        self._session.ledger.read_cache(target, response.status)
        await self._session.record(request, target, response)


def _target_of(request: Request) -> Target:
    target = parse_target(request)
    assert target, "only objects are cached"
    return target


def _list(gvk: GVK, version: int, objects: Sequence[bytes]) -> Response:
    head = {
        "apiVersion": gvk.api_version,
        "kind": f"{gvk.kind}List",
        "metadata": {"resourceVersion": str(version)},
    }
    return Response(200, b'%s,"items":[%s]}' % (orjson.dumps(head)[:-1], b",".join(objects)))


def _not_found(target: Target) -> Response:
    kind = f"{target.plural}.{target.group}".rstrip(".")
    status = failure_status(404, f'{kind} "{target.name}" not found')
    return Response(404, orjson.dumps(status | {"details": {"name": target.name, "kind": target.plural}}))
