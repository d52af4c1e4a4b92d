"""Reads the keys that may hold expressions."""

import functools
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import WithJsonSchema

from watchkeeper.project.expressions import NAMES, RUN_NAMES, Expression, ExpressionError
from watchkeeper.project.watches.document import ListNode, MapNode, Node, Scalar
from watchkeeper.project.watches.keys import read_by
from watchkeeper.project.watches.section import Section
from watchkeeper.project.watches.values import to_data


def read_expression(section: Section, key: str, names: Sequence[str] = RUN_NAMES) -> Expression | None:
    text = section.text(key)
    return _parsed(section, text, names, key, section.line_of(key)) if text else None


def _read_computed(section: Section, key: str) -> Any:
    """Return the data, with an Expression in the place of each text that holds Jinja."""

    def read(node: Node, path: str) -> Any:
        if isinstance(node, MapNode):
            return {name.text: read(value, f"{path}.{name.text}") for name, value in node.pairs}
        if isinstance(node, ListNode):
            return [read(item, f"{path}[{index}]") for index, item in enumerate(node.items)]
        value = to_data(node, section.expand)
        if not isinstance(value, str) or Expression(value).is_constant:
            return value
        return _parsed(section, value, RUN_NAMES, path, node.line)

    node = section.node(key)
    return read(node, key) if node else None


def _read_mapping(section: Section, key: str, *, or_expression: bool) -> Any:
    node = section.node(key)
    is_expression = isinstance(node, Scalar) and not Expression(node.text).is_constant
    if node is None or isinstance(node, MapNode) or (or_expression and is_expression):
        return _read_computed(section, key)
    section.error(key, f"must be a mapping of `name: value` lines{', or an expression' * or_expression}")
    return None


def _parsed(section: Section, text: str, names: Sequence[str], key: str, line: int) -> Expression | None:
    try:
        return Expression.parse(text, names, key, line)
    except ExpressionError as error:
        is_for_helm = any(mark in text for mark in ("{{ .", "{{.", "{{- ", "{{ include ", "{{ $"))
        hint = "; put a template that is meant for Helm between {% raw %} and {% endraw %}" * is_for_helm
        section.problems.error(line, f"{key}: {error}{hint}")
        return None


_TEXT = WithJsonSchema({"type": "string"})

# This one is evaluated before a run, so it has only the resource to go by.
ResourceExpression = Annotated[
    Expression | None, read_by(functools.partial(read_expression, names=NAMES)), _TEXT
]
RunExpression = Annotated[Expression | None, read_by(read_expression), _TEXT]
ComputedFields = Annotated[
    Mapping[str, Any] | None, read_by(functools.partial(_read_mapping, or_expression=False))
]
ComputedMapping = Annotated[
    Any,
    read_by(functools.partial(_read_mapping, or_expression=True)),
    WithJsonSchema({"anyOf": [{"type": "object"}, {"type": "string"}]}),
]
