"""The client of an `async def` handler."""

import builtins
import functools
from collections.abc import Awaitable, Mapping, Sequence
from typing import Any, overload

from pydantic import BaseModel

from watchkeeper.api.access import Access
from watchkeeper.api.indexes import Index, Item, look_up
from watchkeeper.api.kinds import gvk_of
from watchkeeper.api.resource import Resource
from watchkeeper.api.run_control import AsyncRunControl
from watchkeeper.api.subresources import AsyncSubresources
from watchkeeper.api.targets import Plain, T, head, is_plain, like
from watchkeeper.api.values import plain
from watchkeeper.kube import client as kube
from watchkeeper.kube.objects import Obj, Ref
from watchkeeper.kube.transport import MERGE_PATCH, STRATEGIC_PATCH
from watchkeeper.proxy.cached_reads import CachedReads

Patch = Mapping[str, Any] | Sequence[Mapping[str, Any]] | BaseModel
Labels = str | Mapping[str, str]


class AsyncClient(AsyncRunControl, AsyncSubresources):
    """Reads and writes any kind. Reads are live unless `cached`. A refusal raises ApiError.

    A target is a kind with a name, or an object. Answers are dicts, or models if the target was one.
    The namespace is the object's own, else that of the resource being handled.
    """

    @overload
    async def get(
        self, target: Plain, name: str = "", *, namespace: str | None = None, cached: bool = False
    ) -> Obj: ...
    @overload
    async def get(
        self, target: type[T] | T, name: str = "", *, namespace: str | None = None, cached: bool = False
    ) -> T: ...
    async def get(
        self, target: Any, name: str = "", *, namespace: str | None = None, cached: bool = False
    ) -> Any:
        return like(
            target, await self._call(self._ref(target, name, namespace), kube.Client.get, cached=cached)
        )

    @overload
    async def find(
        self, target: Plain, name: str = "", *, namespace: str | None = None, cached: bool = False
    ) -> Obj | None: ...
    @overload
    async def find(
        self, target: type[T] | T, name: str = "", *, namespace: str | None = None, cached: bool = False
    ) -> T | None: ...
    async def find(
        self, target: Any, name: str = "", *, namespace: str | None = None, cached: bool = False
    ) -> Any:
        """Like `get`, but return None if there is no such object."""
        found = await self._call(self._ref(target, name, namespace), kube.Client.find, cached=cached)
        return found and like(target, found)

    @overload
    async def list(
        self,
        kind: str,
        *,
        namespace: str | None = None,
        labels: Labels = "",
        fields: str = "",
        cached: bool = False,
    ) -> builtins.list[Obj]: ...
    @overload
    async def list(
        self,
        kind: type[T],
        *,
        namespace: str | None = None,
        labels: Labels = "",
        fields: str = "",
        cached: bool = False,
    ) -> builtins.list[T]: ...
    async def list(
        self,
        kind: Any,
        *,
        namespace: str | None = None,
        labels: Labels = "",
        fields: str = "",
        cached: bool = False,
    ) -> builtins.list[Any]:
        """An empty namespace means all. Selectors are written as for kubectl; labels may be a dict."""
        gvk, scope = gvk_of(kind), self._namespace if namespace is None else namespace
        selector = labels if isinstance(labels, str) else _selector(labels)

        def read(access: Access) -> Awaitable[builtins.list[Obj]]:
            call = CachedReads(access.session).list_objects if cached else access.api.list
            return call(gvk, scope, labels=selector, fields=fields)

        return [like(kind, obj) for obj in await self._channel(read)]

    async def lookup(
        self, index: Index[Item], key: str, *, namespace: str | None = None
    ) -> builtins.list[Item]:
        """Return the cached objects to which the index gives this key. An empty namespace means all."""
        return await self._lookup(index, key, namespace, may_suspend=True)

    async def _lookup(
        self, index: Index[Item], key: str, namespace: str | None, *, may_suspend: bool
    ) -> builtins.list[Item]:
        scope = self._namespace if namespace is None else namespace
        return await look_up(self._channel, index, key, scope, may_suspend=may_suspend)

    @overload
    async def create(self, obj: Mapping[str, Any]) -> Obj: ...
    @overload
    async def create(self, obj: T) -> T: ...
    async def create(self, obj: Any) -> Any:
        """For what must be made only once, such as a password, or has a `generateName`."""
        ref, body = self._body(obj)
        return like(obj, await self._call(ref, lambda api, ref: api.create(_placed(body, ref))))

    @overload
    async def apply(self, obj: Mapping[str, Any], *, force: bool = True, field_manager: str = "") -> Obj: ...
    @overload
    async def apply(self, obj: T, *, force: bool = True, field_manager: str = "") -> T: ...
    async def apply(self, obj: Any, *, force: bool = True, field_manager: str = "") -> Any:
        """Server-side apply: set these fields, and remove those that an earlier apply set."""
        ref, body = self._body(obj)
        apply = functools.partial(kube.Client.apply, force=force, field_manager=field_manager)
        return like(obj, await self._call(ref, lambda api, ref: apply(api, _placed(body, ref))))

    @overload
    async def patch(
        self,
        target: Plain,
        patch: Patch,
        *,
        name: str = "",
        namespace: str | None = None,
        subresource: str = "",
        strategic: bool = False,
    ) -> Obj: ...
    @overload
    async def patch(
        self,
        target: type[T] | T,
        patch: Patch,
        *,
        name: str = "",
        namespace: str | None = None,
        subresource: str = "",
        strategic: bool = False,
    ) -> T: ...
    async def patch(
        self,
        target: Any,
        patch: Patch,
        *,
        name: str = "",
        namespace: str | None = None,
        subresource: str = "",
        strategic: bool = False,
    ) -> Any:
        """A dict or a model is a merge patch, and a list is a JSON patch."""
        if isinstance(patch, str):
            raise TypeError("the patch comes second and the name is a keyword: patch(kind, patch, name=...)")
        body, ref = plain(patch), self._ref(target, name, namespace)
        form = STRATEGIC_PATCH if strategic else MERGE_PATCH

        async def send(api: kube.Client, ref: Ref) -> Obj:
            answer = await api.patch(ref, body, patch_type=form, subresource=subresource)
            return await api.get(ref) if subresource == "scale" and not is_plain(target) else answer

        return like(target, await self._call(ref, send))

    async def delete(
        self,
        target: Plain | type[T] | T,
        name: str = "",
        *,
        namespace: str | None = None,
        propagation: kube.Propagation = "Background",
    ) -> bool:
        """Return whether it was there. Given an object that was read, a newer one of that name stays."""
        ref, uid = self._ref(target, name, namespace), None if name else head(target)[1].get("uid")
        return await self._call(ref, lambda api, ref: api.delete(ref, uid=uid, propagation=propagation))

    def _body(self, obj: Any) -> tuple[Ref, Obj]:
        return self._ref(obj), obj.to_dict() if isinstance(obj, Resource) else plain(obj)


def _placed(body: Obj, ref: Ref) -> Obj:
    metadata = (body.get("metadata") or {}) | ({"namespace": ref.namespace} if ref.namespace else {})
    return body | {"apiVersion": ref.gvk.api_version, "kind": ref.gvk.kind, "metadata": metadata}


def _selector(labels: Mapping[str, str]) -> str:
    for text in (*labels, *labels.values()):
        if any(character in str(text) for character in ",=!() "):  # It would change the selector's meaning.
            raise ValueError(f"{text!r} can't be part of a label")
    return ",".join(f"{key}={value}" for key, value in labels.items())
