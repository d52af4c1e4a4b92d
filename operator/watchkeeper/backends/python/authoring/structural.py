"""Turns a model into the structural subset of JSON Schema that a CRD takes."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, NoDefault

from watchkeeper.api import quantities
from watchkeeper.api.model import validations_of
from watchkeeper.api.values import Shape
from watchkeeper.kube.crds import INT_OR_STRING, PRESERVE_UNKNOWN, VALIDATIONS
from watchkeeper.kube.objects import Obj, without
from watchkeeper.kube.yaml.documents import without_nulls

Detail = Literal["full", "first sentence", "none"]

_OFFICIAL = "x-official-model"  # Holds the name of a class from the official client.
_UNSUPPORTED = "x-unsupported"
_INTEGER_OR_TEXT: Obj = {"anyOf": [{"type": "integer"}, {"type": "string"}], INT_OR_STRING: True}
_BOUNDS = {
    *("minimum", "maximum", "multipleOf", "minLength", "maxLength", "pattern"),
    *("minItems", "maxItems", "minProperties", "maxProperties"),
}
# Formats that mean the same to Pydantic and to Kubernetes. `duration`, for one, does not.
_FORMATS = {name: name for name in ("date", "date-time", "email", "ipv4", "ipv6", "uri", "int32", "int64")}
_FORMATS |= dict.fromkeys(("uuid", "uuid1", "uuid3", "uuid4", "uuid5"), "uuid")
_FORMATS |= dict.fromkeys(("byte", "base64"), "byte")
_NOT_IN_RE2 = re.compile(r"(?<!\\)(?:\\\\)*(?:\(\?<?[=!]|\(\?P=|\\[1-9])")
_ORDER = ("description", "type", "format", "default", "enum", "nullable")


class Inexpressible(Exception):
    """A type has no CRD schema. The message starts with the field's path."""


def structural(shape: Shape, path: str, detail: Detail) -> Obj:
    """`detail` is how much is kept of the descriptions inside Kubernetes' own types."""
    schema = shape.adapter.json_schema(by_alias=True, schema_generator=_Generator)
    return _convert(schema, _Place(path, schema.get("$defs", {}), detail))


class _Generator(GenerateJsonSchema):
    """Adds to Pydantic's JSON Schema the notes that making it structural needs."""

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Obj:
        # Reported later, when the field's path is known.
        return {_UNSUPPORTED: getattr(schema.get("cls"), "__name__", schema.get("type", error_info))}

    def model_schema(self, schema: Any) -> Obj:
        return _with_class(super().model_schema(schema), schema["cls"])

    def dataclass_schema(self, schema: Any) -> Obj:
        return _with_class(super().dataclass_schema(schema), schema["cls"])

    def typed_dict_schema(self, schema: Any) -> Obj:
        return _with_class(super().typed_dict_schema(schema), schema.get("cls") or dict)

    def get_default_value(self, schema: Any) -> Any:
        """Other factories aren't called: they may give a different value each time."""
        factory = schema.get("default_factory")
        is_model = isinstance(factory, type) and issubclass(factory, BaseModel)
        default = {} if is_model else schema.get("default", NoDefault)
        return sorted(default, key=str) if isinstance(default, set | frozenset) else default


def _with_class(schema: Obj, cls: type) -> Obj:
    if rules := validations_of(cls):
        schema[VALIDATIONS] = [*schema.get(VALIDATIONS, ()), *rules]
    if official := next((base for base in cls.__mro__ if base.__module__.startswith("kubernetes.")), None):
        schema[_OFFICIAL] = official.__name__
    return schema


@dataclass(frozen=True)
class _Place:
    path: str
    definitions: Obj
    detail: Detail
    within: tuple[str, ...] = ()
    official: str | None = None  # The official model whose field this is.

    def at(self, step: str) -> "_Place":
        return replace(self, path=self.path + step)

    def refuse(self, what: str, fix: str) -> Inexpressible:
        return Inexpressible(f"{self.path} is {what}, which a CRD can't express; {fix}")


