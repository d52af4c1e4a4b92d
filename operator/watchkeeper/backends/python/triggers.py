"""Calls the functions that map objects of other kinds to resources."""

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import structlog

from watchkeeper.api.resource import Resource
from watchkeeper.api.values import Misfit
from watchkeeper.backends.python import threads
from watchkeeper.backends.python.calling import result_of
from watchkeeper.backends.python.program import Program, ResourceClass, accepts
from watchkeeper.controller.executor import MappedKind, Resources
from watchkeeper.kube import codec
from watchkeeper.kube.objects import Obj, Ref
from watchkeeper.proxy.masking import Masker
from watchkeeper.support import logs

log = structlog.get_logger("python")
Name = tuple[str, str]


def mapped_kinds(program: Program) -> list[MappedKind]:
    cls = program.reconcile.resource_class
    mappers = ((gvk, mapper, accepts(mapper, 2)) for gvk, mapper in program.declarations.mappers)
    return [
        MappedKind(gvk, functools.partial(_resources_of, mapper, cls if reads else None), reads)
        for gvk, mapper, reads in mappers
    ]


async def _resources_of(
    mapper: Callable[..., Any], cls: ResourceClass | None, obj: Obj, resources: Resources
) -> list[Name]:
    ref, mask = Ref.of(obj), Masker()
    arguments = [codec.copied(obj), *([_LazyResources(cls, resources())] if cls else [])]
    if ref.gvk.kind == "Secret":
        mask.learn(obj)

    def call() -> list[Name]:
        found = mapper(*arguments) or ()
        return [_name(each, ref.namespace) for each in ([found] if _is_one(found) else found)]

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
