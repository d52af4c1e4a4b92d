"""Turns YAML nodes into values: variables expanded as upstream's Go does, and types as its parser gives."""

import math
import os
import re
from collections.abc import Callable
from typing import Any

from watchkeeper.watches.document import ListNode, Node, Scalar

Expand = Callable[[str], str]

BOOLEANS = {
    **dict.fromkeys(("true", "yes", "y", "on"), True),
    **dict.fromkeys(("false", "no", "n", "off"), False),
}
_INTEGER = re.compile(r"[-+]?(0x[0-9a-f]{1,16}|0o[0-7]{1,22}|0b[01]{1,64}|[1-9][0-9]{0,19})", re.IGNORECASE)
_OLD_OCTAL = re.compile(r"[-+]?0[0-7]{0,22}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
# Values of variables that read the same once they have a type.
_LOSSLESS = re.compile(r"true|false|True|False|0|-?[1-9][0-9]{0,17}")
_VARIABLE = re.compile(r"\$(?:\{([^}$\n]+)\}|([-*#$@!?0-9]|[A-Za-z_][A-Za-z0-9_]*))")


def unexpanded(text: str) -> str:
    return text


def expand_keeping_unset(text: str) -> str:
    """ansible-operator's way."""
    return _VARIABLE.sub(lambda found: os.environ.get(name := found[1] or found[2], f"${{{name}}}"), text)


def expand_dropping_unset(text: str) -> str:
    """helm-operator's way, in `overrideValues`."""
    return _VARIABLE.sub(lambda found: os.environ.get(found[1] or found[2], ""), text)


def to_data(node: Node, expand: Expand) -> Any:
    """Return what JSON can hold: keys and dates are text."""
    if isinstance(node, Scalar):
        text = expand(node.text)
        typed = node.plain and (text == node.text or _LOSSLESS.fullmatch(text))
        return _typed(Scalar(node.line, text, plain=True)) if typed else text
    if isinstance(node, ListNode):
        return [to_data(item, expand) for item in node.items]
    return {expand(key.text): to_data(value, expand) for key, value in node.pairs}


def _typed(scalar: Scalar) -> Any:
    text = scalar.text
    if scalar.is_null:
        return None
    if text.lower() in BOOLEANS and text in (text.lower(), text.upper(), text.title()):
        return BOOLEANS[text.lower()]
    digits = text if text.startswith("_") else text.replace("_", "")
    if _OLD_OCTAL.fullmatch(digits) or _INTEGER.fullmatch(digits):
        number = int(digits, 8 if _OLD_OCTAL.fullmatch(digits) else 0)
        return number if -(2**63) <= number < 2**64 else float(number)
    if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)):
        return float(digits)
    return text