def _convert(schema: Obj, place: _Place) -> Obj:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        if name in place.within:
            raise place.refuse(f"a {name} inside a {name}", "use dict[str, Any] where it recurs")
        inner = _merged(place.definitions[name], without(schema, "$ref"))
        return _convert(inner, replace(place, within=(*place.within, name)))
    if members := schema.get("anyOf") or schema.get("oneOf"):
        return _union(schema, members, place)
    if _UNSUPPORTED in schema:
        raise place.refuse(f"of type {schema[_UNSUPPORTED]}", "use text, a number, a list, a dict or a model")
    converted = _common(schema, place)
    if "const" in schema or "enum" in schema:
        converted |= _enum(schema, place)
    elif schema.get("type") == "object":
        converted |= _object(schema, place)
        if "default" in converted:  # The server checks a default against rules before filling in its fields.
            converted["default"] = _defaults_of(converted) | converted["default"]
    elif schema.get("type") == "array":
        converted = _array(schema, place) | converted
    elif schema.get("type") == "null":
        raise place.refuse("always None", "give it a type")
    else:
        converted |= {"type": schema["type"]} if "type" in schema else {PRESERVE_UNKNOWN: True}
    return _ordered(converted)


def _merged(inner: Obj, outer: Obj) -> Obj:
    rules = [*inner.get(VALIDATIONS, ()), *outer.get(VALIDATIONS, ())]
    return inner | outer | ({VALIDATIONS: rules} if rules else {})


def _ordered(schema: Obj) -> Obj:
    return {key: schema[key] for key in (*_ORDER, *sorted(schema)) if key in schema}


def _common(schema: Obj, place: _Place) -> Obj:
    kept = {key: value for key, value in schema.items() if key in _BOUNDS or key.startswith("x-kubernetes-")}
    if _NOT_IN_RE2.search(kept.get("pattern", "")):
        raise place.refuse("matched by a pattern that looks around or back", "use RE2's syntax, or a Rule")
    for bound in ("minimum", "maximum"):
        if (exclusive := f"exclusive{bound.title()}") in schema:
            kept |= {bound: schema[exclusive], exclusive: True}
    if schema.get("format") in _FORMATS:
        kept["format"] = _FORMATS[schema["format"]]
    if schema.get("default") is not None:
        kept["default"] = without_nulls(schema["default"])
    if schema.get("examples"):
        kept["example"] = schema["examples"][0]
    if description := _description(schema.get("description", ""), place):
        kept["description"] = description
    return kept


def _description(text: str, place: _Place) -> str:
    text = text.partition("Attributes:\n  openapi_types")[0].strip()
    if place.official is None or place.detail == "full":
        return text
    return re.split(r"(?<=\.)\s", text, maxsplit=1)[0] if place.detail == "first sentence" else ""


def _defaults_of(schema: Obj) -> Obj:
    fields = schema.get("properties", {})
    return {name: field["default"] for name, field in fields.items() if "default" in field}


def _keeps_null(schema: Obj) -> bool:
    """A null is dropped unless a field is nullable, which is right if None is the default anyway."""
    return schema.get("default", ...) is not None


def _union(schema: Obj, members: list[Obj], place: _Place) -> Obj:
    outer = without(schema, "anyOf", "oneOf")
    others = [member for member in members if member.get("type") != "null"]
    nullable = len(others) < len(members) and _keeps_null(schema)
    if len(others) == 1:
        converted = _convert(_merged(others[0], outer), place)
    else:
        converted = _merged(_either([_convert(each, place) for each in others], place), _common(outer, place))
    return _ordered(_open_to_null(converted) if nullable else converted)


def _open_to_null(schema: Obj) -> Obj:
    if schema.get("type") == "string" and "enum" in schema:  # The server lets no null through an enum.
        schema["pattern"] = _one_of(schema.pop("enum"))
    return schema | {"nullable": True}


