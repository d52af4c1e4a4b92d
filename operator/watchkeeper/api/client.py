"""The client of an `async def` handler."""

import builtins
import functools
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar, overload

from pydantic import BaseModel

from watchkeeper.api.kinds import gvk_of
from watchkeeper.api.resource import Resource
from watchkeeper.api.values import Shape, plain
from watchkeeper.kube import client as kube
from watchkeeper.kube.objects import GVK, Obj, Ref
from watchkeeper.kube.transport import MERGE_PATCH, STRATEGIC_PATCH

R = TypeVar("R")
T = TypeVar("T", bound=BaseModel | Resource[Any, Any])
Plain = str | Mapping[str, Any]  # A kind's name, or an object.
Patch = Mapping[str, Any] | Sequence[Mapping[str, Any]] | BaseModel
Labels = str | Mapping[str, str]


class Channel(Protocol):
    """Carries a call from the handler's thread to the operator's loop, and the answer back."""

    async def __call__(self, work: Callable[[kube.Client], Awaitable[R]]) -> R: ...


class AsyncClient:
    """Reads and writes any kind, live. A refusal raises ApiError.

    A target is a kind with a name, or an object. Answers are dicts, or models if the target was one.
    The namespace is the object's own, else that of the resource being handled.
    """

    def __init__(self, channel: Channel, namespace: str) -> None:
        self._channel = channel
        self._namespace = namespace

    @overload
    async def get(self, target: Plain, name: str = "", *, namespace: str | None = None) -> Obj: ...
    @overload
    async def get(self, target: type[T] | T, name: str = "", *, namespace: str | None = None) -> T: ...
    async def get(self, target: Any, name: str = "", *, namespace: str | None = None) -> Any:
        return _like(target, await self._call(self._ref(target, name, namespace), kube.Client.get))

    @overload
    async def find(self, target: Plain, name: str = "", *, namespace: str | None = None) -> Obj | None: ...
    @overload
    async def find(
        self, target: type[T] | T, name: str = "", *, namespace: str | None = None
    ) -> T | None: ...
    async def find(self, target: Any, name: str = "", *, namespace: str | None = None) -> Any:
        """Like `get`, but return None if there is no such object."""
        found = await self._call(self._ref(target, name, namespace), kube.Client.find)
        return found and _like(target, found)

    @overload
    async def list(
        self, kind: str, *, namespace: str | None = None, labels: Labels = "", fields: str = ""
    ) -> builtins.list[Obj]: ...
    @overload
    async def list(
        self, kind: type[T], *, namespace: str | None = None, labels: Labels = "", fields: str = ""
    ) -> builtins.list[T]: ...
    async def list(
        self, kind: Any, *, namespace: str | None = None, labels: Labels = "", fields: str = ""
    ) -> builtins.list[Any]:
        """An empty namespace means all. Selectors are written as for kubectl; labels may be a dict."""
        gvk, scope = gvk_of(kind), self._namespace if namespace is None else namespace
        selector = labels if isinstance(labels, str) else _selector(labels)
        found = await self._channel(lambda api: api.list(gvk, scope, labels=selector, fields=fields))
        return [_like(kind, obj) for obj in found]

    @overload
    async def create(self, obj: Mapping[str, Any]) -> Obj: ...
    @overload
    async def create(self, obj: T) -> T: ...
    async def create(self, obj: Any) -> Any:
        """For what must be made only once, such as a password, or has a `generateName`."""
        ref, body = self._body(obj)
        return _like(obj, await self._call(ref, lambda api, ref: api.create(_placed(body, ref))))

    @overload
    async def apply(self, obj: Mapping[str, Any], *, force: bool = True, field_manager: str = "") -> Obj: ...
    @overload
    async def apply(self, obj: T, *, force: bool = True, field_manager: str = "") -> T: ...
    async def apply(self, obj: Any, *, force: bool = True, field_manager: str = "") -> Any:
        """Server-side apply: set these fields, and remove those that an earlier apply set."""
        ref, body = self._body(obj)
        apply = functools.partial(kube.Client.apply, force=force, field_manager=field_manager)
        return _like(obj, await self._call(ref, lambda api, ref: apply(api, _placed(body, ref))))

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
            return await api.get(ref) if subresource == "scale" and not _is_plain(target) else answer

        return _like(target, await self._call(ref, send))

    async def delete(
        self,
        target: Plain | type[T] | T,
        name: str = "",
        *,
        namespace: str | None = None,
        propagation: kube.Propagation = "Background",
    ) -> bool:
        """Return whether it was there. Given an object that was read, a newer one of that name stays."""
        ref, uid = self._ref(target, name, namespace), None if name else _head(target)[1].get("uid")
        return await self._call(ref, lambda api, ref: api.delete(ref, uid=uid, propagation=propagation))

    def _ref(self, target: Any, name: str = "", namespace: str | None = None) -> Ref:
        gvk, metadata = _head(target)
        scope = namespace or metadata.get("namespace") or self._namespace
        return Ref(gvk, scope, name or metadata.get("name") or "")

    def _body(self, obj: Any) -> tuple[Ref, Obj]:
        return self._ref(obj), obj.to_dict() if isinstance(obj, Resource) else plain(obj)

    async def _call(self, ref: Ref, call: Callable[[kube.Client, Ref], Awaitable[R]]) -> R:
        async def work(api: kube.Client) -> R:
            if not (await api.discovery.resource(ref.gvk)).namespaced:
                return await call(api, ref._replace(namespace=""))
            if not ref.namespace:
                raise ValueError(f"{ref} needs a namespace, since the resource being handled has none")
            return await call(api, ref)

        return await self._channel(work)


def _head(target: Any) -> tuple[GVK, Obj]:
    """Return the kind and the metadata."""
    if isinstance(target, str | type):
        return gvk_of(target), {}
    if isinstance(target, Resource):
        obj = target.to_dict()
    elif isinstance(target, BaseModel):
        obj = target.model_dump(by_alias=True, include={"api_version", "apiVersion", "kind", "metadata"})
    elif isinstance(target, Mapping):
        obj = dict(target)
    else:
        raise TypeError(f"expected a kind, a dict or a model, not {type(target).__name__}")
    metadata = plain(obj.get("metadata") or {})
    if obj.get("apiVersion") and obj.get("kind"):
        return GVK.of(obj), metadata
    if isinstance(target, Mapping):
        raise ValueError("the object needs both `apiVersion` and `kind`")
    return gvk_of(type(target)), metadata


def _placed(body: Obj, ref: Ref) -> Obj:
    metadata = (body.get("metadata") or {}) | ({"namespace": ref.namespace} if ref.namespace else {})
    return body | {"apiVersion": ref.gvk.api_version, "kind": ref.gvk.kind, "metadata": metadata}


def _selector(labels: Mapping[str, str]) -> str:
    for text in (*labels, *labels.values()):
        if any(character in str(text) for character in ",=!() "):  # It would change the selector's meaning.
            raise ValueError(f"{text!r} can't be part of a label")
    return ",".join(f"{key}={value}" for key, value in labels.items())


def _is_plain(target: Any) -> bool:
    return isinstance(target, str | Mapping)


def _like(target: Any, obj: Obj) -> Any:
    if _is_plain(target):
        return obj
    cls = target if isinstance(target, type) else type(target)
    if issubclass(cls, Resource):
        return cls(obj)
    # The cluster may be newer than the models.
    return _shape(cls).parse(obj, obj["kind"], extra="ignore")


_shape: Callable[[type], Shape] = functools.lru_cache(maxsize=256)(Shape)
