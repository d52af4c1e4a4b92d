"""What specs and statuses are built from."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, GetJsonSchemaHandler

from watchkeeper.kube.crds import VALIDATIONS
from watchkeeper.kube.objects import Obj

C = TypeVar("C", bound=type)


def camel_case(name: str) -> str:
    # Pydantic's own turns `k8s_name` into `k8SName`.
    first, *rest = name.split("_")
    return first + "".join(word[:1].upper() + word[1:] for word in rest)


class Model(BaseModel):
    """A Pydantic model whose snake_case fields are camelCase in the cluster, and described by docstrings."""

    model_config = ConfigDict(
        alias_generator=camel_case,
        validate_by_name=True,
        serialize_by_alias=True,
        validate_assignment=True,
        use_attribute_docstrings=True,
        arbitrary_types_allowed=True,  # They are refused later, where the error can name the field.
    )


@dataclass(frozen=True)
class Rule:
    """A CEL rule that the API server enforces. Put it in a field's `Annotated`, or decorate a class."""

    rule: str
    message: str | None = None
    _: KW_ONLY
    message_expression: str | None = None
    reason: (
        Literal["FieldValueInvalid", "FieldValueForbidden", "FieldValueRequired", "FieldValueDuplicate"]
        | None
    ) = None
    field_path: str | None = None
    optional_old_self: bool | None = None

    def __call__(self, cls: C) -> C:
        # Decorators apply from the bottom up; rules are kept in reading order.
        type.__setattr__(cls, "__rules__", (self, *vars(cls).get("__rules__", ())))
        return cls

    def __get_pydantic_json_schema__(self, core_schema: Any, handler: GetJsonSchemaHandler) -> Obj:
        schema = handler(core_schema)
        return {**schema, VALIDATIONS: [*schema.get(VALIDATIONS, ()), _validation(self)]}


def validations_of(cls: type) -> list[Obj]:
    """Return the rules that decorate a class and its bases, as a CRD has them."""
    return [_validation(rule) for base in reversed(cls.__mro__) for rule in vars(base).get("__rules__", ())]


def _validation(rule: Rule) -> Obj:
    return {camel_case(key): value for key, value in vars(rule).items() if value is not None}