def _either(members: list[Obj], place: _Place) -> Obj:
    types = {member.get("type") for member in members}
    if any(member.get(PRESERVE_UNKNOWN) and "type" not in member for member in members):
        return {PRESERVE_UNKNOWN: True}
    if types == {"integer", "number"}:
        return {"type": "number"}
    if types == {"integer", "string"}:
        either = dict(_INTEGER_OR_TEXT)
        for member in members if len(members) == 2 else ():  # Each bound applies to its own type only.
            either |= {key: member[key] for key in member if key in _BOUNDS or key.startswith("exclusive")}
            if member["type"] == "string" and "enum" in member:
                either["pattern"] = _one_of(member["enum"])
        return either
    if len(types) == 1 and types <= {"string", "integer", "number", "boolean"}:
        values = [value for member in members for value in member.get("enum", ())]
        are_enums = all("enum" in member for member in members)
        return {"type": types.pop()} | ({"enum": list(dict.fromkeys(values))} if are_enums else {})
    names = " or ".join(str(member.get("type", "int or string")) for member in members)
    raise place.refuse(f"a union ({names})", "use `int | str`, one optional field for each case, or Any")


def _one_of(texts: list[str]) -> str:
    return "^(" + "|".join(re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text) for text in texts) + ")$"


def _enum(schema: Obj, place: _Place) -> Obj:
    values = [schema["const"]] if "const" in schema else schema["enum"]
    present = [value for value in values if value is not None]
    types = frozenset(map(type, present))
    known: dict[frozenset[type], Obj] = {
        frozenset({str}): {"type": "string"},
        frozenset({int}): {"type": "integer"},
        frozenset({bool}): {"type": "boolean"},
        frozenset({float}): {"type": "number"},
        frozenset({int, float}): {"type": "number"},
        frozenset({int, str}): _INTEGER_OR_TEXT,
    }
    if types not in known:
        raise place.refuse(f"one of {values}", "use values of one type")
    converted = known[types] | {"enum": present}
    return _open_to_null(converted) if None in values and _keeps_null(schema) else converted


def _array(schema: Obj, place: _Place) -> Obj:
    if "prefixItems" in schema:
        raise place.refuse("a tuple of fixed length", "use a list or a model")
    converted: Obj = {"type": "array", "items": _convert(schema.get("items", {}), place.at("[]"))}
    if schema.get("uniqueItems"):
        if converted["items"].get("type") in ("object", "array") or PRESERVE_UNKNOWN in converted["items"]:
            raise place.refuse("a set of more than plain values", "use a list")
        converted["x-kubernetes-list-type"] = "set"
    return converted


def _object(schema: Obj, place: _Place) -> Obj:
    # Rules for keys can't be expressed; the model still checks them.
    by_pattern = next(iter(schema.get("patternProperties", {}).values()), None)
    values = schema.get("additionalProperties") or by_pattern
    if "properties" not in schema:
        if isinstance(values, dict) and values:
            return {"type": "object", "additionalProperties": _convert(values, place.at(".*"))}
        return {"type": "object", PRESERVE_UNKNOWN: True}
    inside = replace(place, official=schema.get(_OFFICIAL))
    fields = schema["properties"].items()
    properties = {name: _convert(field, inside.at(f".{name}")) for name, field in fields}
    if inside.official:
        properties = {name: _as_quantity(name, field, inside.official) for name, field in properties.items()}
    converted = {"type": "object", "properties": properties, "required": schema.get("required")}
    return {key: value for key, value in (converted | {PRESERVE_UNKNOWN: bool(values)}).items() if value}


def _as_quantity(name: str, field: Obj, model: str) -> Obj:
    quantity = _INTEGER_OR_TEXT | {"pattern": quantities.PATTERN}
    if name in quantities.MAPS and field.get("additionalProperties") == {"type": "string"}:
        return field | {"additionalProperties": quantity}
    is_scalar = name in quantities.SCALARS or (name == "value" and model.endswith(quantities.METRIC_TYPES))
    if is_scalar and field.get("type") == "string":
        return without(field, "type") | quantity
    return field
