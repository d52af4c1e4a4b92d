"""Turns the default of a role's argument into one that a CRD can have."""

import math
from contextlib import suppress
from typing import Any

from watchkeeper.backends.ansible.snake_case import Mode, snake_case_keys
from watchkeeper.kube.objects import Obj
from watchkeeper.kube.yaml.rules import BOOLEANS


class Unusable(Exception):
    """The API server would refuse the default, or the role would get another value. It says which."""


def as_default(value: Any, schema: Obj, mode: Mode) -> Any:
    """Return the value with the schema's types and keys. Like Ansible, it takes "5" for 5 and 5 for "5"."""
    if isinstance(value, str) and ("{{" in value or "{%" in value):
        raise Unusable("the API server can't evaluate Jinja; use the `default` filter in the role")
    if "properties" in schema and isinstance(value, dict):
        return _object(value, schema, mode)
    if schema.get("type") == "array":
        items = value.split(",") if isinstance(value, str) else value if isinstance(value, list) else [value]
        return [as_default(item, schema["items"], mode) for item in items]
    converted = _converted(value, schema, mode)
    if converted not in schema.get("enum", [converted]):
        raise Unusable(f"{value!r} is not among its choices; correct one of them")
    return converted


def _object(value: Obj, schema: Obj, mode: Mode) -> Obj:
    fields = schema["properties"]
    keys = {_variable(key, mode): key for key in fields}
    if unknown := [name for name in value if name not in keys]:
        raise Unusable(f"{unknown[0]} is not among its options; add it there")
    given = {keys[name]: item for name, item in value.items() if item is not None}
    if missing := [key for key in schema.get("required", ()) if key not in given]:
        raise Unusable(f"it lacks the required {_variable(missing[0], mode)}; add that")
    return {key: as_default(item, fields[key], mode) for key, item in given.items()}


def _converted(value: Any, schema: Obj, mode: Mode) -> Any:
    type_ = schema.get("type")
    if isinstance(value, dict) and type_ in ("object", None):
        if changed := [key for key in value if _variable(str(key), mode) != key]:
            raise Unusable(f"the role would not get the key {changed[0]} as it is; set it in the role")
        return {key: as_default(item, {}, mode) for key, item in value.items()}
    if type_ is None:
        return [as_default(item, {}, mode) for item in value] if isinstance(value, list) else value
    if type_ == "string" and isinstance(value, str | int | float):
        return str(value)
    if type_ == "boolean" and (word := str(value).lower()) in (words := BOOLEANS | {"1": True, "0": False}):
        return words[word]
    if type_ in ("integer", "number") and not isinstance(value, bool):
        with suppress(TypeError, ValueError):
            number = value if isinstance(value, int) else float(value)
            if math.isfinite(number) and (type_ == "number" or number == int(number)):
                return number if type_ == "number" else int(number)
    raise Unusable(f"{value!r} is not of its type; correct one of them")


def _variable(key: str, mode: Mode) -> str:
    """Return the name under which a nested key reaches the role."""
    [name] = snake_case_keys({"a": {key: None}}, mode)["a"]
    return str(name)
