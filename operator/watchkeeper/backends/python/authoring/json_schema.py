"""Pydantic's JSON Schema of a type, with the notes that making it structural needs."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, NoDefault

from watchkeeper.api.model import validations_of
from watchkeeper.api.values import Shape
from watchkeeper.kube.crds import VALIDATIONS
from watchkeeper.kube.objects import Obj

OFFICIAL = "x-official-model"  # Holds the name of a class from the official client.
UNSUPPORTED = "x-unsupported"


def json_schema(shape: Shape) -> Obj:
    return shape.adapter.json_schema(by_alias=True, schema_generator=_Generator)


class _Generator(GenerateJsonSchema):
    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Obj:
        # Reported later, when the field's path is known.
        return {UNSUPPORTED: getattr(schema.get("cls"), "__name__", schema.get("type", error_info))}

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
        schema[OFFICIAL] = official.__name__
    return schema
