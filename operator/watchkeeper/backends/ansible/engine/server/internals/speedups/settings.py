"""Works out a plugin's option once for the same sources. Each task sets some twenty, for its connection."""

import os
from typing import Any

from ansible import context

from ..compat import Function

_LIMIT = 1000
# The others depend on the working directory or make a folder.
_TYPES = (None, "bool", "boolean", "int", "integer", "float", "str", "string", "list")

_known: dict[tuple[Any, ...], tuple[Any, Any, Any]] = {}


def get_value(original: Function, self: Any, config: str, *args: Any, **how: Any) -> Any:
    definition = self.get_configuration_definitions(how.get("plugin_type"), how.get("plugin_name")).get(
        config
    )
    if (
        args
        or definition is None
        or how.get("cfile")
        or how.get("templar")
        or _is_given(config, definition, how)
    ):
        return original(self, config, *args, **how)
    environment = vars(os.environ)["_data"]  # `os.environ` raises and catches an error for each miss.
    key = (
        id(self),
        id(definition),
        *[environment.get(each["name"].encode()) for each in definition.get("env") or ()],
    )
    if key not in _known:
        deprecations = len(self.DEPRECATED)
        value, origin = original(self, config, **how)
        if len(self.DEPRECATED) > deprecations or not _is_constant(definition) or len(_known) > _LIMIT:
            return value, origin
        _known[key] = value, origin, (self, definition)  # While those two are kept, their ids are theirs.
    value, origin, _ = _known[key]
    return value.copy() if isinstance(value, list | dict) else value, origin


def _is_given(name: str, definition: dict[str, Any], how: dict[str, Any]) -> bool:
    """Whether it is set anywhere but in the environment and in ansible.cfg."""
    for source in (how.get("direct"), how.get("keys")):
        if source and (name in source or any(alias in source for alias in definition.get("aliases", ()))):
            return True
    for kind, source in (
        ("vars", how.get("variables")),
        ("keyword", how.get("keys")),
        ("cli", context.CLIARGS),
    ):
        if (
            kind in definition
            and source
            and any(each.get("name") in source for each in definition[kind] or ())
        ):
            return True
    return False


def _is_constant(definition: dict[str, Any]) -> bool:
    return definition.get("type") in _TYPES and "{" not in str(definition.get("default"))
