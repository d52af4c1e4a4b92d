"""Ansible walks each result several times, ready for any type. These walks know only JSON's, and are quick.

Each leaves whatever else it meets to the function that it replaces.
"""

import marshal
from typing import Any

import orjson
from ansible.vars import clean

from ..compat import Function

SCALARS = frozenset({str, int, bool, float, type(None)})
_CONTAINERS = (dict, list)

_strip_internal_keys = clean.strip_internal_keys


def plain_json(value: Any) -> bytes | None:
    """The JSON of a value that has only JSON's own types, checked without a loop in Python."""
    try:
        marshal.dumps(value, 2)  # It takes no subclass, and so no value with a tag.
        text = orjson.dumps(value)
        return text if orjson.loads(text) == value else None  # A tuple would come back as a list.
    except (ValueError, TypeError):
        return None


def copy_response(value: Any) -> Any:
    if type(value) in (dict, list) and (text := plain_json(value)) is not None:
        return orjson.loads(text)
    new: Any
    if isinstance(value, dict):
        new = value.copy()
        items = new.items()
    elif isinstance(value, list):
        new = value[:]
        items = enumerate(new)
    else:
        return value
    for key, item in items:
        new[key] = copy_response(item) if isinstance(item, _CONTAINERS) else item
    return new


def clean_facts(original: Function, facts: Any) -> Any:
    return {} if facts == {} else original(facts)


def strip_internal_keys(dirty: Any, exceptions: Any = ()) -> Any:
    if type(dirty) is dict:
        for key in [key for key in dirty if isinstance(key, str) and key.startswith("_ansible_")]:
            if key not in (exceptions or ()):
                del dirty[key]
        children = dirty.values()
    elif type(dirty) is list:
        children = dirty  # type: ignore[assignment]
    else:
        return _strip_internal_keys(dirty, exceptions)
    for child in children:
        kind = type(child)
        if kind is dict or kind is list:
            if _may_have_internal_keys(child):
                strip_internal_keys(child, exceptions)
        elif kind not in SCALARS and not isinstance(child, str):
            _strip_internal_keys([child], exceptions)
    return dirty


def _may_have_internal_keys(value: Any) -> bool:
    try:
        return b'"_ansible_' in orjson.dumps(value, option=orjson.OPT_PASSTHROUGH_DATACLASS)
    except TypeError:
        return True


def remove_values(original: Function, value: Any, no_log_strings: Any) -> Any:
    if not no_log_strings and (text := plain_json(value)) is not None:
        return orjson.loads(text)
    return original(value, no_log_strings)
