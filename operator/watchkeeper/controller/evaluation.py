"""Evaluates an entry's expressions for a run. What they read goes through the run's session."""

import base64
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from watchkeeper.controller.children.deleter import look_up
from watchkeeper.controller.executor import Run
from watchkeeper.kube.errors import KubeError, UnknownKind
from watchkeeper.kube.objects import CONFIG_MAP, GVK, SECRET, Obj, Ref
from watchkeeper.project.expressions import (
    Expression,
    ExpressionError,
    Interruption,
    UndefinedValue,
    expressions_in,
    with_each,
)
from watchkeeper.project.watches.problems import quote

MOST_READS = 100


class MissingInput(Exception):
    """An object that an expression reads does not exist. The message is what the run waits for."""


class _Read(NamedTuple):
    kind: str
    name: str
    namespace: str


class _NotRead(Interruption):
    """The evaluator does no I/O, so it stops here, and starts again once the object has been read."""

    def __init__(self, read: _Read) -> None:
        self.read = read


class Evaluator:
    """It reads each object once, so all that it evaluates sees the same version."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._found: dict[_Read, Obj] = {}

    async def evaluate(self, value: Any) -> Any:
        """Return the data with each Expression in it evaluated. Raises ExpressionError and MissingInput."""
        results = {}
        for expression in expressions_in(value):
            try:
                results[expression] = await self._evaluate(expression)
            except ExpressionError as error:
                raise type(error)(f"{expression.key}: {error}") from error
        return with_each(value, results.get)

    @functools.cached_property
    def _names(self) -> Obj:
        return {
            "secret": functools.partial(self._data, SECRET),
            "configmap": functools.partial(self._data, CONFIG_MAP),
            "get": self._get,
            "outputs": self._run.outputs,
        }

    async def _evaluate(self, expression: Expression) -> Any:
        while True:
            try:
                return expression.evaluate(self._run.resource, **self._names)
            except _NotRead as stop:
                read = stop.read
            if len(self._found) >= MOST_READS:
                raise ExpressionError(
                    f"expressions may read {MOST_READS} objects at most; use a step to read more"
                )
            self._found[read] = await self._fetch(read, expression.key)

    def _get(self, kind: object, name: object, namespace: object = None) -> Obj:
        own = self._run.ref.namespace
        if not (isinstance(kind, str) and isinstance(name, str) and isinstance(namespace, str | None)):
            raise ExpressionError("the kind, the name and the namespace of an object must be text")
        if own and namespace not in (None, own):
            raise ExpressionError(f"it may read only in the resource's namespace, {own}")
        if (read := _Read(kind, name, namespace or own)) not in self._found:
            raise _NotRead(read)
        return self._found[read]

    def _data(self, gvk: GVK, name: object, namespace: object = None) -> dict[str, str]:
        obj = self._get(f"v1/{gvk.kind}", name, namespace)
        plain, encoded = ({}, obj.get("data")) if gvk == SECRET else (obj.get("data"), obj.get("binaryData"))
        decoded = {key: base64.b64decode(text or "") for key, text in (encoded or {}).items()}
        return (plain or {}) | {key: data.decode(errors="surrogateescape") for key, data in decoded.items()}

    async def _fetch(self, read: _Read, key: str) -> Obj:
        session, client = self._run.session, self._run.session.client
        api_version, _, kind = read.kind.rpartition("/")
        try:
            gvk = GVK.parse(api_version, kind) if api_version else await client.discovery.exact_kind(kind)
            is_namespaced = (await client.discovery.resource(gvk)).namespaced
        except (UnknownKind, ValueError) as error:
            raise ExpressionError(str(error)) from error
        if is_namespaced and not read.namespace:
            raise ExpressionError(f"the resource has no namespace, so give that of the {kind} after its name")
        if read.namespace and not is_namespaced:
            fix = "it may read only in the resource's namespace" if self._run.ref.namespace else "give none"
            raise ExpressionError(f"a {kind} has no namespace; {fix}")
        ref = Ref(gvk, read.namespace, read.name)
        session.ledger.inputs.add(ref)
        if obj := await look_up(client, ref):
            return obj
        if ref not in session.ledger.objects:  # It was not asked for, so no wait would ever end.
            raise ExpressionError(f"no {kind} can be called {quote(read.name)}")
        raise MissingInput(f"Waiting for {ref} to exist, since {key} reads it")


async def status_fields(declared: Mapping[str, Any], run: Run, is_done: bool) -> Obj:
    """Return the fields to write, masked. After a run that stopped early, one that fails stays as it was."""
    evaluator, fields = Evaluator(run), dict[str, Any]()
    for name, value in declared.items():
        try:
            fields[name] = run.session.ledger.mask.deep(await evaluator.evaluate(value))
        except (MissingInput, UndefinedValue):
            if is_done:
                fields[name] = None
        except (ExpressionError, KubeError):
            if is_done:  # Otherwise it would hide why the run stopped.
                raise
    return fields
