"""How a client's methods name an object, and what form their answers take."""

import functools
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel

from watchkeeper.api.access import Access, Channel, R
from watchkeeper.api.kinds import gvk_of
from watchkeeper.api.resource import Resource
from watchkeeper.api.values import Shape, plain
from watchkeeper.kube import client as kube
from watchkeeper.kube.objects import GVK, Obj, Ref
from watchkeeper.proxy.cached_reads import CachedReads

T = TypeVar("T", bound=BaseModel | Resource[Any, Any])
Plain = str | Mapping[str, Any]  # A kind's name, or an object.
Target = Plain | type[BaseModel] | BaseModel | type[Resource[Any, Any]] | Resource[Any, Any]


class Caller:
    """The base of each group of AsyncClient's methods."""

    def __init__(self, channel: Channel, namespace: str) -> None:
        self._channel = channel
        self._namespace = namespace

    def _ref(self, target: Any, name: str = "", namespace: str | None = None) -> Ref:
        gvk, metadata = head(target)
        scope = namespace or metadata.get("namespace") or self._namespace
        return Ref(gvk, scope, name or metadata.get("name") or "")

    def _call(
        self, ref: Ref, call: Callable[[kube.Client, Ref], Awaitable[R]], *, cached: bool = False
    ) -> Awaitable[R]:
        async def work(access: Access) -> R:
            api = CachedReads(access.session).client if cached else access.api
            return await call(api, await scoped(api, ref))

        return self._channel(work)


async def scoped(api: kube.Client, ref: Ref) -> Ref:
    """Drop the namespace for a cluster-scoped kind, and insist on one for any other."""
    if not (await api.discovery.resource(ref.gvk)).namespaced:
        return ref._replace(namespace="")
    if not ref.namespace:
        raise ValueError(f"{ref} needs a namespace, since the resource being handled has none")
    return ref


def blocking(call: Coroutine[Any, Any, R]) -> R:
    """Return the result of a method whose channel blocks, so that it never suspends."""
    try:
        call.send(None)
    except StopIteration as finished:
        result: R = finished.value
        return result
    raise AssertionError("a blocking channel suspended")


def head(target: Any) -> tuple[GVK, Obj]:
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


def is_plain(target: Any) -> bool:
    return isinstance(target, str | Mapping)


def like(target: Any, obj: Obj) -> Any:
    if is_plain(target):
        return obj
    cls = target if isinstance(target, type) else type(target)
    if issubclass(cls, Resource):
        return cls(obj)
    # The cluster may be newer than the models.
    return _shape(cls).parse(obj, obj["kind"], extra="ignore")


_shape: Callable[[type], Shape] = functools.lru_cache(maxsize=256)(Shape)
