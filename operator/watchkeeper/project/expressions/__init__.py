"""The Jinja expressions of watches.yaml. All of them are evaluated here, in Jinja's sandbox. No I/O."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from watchkeeper.kube.objects import Obj
from watchkeeper.support.errors import UserError, correction

NAMES = ("spec", "name", "namespace", "resource")
RUN_NAMES = (*NAMES, "secret", "configmap", "get", "outputs")  # For the keys that a run evaluates.


class ExpressionError(UserError):
    pass


class UndefinedValue(ExpressionError):
    """It uses something that is not there, such as an optional field of the spec."""


class Interruption(Exception):
    """Raised by a function that an expression calls. It reaches the caller of `evaluate` as it is."""


class Compiled(NamedTuple):
    evaluate: Callable[[Obj], Any]  # It is given the names.
    names: frozenset[str] = frozenset()  # Those that it uses.
    steps: frozenset[str] = frozenset()  # Those whose output it names, as in `outputs.STEP`.


@dataclass(frozen=True)
class Expression:
    """Text that may hold Jinja. What it evaluates to is data, and is never evaluated again."""

    source: str
    key: str = field(default="", compare=False)  # Where watches.yaml has it, such as `values.auth.user`.
    line: int = field(default=0, compare=False)

    @classmethod
    def parse(cls, source: str, names: Sequence[str] = NAMES, key: str = "", line: int = 0) -> "Expression":
        """Raises ExpressionError for what is wrong with every resource."""
        expression = cls(source, key, line)
        if unknown := sorted(expression.compiled.names.difference(names)):
            fix = correction(unknown[0], names) or f"use one of {', '.join(names)}"
            raise ExpressionError(f"`{unknown[0]}` is not defined; {fix}")
        return expression

    @property
    def constant_start(self) -> str:
        starts = (self.source.find(opening) for opening in ("{{", "{%", "{#"))
        return self.source[: min((start for start in starts if start >= 0), default=None)]

    @property
    def is_constant(self) -> bool:
        return self.constant_start == self.source

    @property
    def compiled(self) -> Compiled:
        if self.is_constant:
            return Compiled(lambda _: self.source)
        # Imported late: Jinja takes megabytes, and most operators have no expression.
        from watchkeeper.project.expressions.sandbox import compile_expression

        return compile_expression(self.source)

    def evaluate(self, resource: Obj, **more: object) -> Any:
        """A single `{{ }}` keeps its type, and anything else gives text. Raises ExpressionError."""
        metadata = resource["metadata"]
        identity = {"name": metadata["name"], "namespace": metadata.get("namespace") or ""}
        return self.compiled.evaluate(
            {"spec": resource.get("spec") or {}, "resource": resource, **identity, **more}
        )


def with_each(value: Any, change: Callable[[Expression], object]) -> Any:
    """Return a copy of the data, with something else in the place of each expression."""
    if isinstance(value, Mapping):
        return {key: with_each(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [with_each(item, change) for item in value]
    return change(value) if isinstance(value, Expression) else value


def expressions_in(value: object) -> Iterator[Expression]:
    """Yield those in any part of an entry."""
    if isinstance(value, Expression):
        yield value
    elif dataclasses.is_dataclass(value):
        yield from expressions_in([getattr(value, each.name) for each in dataclasses.fields(value)])
    elif isinstance(value, Mapping):
        yield from expressions_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from expressions_in(item)
