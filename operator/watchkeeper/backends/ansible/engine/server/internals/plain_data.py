"""Ansible walks each result several times, ready for any type. These walks know only JSON's, and are quick.

Each leaves whatever else it meets to the function that it replaces.
"""

import copy
from typing import Any

from ansible.module_utils.common import parameters
from ansible.vars import clean

from .patching import HAS_DATA_TAGS, replace_everywhere

SCALARS = frozenset({str, int, bool, float, type(None)})

_strip_internal_keys = clean.strip_internal_keys
_clean_facts = clean.clean_facts
_remove_values = parameters.remove_values


class NotPlain(Exception):
    pass


def install() -> None:
    replace_everywhere(_strip_internal_keys, strip_internal_keys)
    replace_everywhere(_clean_facts, lambda facts: {} if facts == {} else _clean_facts(facts))
    replace_everywhere(_remove_values, remove_values)
    if not HAS_DATA_TAGS:
        from ansible.parsing.yaml.objects import AnsibleUnicode
        from ansible.utils.unsafe_proxy import AnsibleUnsafeText

        share_in_deep_copies(AnsibleUnicode, AnsibleUnsafeText)


def share_in_deep_copies(*immutable: type) -> None:
    for kind in immutable:
        vars(copy)["_deepcopy_dispatch"][kind] = lambda value, _memo: value


def strip_internal_keys(dirty: Any, exceptions: Any = None) -> Any:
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


def remove_values(value: Any, no_log_strings: Any) -> Any:
    if not no_log_strings:
        try:
            return copy_plain(value)
        except (NotPlain, RecursionError):
            pass
    return _remove_values(value, no_log_strings)


def copy_plain(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        return {key: item if type(item) in SCALARS else copy_plain(item) for key, item in value.items()}
    if kind is list:
        return [item if type(item) in SCALARS else copy_plain(item) for item in value]
    if kind in SCALARS:
        return value
    raise NotPlain
