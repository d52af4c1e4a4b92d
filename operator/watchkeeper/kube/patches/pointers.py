"""JSON pointers (RFC 6901), and the set of fields that several of them name."""

import re
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

Pointer = tuple[str, ...]
# By key or position. True stands for a whole value, and an empty mapping for none of it.
Fields: TypeAlias = "dict[str, Fields] | Literal[True]"


def parse(text: str) -> Pointer:
    """Raises ValueError with the fix."""
    if text and not text.startswith("/"):
        raise ValueError("begin it with `/` and put `/` between the keys, as in /spec/replicas")
    if re.search("~(?![01])", text):
        raise ValueError("within a key, write `/` as ~1 and `~` as ~0")
    return tuple(key.replace("~1", "/").replace("~0", "~") for key in text.split("/")[1:])


def fields_of(pointers: Iterable[Pointer]) -> Fields:
    below: dict[str, list[Pointer]] = {}
    for pointer in pointers:
        if not pointer:
            return True
        below.setdefault(pointer[0], []).append(pointer[1:])
    return {key: fields_of(rest) for key, rest in below.items()}


def without_fields(value: Any, fields: Fields) -> Any:
    """A key whose value is left empty goes too, since it may exist only to hold one of the fields."""
    if not isinstance(fields, dict):
        return None
    if isinstance(value, list):
        inner = ((item, fields.get(str(position))) for position, item in enumerate(value))
        return [without_fields(item, below) if below else item for item, below in inner if below is not True]
    if not isinstance(value, dict):
        return value
    rest = value | {key: without_fields(value[key], fields[key]) for key in fields.keys() & value.keys()}
    return {key: item for key, item in rest.items() if key not in fields or item not in (None, {}, [])}
