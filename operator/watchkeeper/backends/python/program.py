"""The code behind one entry of watches.yaml, imported and checked."""

import inspect
import types
import typing
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from watchkeeper.api.blocking_client import Client
from watchkeeper.api.client import AsyncClient
from watchkeeper.api.reconciler import Declarations
from watchkeeper.api.resource import Resource
from watchkeeper.backends.python.calling import is_async, name_of
from watchkeeper.backends.python.declaration import Handler
from watchkeeper.backends.python.importing import import_function
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError

ResourceClass = type[Resource[Any, Any]]


@dataclass(frozen=True)
class Function:
    call: Callable[..., Any]
    resource_class: ResourceClass


@dataclass(frozen=True)
class Program:
    handler: Handler
    reconcile: Function
    declarations: Declarations
    finalizer_name: str | None
    finalize: Function
    daemons: Sequence[Function]


def load_program(watch: Watch) -> Program:
    """Raises UserError."""
    handler = watch.content
    assert isinstance(handler, Handler)
    imported = import_function(handler)
    declarations: Declarations = getattr(imported, "__declarations__", None) or Declarations()
    reconcile = finalize = _function(imported, handler, watch, Resource)
    name = None
    if watch.finalizer and declarations.finalizer:
        raise UserError(f"{handler.location}: both {handler} and watches.yaml declare a finalizer; keep one")
    if declarations.finalizer:
        name, function = declarations.finalizer
        finalize = _function(function, handler, watch, reconcile.resource_class)
    elif watch.finalizer:
        name, content = watch.finalizer.name, watch.finalizer.content
        if isinstance(content, Handler):
            finalize = _function(import_function(content), content, watch, reconcile.resource_class)
    for _, mapper in declarations.mappers:
        if is_async(mapper) or not (accepts(mapper, 1) or accepts(mapper, 2)):
            raise UserError(
                f"{handler.location}: the trigger {name_of(mapper)} must be a plain function "
                "of (obj), (obj, resources) or (obj, client: Client)"
            )
        with suppress(NameError, AttributeError, SyntaxError, TypeError):  # An annotation need not resolve.
            if annotation_of(mapper, 1) is AsyncClient:
                raise UserError(f"{handler.location}: annotate the client of {name_of(mapper)} as Client")
    if (predicate := declarations.predicate) and (is_async(predicate) or not accepts(predicate, 2)):
        raise UserError(
            f"{handler.location}: the predicate {name_of(predicate)} must be a plain function of (old, new)"
        )
    daemons = [_function(each, handler, watch, reconcile.resource_class) for each in declarations.daemons]
    return Program(handler, reconcile, declarations, name, finalize, daemons)


def accepts(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except (TypeError, ValueError):
        return False
    return True


def annotation_of(function: Callable[..., Any], position: int) -> Any:
    """Return a parameter's type, or Any. Raises NameError if it is imported only for type checkers."""
    parameters = list(inspect.signature(function).parameters.values())
    if position >= len(parameters) or parameters[position].annotation is inspect.Parameter.empty:
        return Any
    holder = types.SimpleNamespace(__annotations__={"it": parameters[position].annotation})
    return typing.get_type_hints(holder, getattr(inspect.unwrap(function), "__globals__", {}))["it"]


def resource_class_of(annotation: Any) -> ResourceClass | None:
    if typing.get_origin(annotation) is Resource:
        has_models = any(part not in (Any, dict, dict[str, Any]) for part in typing.get_args(annotation))
        return types.new_class("Resource", (annotation,)) if has_models else Resource
    is_class = typing.get_origin(annotation) is None and isinstance(annotation, type)
    return annotation if is_class and issubclass(annotation, Resource) else None


def _function(call: Callable[..., Any], handler: Handler, watch: Watch, default: ResourceClass) -> Function:
    def mistake(text: str) -> UserError:
        return UserError(f"{handler.location}: {name_of(call)} {text}")

    if not accepts(call, 2):
        raise mistake("must take two arguments, (resource, client)")
    if inspect.isgeneratorfunction(body := inspect.unwrap(call)) or inspect.isasyncgenfunction(body):
        raise mistake("must not yield; return None or a Requeue")
    try:
        annotation = annotation_of(call, 0)
    except Exception as error:
        raise mistake(f"has a resource type that can't be found ({error}); import it at run time") from error
    resource_class = default if annotation is Any else resource_class_of(annotation)
    if resource_class is None:
        raise mistake(f"takes a {annotation!r}; annotate it as watchkeeper.Resource, or a subclass")
    definition = resource_class.__definition__
    declared = definition.api_version or watch.gvk.api_version, definition.kind or watch.gvk.kind
    if declared != (watch.gvk.api_version, watch.gvk.kind):
        raise mistake(f"takes a {declared[1]} ({declared[0]}), but the entry is for {watch.gvk}")
    right, wrong = (AsyncClient, Client) if is_async(call) else (Client, AsyncClient)
    with suppress(NameError):  # The client's type may be imported only for type checkers.
        if annotation_of(call, 1) is wrong:
            negation = "" if is_async(call) else "not "
            raise mistake(f"is {negation}async; annotate its client as {right.__name__}")
    return Function(call, resource_class)
