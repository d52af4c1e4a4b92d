"""What the API server does to a resource before it validates it: pruning and defaulting. No I/O."""

import json
from collections.abc import Iterable
from typing import Any

from watchkeeper.kube.crds import PRESERVE_UNKNOWN
from watchkeeper.kube.objects import Obj
from watchkeeper.kube.yaml.documents import without_nulls
from watchkeeper.support.errors import correction

EMBEDDED = "x-kubernetes-embedded-resource"
_IN_EVERY_RESOURCE = ("apiVersion", "kind", "metadata")

Path = tuple[str | int, ...]


def as_stored(resource: Obj, schema: Obj) -> tuple[Obj, list[str]]:
    """Return the resource with its defaults and without unknown fields, and a message for each of those."""
    unknown: list[str] = []
    resource, schema = json.loads(json.dumps([resource, schema]))  # A key that is a number becomes text.
    return _stored(resource, schema | {EMBEDDED: True}, (), unknown), unknown


def field_name(path: Iterable[str | int]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")


def _stored(value: Any, schema: Obj, path: Path, unknown: list[str]) -> Any:
    if value is None and not schema.get("nullable"):
        value = schema.get("default")
    if isinstance(value, float) and value.is_integer():  # kubectl sends 2.0 as 2.
        return int(value)
    if isinstance(value, list) and "items" in schema:
        items = schema["items"] | ({PRESERVE_UNKNOWN: True} if schema.get(PRESERVE_UNKNOWN) else {})
        return [_stored(item, items, (*path, index), unknown) for index, item in enumerate(value)]
    if isinstance(value, dict) and schema.get("type", "object") == "object":
        return _stored_fields(value, schema, path, unknown)
    return value


def _stored_fields(fields: Obj, schema: Obj, path: Path, unknown: list[str]) -> Obj:
    properties, others = schema.get("properties", {}), schema.get("additionalProperties")
    defaults = {key: each["default"] for key, each in properties.items() if "default" in each}
    stored = {}
    for key, value in (defaults | fields).items():
        own = properties.get(key, others)
        if schema.get(EMBEDDED) and key in _IN_EVERY_RESOURCE:
            stored[key] = without_nulls(value)
        elif isinstance(own, dict):
            if (kept := _stored(value, own, (*path, key), unknown)) is not None or own.get("nullable"):
                stored[key] = kept
        elif own is not None or schema.get(PRESERVE_UNKNOWN):
            stored[key] = value
        elif value is not None:
            fix = correction(key, properties) or "remove it, or add it to the CRD"
            fate = "the CRD has no such field, so the API server drops or refuses it"
            unknown.append(f"{field_name((*path, key))}: {fate}; {fix}")
    return stored
