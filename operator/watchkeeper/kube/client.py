"""The verbs of the Kubernetes API, for any kind, on plain dicts."""

import asyncio
import functools
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlencode

import orjson

from watchkeeper.kube.connection import Connection
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.kube.discovery import Discovery
from watchkeeper.kube.errors import suppress_status
from watchkeeper.kube.objects import GVK, Obj, Ref
from watchkeeper.kube.transport import (
    APPLY_PATCH,
    JSON,
    JSON_PATCH,
    MERGE_PATCH,
    Request,
    Transport,
    fetch_json,
)

METADATA_LIST = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"
Propagation = Literal["Background", "Foreground", "Orphan"]

_PAGE_SIZE = 250


@dataclass(eq=False, repr=False)
class Client:
    """Raises KubeError. The namespace given for a cluster-scoped kind is ignored."""

    transport: Transport
    discovery: Discovery
    field_manager: str = "watchkeeper"

    async def get(self, ref: Ref) -> Obj:
        return await self.call("GET", await self.path(ref))

    async def find(self, ref: Ref) -> Obj | None:
        with suppress_status(404):
            return await self.get(ref)
        return None

    async def pages(
        self,
        gvk: GVK,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
        page_size: int = _PAGE_SIZE,
    ) -> AsyncIterator[Obj]:
        """Yield one consistent list page by page. No namespace means all; selectors are kubectl's."""
        path = (await self.discovery.resource(gvk)).path(namespace)
        params = {"labelSelector": labels, "fieldSelector": fields, "limit": str(page_size)}
        accept = METADATA_LIST if metadata_only else JSON
        while True:
            page = await self.call("GET", path, params=params, accept=accept)
            page["items"] = page.get("items") or []
            for item in page["items"]:  # Items of built-in kinds come without these.
                item["apiVersion"], item["kind"] = gvk.api_version, gvk.kind
            params["continue"] = page["metadata"].get("continue")
            yield page
            if not params["continue"]:
                return

    async def list(
        self,
        gvk: GVK,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
    ) -> list[Obj]:
        pages = self.pages(gvk, namespace, labels=labels, fields=fields, metadata_only=metadata_only)
        return [item async for page in pages for item in page["items"]]

    async def create(self, obj: Obj, *, dry_run: bool = False) -> Obj:
        resource = await self.discovery.resource(GVK.of(obj))
        path = resource.path(obj.get("metadata", {}).get("namespace"))
        return await self.call("POST", path, obj, params=self._write_params(dry_run))

    async def replace(self, obj: Obj, *, subresource: str = "") -> Obj:
        path = await self.path(Ref.of(obj), subresource)
        return await self.call("PUT", path, obj, params=self._write_params())

    async def patch(
        self,
        ref: Ref,
        patch: object,
        *,
        patch_type: str = MERGE_PATCH,
        subresource: str = "",
        dry_run: bool = False,
    ) -> Obj:
        """A list is a JSON patch, and anything else is of `patch_type`."""
        path, form = await self.path(ref, subresource), JSON_PATCH if isinstance(patch, list) else patch_type
        return await self.call("PATCH", path, patch, params=self._write_params(dry_run), content_type=form)

    async def apply(self, obj: Obj, *, force: bool = True, field_manager: str = "") -> Obj:
        """Server-side apply."""
        path = await self.path(Ref.of(obj))
        params = {"fieldManager": field_manager or self.field_manager, "force": "true" if force else ""}
        return await self.call("PATCH", path, obj, params=params, content_type=APPLY_PATCH)

    async def delete(
        self,
        ref: Ref,
        *,
        uid: str | None = None,
        version: str | None = None,
        propagation: Propagation = "Background",
    ) -> bool:
        """Return whether an object was deleted. With `uid` or `version`, any other is left alone."""
        options: Obj = {"propagationPolicy": propagation}
        if uid or version:
            options["preconditions"] = {"uid": uid, "resourceVersion": version}
        with suppress_status(404, *([409] if uid or version else [])):
            await self.call("DELETE", await self.path(ref), options)
            return True
        return False

    async def call(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = JSON,
        accept: str = JSON,
    ) -> Obj:
        """Call any path. Empty params are left out."""
        query = _query(tuple(params.items())) if params else ""
        data, content_type = (b"", "") if body is None else (orjson.dumps(body), content_type)
        return await fetch_json(self.transport, Request(method, path, query, data, content_type, accept))

    async def path(self, ref: Ref, subresource: str = "") -> str:
        if not ref.name:  # Without one, the path is the whole collection.
            raise ValueError(f"a {ref.gvk.kind} needs a name")
        return (await self.discovery.resource(ref.gvk)).path(ref.namespace, ref.name, subresource)

    def _write_params(self, dry_run: bool = False) -> dict[str, str]:
        return {"fieldManager": self.field_manager, "dryRun": "All" if dry_run else ""}


@functools.lru_cache(maxsize=32)
def _query(params: tuple[tuple[str, str], ...]) -> str:
    return urlencode({name: value for name, value in params if value})


@asynccontextmanager
async def connect(
    source: CredentialSource, *, monitored: bool = True
) -> AsyncIterator[tuple[Connection, Client]]:
    connection = Connection(source, await asyncio.to_thread(source.load), monitored=monitored)
    try:
        yield connection, Client(connection, Discovery(connection))
    finally:
        await connection.close()
