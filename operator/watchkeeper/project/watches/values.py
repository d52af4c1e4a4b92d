"""Turns YAML nodes into values: variables expanded as upstream's Go does, and types as its parser gives."""

import os
import re
from collections.abc import Callable
from typing import Any

from watchkeeper.kube.yaml.rules import scalar_value
from watchkeeper.project.watches.document import ListNode, Node, Scalar

Expand = Callable[[str], str]

# Values of variables that read the same once they have a type.
_LOSSLESS = re.compile(r"true|false|True|False|0|-?[1-9][0-9]{0,17}")
_VARIABLE = re.compile(r"\$(?:\{([^}$\n]+)\}|([-*#$@!?0-9]|[A-Za-z_][A-Za-z0-9_]*))")


def unexpanded(text: str) -> str:
    return text


def expand_keeping_unset(text: str) -> str:
    """Expand variables as ansible-operator does: one that is not set stays, as `${NAME}`."""
    return _VARIABLE.sub(lambda found: os.environ.get(name := found[1] or found[2], f"${{{name}}}"), text)


def expand_dropping_unset(text: str) -> str:
    """Expand variables as helm-operator does in `overrideValues`: one that is not set is empty."""
    return _VARIABLE.sub(lambda found: os.environ.get(found[1] or found[2], ""), text)


def to_data(node: Node, expand: Expand) -> Any:
    """Return what JSON can hold: keys and dates are text."""
    if isinstance(node, Scalar):
        text = expand(node.text)
        typed = node.plain and (text == node.text or _LOSSLESS.fullmatch(text))
        return scalar_value(text) if typed else text
    if isinstance(node, ListNode):
        return [to_data(item, expand) for item in node.items]
    return {expand(key.text): to_data(value, expand) for key, value in node.pairs}
