"""Extra variables as text that every version of Ansible reads back unchanged."""

import json
import re
from collections.abc import Mapping
from typing import Any

import yaml

_JINJA = re.compile(r"\{[{%#]|^#jinja2:")


class _NeedsYaml(Exception):
    """Ansible's JSON, which is far quicker to read, cannot hold this."""


class _Unsafe(str):
    pass


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(_Unsafe, lambda dumper, text: dumper.represent_scalar("!unsafe", text, style='"'))


def serialize(unsafe: Mapping[str, Any], trusted: Mapping[str, Any]) -> str:
    try:
        return json.dumps(_for_json(unsafe, True) | _for_json(trusted, False), ensure_ascii=False)
    except _NeedsYaml:
        merged = _for_yaml(unsafe) | dict(trusted)
        return yaml.dump(merged, Dumper=_Dumper, explicit_start=True, sort_keys=False, width=2**30)


def _for_json(value: Any, unsafe: bool) -> Any:
    if isinstance(value, str):
        return {"__ansible_unsafe": value} if unsafe else value
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str) or key.startswith("__ansible_") or (unsafe and _JINJA.search(key)):
                raise _NeedsYaml
        return {key: _for_json(item, unsafe) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(item, unsafe) for item in value]
    if value is None or isinstance(value, int | float):
        return value
    raise _NeedsYaml


def _for_yaml(value: Any) -> Any:
    if isinstance(value, str):
        # From 2.19, `!unsafe "1"` is a number. Text that could be mistaken so has none of these characters.
        return _Unsafe(value) if any(mark in value for mark in "{}%#[") else value
    if isinstance(value, Mapping):
        return {_for_yaml(key): _for_yaml(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_yaml(item) for item in value]
    return value
