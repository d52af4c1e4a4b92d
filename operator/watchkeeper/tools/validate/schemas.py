"""Validates a resource with jsonschema, by a CRD's schema. What can't be judged here passes. No I/O."""

import json
import re
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft4Validator, ValidationError, validators
from pydantic_core import SchemaError, SchemaValidator, core_schema

from watchkeeper.kube.crds import INT_OR_STRING
from watchkeeper.kube.objects import Obj, without
from watchkeeper.tools.validate.pruning import EMBEDDED, field_name

_AS_IN_DRAFT_4 = (
    *("type", "required", "enum", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
)
_UNIQUE_BY = "uniqueBy"  # Our keyword for lists of the types `set` and `map`. It holds a map's keys.
_TEXTS = {"type": "object", "additionalProperties": {"type": "string"}}
_NAME = {
    "pattern": r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$",
    "maxLength": 253,
}
_METADATA = {
    "properties": {"metadata": {"properties": {"name": _NAME, "labels": _TEXTS, "annotations": _TEXTS}}}
}
# Rust reads these as operations on sets and as word boundaries. Go does not.
_OTHER_IN_RUST = re.compile(r"--|&&|~~|\\[<>]")
_ASCII_IN_GO = re.compile(r"\\[bdsw]", re.IGNORECASE)
_LONGEST_VALUE = 60


def violations(resource: Obj, schema: Obj, *, ignores_status: bool) -> list[str]:
    """Return each as `field: cause`. A status subresource makes the API server ignore a new one's status."""
    instance = without(resource, "status") if ignores_status else resource
    errors = _Validator({"allOf": [_as_draft_4(schema), _METADATA]}).iter_errors(instance)
    return sorted({message for error in errors for message in _messages(error)})


def _as_draft_4(schema: Obj) -> Obj:
    """Only known keywords are kept, so a `$ref` is never fetched."""
    result = {key: schema[key] for key in _AS_IN_DRAFT_4 if schema.get(key, "") not in ("", [])}
    result["properties"] = {str(key): _as_draft_4(each) for key, each in schema.get("properties", {}).items()}
    for key in ("items", "additionalProperties"):
        if key in schema:
            result[key] = schema[key] if isinstance(schema[key], bool) else _as_draft_4(schema[key])
    for key in ("allOf", "anyOf", "oneOf"):
        if schema.get(key):
            result[key] = [_as_draft_4(each) for each in schema[key]]
    # A branch that passes only because it is not judged must not make these two fail.
    if "oneOf" in result and _may_pass_unjudged(schema["oneOf"]):
        result.setdefault("allOf", []).append({"anyOf": result.pop("oneOf")})
    if "not" in schema and not _may_pass_unjudged(schema["not"]):
        result["not"] = _as_draft_4(schema["not"])
    if isinstance(schema.get("multipleOf"), int) and schema["multipleOf"] > 0:  # Go rounds fractions.
        result["multipleOf"] = schema["multipleOf"]
    if schema.get("x-kubernetes-list-type") in ("set", "map"):
        result[_UNIQUE_BY] = schema.get("x-kubernetes-list-map-keys", [])
    if schema.get(EMBEDDED):
        result["required"] = [*result.get("required", ()), "apiVersion", "kind"]
    if schema.get(INT_OR_STRING):
        result["type"] = ["integer", "string"]
    return {"if": {"type": "null"}, "else": result} if schema.get("nullable") else result


def _may_pass_unjudged(schema: object) -> bool:
    return bool(re.search(r'"(format|pattern|multipleOf)":', json.dumps(schema)))


def _pattern(_validator: object, pattern: str, value: object, _schema: Obj) -> Iterator[ValidationError]:
    """Pydantic has Rust's engine, whose syntax is close to Go's. Unlike Python's, it never backtracks."""
    if not isinstance(value, str) or _OTHER_IN_RUST.search(pattern):
        return
    if not value.isascii() and _ASCII_IN_GO.search(pattern):
        return
    try:
        matcher = SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except SchemaError:
        return
    if not matcher.isinstance_python(value):
        yield ValidationError(f"{_shown(value)} must match {pattern}")


def _unique_by(_validator: object, keys: list[str], value: object, _schema: Obj) -> Iterator[ValidationError]:
    seen = set()
    for index, item in enumerate(value if isinstance(value, list) else ()):
        identity = {key: item.get(key) for key in keys} if keys and isinstance(item, dict) else item
        if (text := json.dumps(identity, sort_keys=True)) in seen:
            yield ValidationError(f"{_shown(identity)} is in the list twice; keep one", path=[index])
        seen.add(text)


_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft4Validator,
    {"pattern": _pattern, _UNIQUE_BY: _unique_by, "if": validators.Draft7Validator.VALIDATORS["if"]},
)


def _messages(error: Any) -> Iterator[str]:
    path, wanted, value = error.absolute_path, error.validator_value, _shown(error.instance)
    if error.validator == "required":
        missing = (key for key in wanted if key not in error.instance)
        yield from (f"{field_name((*path, key))}: the CRD requires it; add it" for key in missing)
        return
    if error.validator == "type":
        is_scalar = isinstance(error.instance, bool | int | float)
        fix = "; put it in quotes" if wanted == "string" and is_scalar else ""
        cause = f"{value} must be of type {wanted if isinstance(wanted, str) else ' or '.join(wanted)}{fix}"
    elif error.validator == "enum":
        cause = f"{value} must be one of {', '.join(map(_shown, wanted))}"
    elif error.validator in ("anyOf", "oneOf", "not"):
        cause = f"{value} breaks the CRD's `{error.validator}`"
    elif error.validator.endswith(("Length", "Items", "Properties")) and not isinstance(wanted, bool):
        cause = f"its length is {len(error.instance)}, but the CRD's {error.validator} is {wanted}"
    else:
        cause = error.message
    yield f"{field_name(path) or 'the resource'}: {cause}"


def _shown(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
