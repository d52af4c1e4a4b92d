"""Calls the functions that map objects of other kinds to resources."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import structlog

from watchkeeper.api.access import Access
from watchkeeper.api.blocking_client import Client
from watchkeeper.api.resource import Resource
from watchkeeper.api.values import Misfit
from watchkeeper.backends.python import threads
from watchkeeper.backends.python.calling import Invocation, result_of
from watchkeeper.backends.python.program import Program, ResourceClass, accepts, annotation_of
from watchkeeper.controller.executor import MappedKind, MappingContext
from watchkeeper.kube import codec
from watchkeeper.kube.errors import ApiError, Unreachable
from watchkeeper.kube.objects import GVK, Obj, Ref
from watchkeeper.proxy.masking import Masker
from watchkeeper.support import logs

log = structlog.get_logger("python")
Name = tuple[str, str]


def mapped_kinds(program: Program) -> list[MappedKind]:
    cls = program.reconcile.resource_class
    return [_mapped_kind(gvk, mapper, cls) for gvk, mapper in program.declarations.mappers]


def _mapped_kind(gvk: GVK, mapper: Callable[..., Any], cls: ResourceClass) -> MappedKind:
    reads = accepts(mapper, 2)
    if reads and _takes_client(mapper):
        return MappedKind(gvk, functools.partial(_resources_by_client, mapper), reads)
    return MappedKind(gvk, functools.partial(_resources_of, mapper, cls if reads else None), reads)


def _takes_client(mapper: Callable[..., Any]) -> bool:
    """The second argument is the client if its type says so, or if it has none and its name does."""
    second = list(inspect.signature(mapper).parameters.values())[1:2]
    if not second or second[0].annotation is inspect.Parameter.empty:
        return bool(second) and second[0].name == "client"
    try:
        return annotation_of(mapper, 1) is Client
    except Exception:  # The type may be imported only for type checkers.
        return str(second[0].annotation).strip("'\"").rpartition(".")[2] == "Client"


async def _resources_by_client(mapper: Callable[..., Any], obj: Obj, context: MappingContext) -> list[Name]:
    ref, argument = Ref.of(obj), codec.copied(obj)
    async with context.open_session() as session:
        session.skips_unindexed = True  # A trigger deletes nothing, and the other resources must still run.
        if ref.gvk.kind == "Secret":
            session.ledger.mask.learn(obj)
        with logs.masked_by(session.ledger.mask):
            call = Invocation(Access(session, session.client), ref.namespace)
            client = call.client_for(mapper)
            try:
                names: list[Name] = await call.run(lambda: _names(mapper(argument, client), ref.namespace))
            except Exception as error:
                if _may_pass(error):
                    raise
                log.exception(f"Cannot tell which resources {ref} concerns")
                return []
    return names


def _may_pass(error: Exception) -> bool:
    if isinstance(error, ApiError):
        return error.status == 429 or error.status >= 500
    return isinstance(error, Unreachable)


async def _resources_of(
    mapper: Callable[..., Any], cls: ResourceClass | None, obj: Obj, context: MappingContext
) -> list[Name]:
    ref, mask = Ref.of(obj), Masker()
    arguments = [codec.copied(obj), *([_LazyResources(cls, context.resources())] if cls else [])]
    if ref.gvk.kind == "Secret":
        mask.learn(obj)

    def call() -> list[Name]:
        return _names(mapper(*arguments), ref.namespace)

    names: list[Name] = []
    with logs.masked_by(mask):
        await threads.wait(job := threads.start(call))
        try:
            names = result_of(job)
        except Exception:  # It is logged here, where a Secret's values are masked.
            log.exception(f"Cannot tell which resources {ref} concerns")
    return names


class _LazyResources:
    """Parses the resources only if the function iterates, and skips those that don't fit the model."""

    def __init__(self, cls: ResourceClass, objects: Iterable[Obj]) -> None:
        self._cls = cls
        self._objects = objects
        self._resources: list[Resource[Any, Any]] = []

    def __iter__(self) -> Iterator[Resource[Any, Any]]:
        for obj in self._objects:
            with suppress(Misfit):
                self._resources.append(self._cls(obj))
        return iter(self._resources)


def _names(found: Any, namespace: str) -> list[Name]:
    found = found or ()
    return [_name(each, namespace) for each in ([found] if _is_one(found) else found)]


def _is_one(found: object) -> bool:
    is_pair = isinstance(found, tuple) and len(found) == 2 and all(isinstance(part, str) for part in found)
    return is_pair or isinstance(found, str | Resource)


def _name(found: object, namespace: str) -> Name:
    match found:
        case str():
            return namespace, found
        case Resource():
            return found.namespace, found.name
        case (str(its_namespace), str(name)):
            return its_namespace, name
    raise TypeError(
        f"a trigger gives names, (namespace, name) pairs or resources, not a {type(found).__name__}"
    )
