"""Ansible walks each result several times, ready for any type. These walks know only JSON's, and are quick.

Each leaves whatever else it meets to the function that it replaces.
"""

from typing import Any

from ansible.vars import clean

from ..compat import Function

SCALARS = frozenset({str, int, bool, float, type(None)})

_strip_internal_keys = clean.strip_internal_keys


class NotPlain(Exception):
    pass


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
            strip_internal_keys(child, exceptions)
        elif kind not in SCALARS and not isinstance(child, str):
            _strip_internal_keys([child], exceptions)
    return dirty


def remove_values(original: Function, value: Any, no_log_strings: Any) -> Any:
    if not no_log_strings:
        try:
            return copy_plain(value)
        except (NotPlain, RecursionError):
            pass
    return original(value, no_log_strings)


def copy_plain(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        return {key: item if type(item) in SCALARS else copy_plain(item) for key, item in value.items()}
    if kind is list:
        return [item if type(item) in SCALARS else copy_plain(item) for item in value]
    if kind in SCALARS:
        return value
    raise NotPlain
