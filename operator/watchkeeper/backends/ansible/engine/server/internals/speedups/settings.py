"""Works out a plugin's option once for the same sources. Each task sets some twenty, for its connection."""

import os
from typing import Any

from ansible import context

from ..compat import Function

_MOST_VALUES = 100
# The others depend on the working directory or make a folder.
_TYPES = (None, "bool", "boolean", "int", "integer", "float", "str", "string", "list")
_ENVIRONMENT = vars(os.environ)["_data"]  # `os.environ` raises and catches an error for each miss.


class _Option:
    """The names under which each source may give an option, and its values by those of the environment."""

    def __init__(self, name: str, definition: dict[str, Any]) -> None:
        def names(source: str) -> list[str]:
            return [entry.get("name") for entry in definition.get(source) or ()]

        self.definition = definition  # While it is kept, its id is its own.
        self.direct = [name, *(definition.get("aliases") or ())]
        self.keys = [*self.direct, *names("keyword")]
        self.variables, self.flags = names("vars"), names("cli")
        self.environment = [str(each).encode() for each in names("env")]
        self.is_constant = definition.get("type") in _TYPES and "{" not in str(definition.get("default"))
        self.values: dict[tuple[bytes | None, ...], tuple[Any, Any]] = {}

    def is_given(self, how: dict[str, Any]) -> bool:
        """Whether it is set anywhere but in the environment and in ansible.cfg."""
        for source, names in (
            (how.get("direct"), self.direct),
            (how.get("keys"), self.keys),
            (how.get("variables"), self.variables),
            (self.flags and context.CLIARGS, self.flags),
        ):
            if source and any(map(source.__contains__, names)):
                return True
        return False


_options: dict[int, _Option] = {}


def get_value(original: Function, self: Any, config: str, *args: Any, **how: Any) -> Any:
    definitions = self.get_configuration_definitions(how.get("plugin_type"), how.get("plugin_name"))
    if (definition := definitions.get(config)) is None or args or how.get("cfile") or how.get("templar"):
        return original(self, config, *args, **how)
    if (option := _options.get(id(definition))) is None:
        option = _options[id(definition)] = _Option(config, definition)
    if not option.is_constant or option.is_given(how):
        return original(self, config, **how)
    key = tuple(map(_ENVIRONMENT.get, option.environment))
    if key not in option.values:
        deprecations = len(self.DEPRECATED)
        found = original(self, config, **how)
        if len(self.DEPRECATED) > deprecations or len(option.values) > _MOST_VALUES:
            return found
        option.values[key] = found
    value, origin = option.values[key]
    return value.copy() if isinstance(value, list | dict) else value, origin
