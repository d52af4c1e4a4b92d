"""The JSON Schema of watches.yaml, with which editors complete keys and mark mistakes."""

import json
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from watchkeeper.project.watches.keys import CONFIG
from watchkeeper.project.watches.model import Watch

SCHEMA_FILE = ".watches.schema.json"

_WITH_VARIABLE = {"type": "string", "pattern": r"\$"}
_NESTED = ("object", "array")


def schema_text() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "watches.yaml"}
    return json.dumps(schema | _schema_of(Watch) | {"type": ["array", "null"]}, indent=2) + "\n"


def _schema_of(keys: type[Any]) -> dict[str, Any]:
    """Return the schema of a list of such mappings."""
    config = ConfigDict(**CONFIG, use_attribute_docstrings=True)
    schema = TypeAdapter(list[keys], config=config).json_schema()  # type: ignore[valid-type]
    for mapping in list(schema["$defs"].values()):
        _finish(mapping, schema["$defs"])
    return schema


def _finish(mapping: dict[str, Any], definitions: dict[str, Any]) -> None:
    """Put the keys of each inline field in its place, and allow what the loader takes besides each type."""
    properties, required = dict[str, Any](), list[str]()
    for name, key in mapping["properties"].items():
        for part in key.get("inline", ()):
            found = _schema_of(part)["$defs"]
            own = found.pop(part.__name__)
            definitions |= found
            properties |= own["properties"]
            required += own.get("required", ())
        if "inline" not in key:
            required += [name] if name in mapping.get("required", ()) else []
            properties[name] = _lenient(key)
    mapping |= {"properties": properties, "required": required, "additionalProperties": False}


def _lenient(key: dict[str, Any]) -> dict[str, Any]:
    """A key with no value counts as absent, and a single value may come from a variable."""
    key.pop("title", None)
    notes = {"description": key.pop("description")}
    # Where the description gives the default, the field's own is not what a user would write.
    if (default := key.pop("default", None)) is not None and "default" not in notes["description"]:
        notes["default"] = default
    forms = [form for form in key.get("anyOf", [key]) if form != {"type": "null"}]
    if not any("$ref" in form or form == {"type": "string"} or form.get("type") in _NESTED for form in forms):
        forms.append(_WITH_VARIABLE)
    return notes | {"anyOf": [*forms, {"type": "null"}]}
