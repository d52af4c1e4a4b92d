"""Tells `copy.deepcopy` how to copy Ansible's subclasses of str, dict and list."""

import copy
from typing import Any

from ..compat import HAS_DATA_TAGS
from .plain_data import SCALARS

if HAS_DATA_TAGS:
    from ansible.module_utils._internal import _datatag

    _IMMUTABLE = {_datatag._AnsibleTaggedStr, _datatag._AnsibleTaggedInt, _datatag._AnsibleTaggedFloat}
else:
    from ansible.parsing.yaml.objects import AnsibleUnicode
    from ansible.utils.unsafe_proxy import AnsibleUnsafeText

    _IMMUTABLE = {AnsibleUnicode, AnsibleUnsafeText}

_ATOMIC = frozenset(_IMMUTABLE | SCALARS)


def register() -> None:
    copiers = vars(copy)["_deepcopy_dispatch"]
    copiers.update(dict.fromkeys(_IMMUTABLE, lambda value, _memo: value))
    copiers[dict] = _copy_plain_dict
    if HAS_DATA_TAGS:
        copiers.update({_datatag._AnsibleTaggedDict: _copy_dict, _datatag._AnsibleTaggedList: _copy_list})


def _copy_plain_dict(value: Any, memo: dict[int, Any]) -> Any:
    new = memo[id(value)] = {}
    for key, item in value.items():
        copied = item if type(item) in _ATOMIC else copy.deepcopy(item, memo)
        new[key if type(key) in _ATOMIC else copy.deepcopy(key, memo)] = copied
    return new


def _copy_dict(value: Any, memo: dict[int, Any]) -> Any:
    new = memo[id(value)] = value._instance_factory({}, value._ansible_tags_mapping)
    for key, item in value.items():
        new[key] = item if type(item) in _ATOMIC else copy.deepcopy(item, memo)
    return new


def _copy_list(value: Any, memo: dict[int, Any]) -> Any:
    new = memo[id(value)] = value._instance_factory([], value._ansible_tags_mapping)
    new.extend(item if type(item) in _ATOMIC else copy.deepcopy(item, memo) for item in value)
    return new
