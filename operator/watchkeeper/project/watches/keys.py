"""What the keys of watches.yaml are declared with.

A key is a field of a dataclass: its name in camel case, its type, its default and its docstring are all that
the loader and the JSON Schema know of it. The type says how the text is read. A bad value is recorded with
its line and gives way to the default, so that one pass finds every mistake in the file.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self, cast, get_args

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    TypeAdapter,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic.fields import FieldInfo
from pydantic_core import CoreSchema, PydanticOmit, PydanticUseDefault, core_schema

from watchkeeper.project.watches.section import Section

Reader = Callable[[Section, str], Any]  # Gives None for a key that is absent or wrong.

CONFIG = ConfigDict(alias_generator=to_camel, arbitrary_types_allowed=True, extra="forbid")


class Keys:
    """The base of a frozen dataclass whose fields are the keys of one mapping."""

    @classmethod
    def prepare(cls, section: Section) -> None:
        """Set aside the keys that don't apply, before any is read."""

    def checked(self, section: Section) -> Self:
        """Check what concerns several keys, and fill in the defaults that depend on others."""
        return self

    @classmethod
    def read(cls, section: Section, context: object = None) -> Self:
        keys: Self = cls._adapter().validate_python((section,), context=context)[0]
        return keys

    @classmethod
    def names(cls, start: str | None = None) -> list[str]:
        """Return the keys in the order of their declaration, from `start` on."""
        names = [
            name
            for alias, inline in cls._inline_marks().items()
            for name in ([name for part in inline.parts() for name in part.names()] if inline else [alias])
        ]
        return names[names.index(start) if start else 0 :]

    @model_validator(mode="wrap")
    @classmethod
    def _from_section(cls, section: Section, read_fields: Callable[[Any], Self]) -> Self:
        cls.prepare(section)
        keys = read_fields({alias: _Key(section, alias) for alias in cls._inline_marks()})
        if not section.usable:
            raise PydanticOmit
        return keys.checked(section)

    @classmethod
    @functools.cache
    def _adapter(cls) -> TypeAdapter[Any]:
        # Pydantic takes a config for a container of dataclasses, but not for one by itself.
        return TypeAdapter(tuple[cls], config=CONFIG)  # type: ignore[valid-type]

    @classmethod
    @functools.cache
    def _inline_marks(cls: type[Any]) -> dict[str, "Inline | None"]:
        """Return each field's key, with its mark if it is inline."""
        marks = {}
        for field in dataclasses.fields(cls):
            info = FieldInfo.from_annotation(cast(type, field.type))
            inline = next((each for each in info.metadata if isinstance(each, Inline)), None)
            marks[info.alias or to_camel(field.name)] = inline
        return marks


class _Key(NamedTuple):
    section: Section
    name: str


def read_by(reader: Reader) -> BeforeValidator:
    def validate(key: _Key) -> Any:
        if (value := reader(*key)) is None:
            raise PydanticUseDefault
        return value

    return BeforeValidator(validate)


@dataclass(frozen=True)
class Inline:
    """Marks a field that is read from other keys of its own mapping, as Go's `json:",inline"` does."""

    read: Callable[[Section, Any], Any]  # It is also given the context of `Keys.read`.
    parts: Callable[[], Sequence[type[Keys]]] = tuple  # What declares those keys.

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.with_info_plain_validator_function(
            lambda key, info: self.read(key.section, info.context)
        )

    def __get_pydantic_json_schema__(self, _: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"inline": self.parts()}  # schema.py puts their keys in the field's place.


@dataclass(frozen=True)
class Choice:
    """Reads one of a Literal's values, or else one of `words`, in any letter case."""

    words: Mapping[str, str] | None = None
    shown: str | None = None
    required: bool = False

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        words = self.words or {value: value for value in get_args(source)}

        def read(section: Section, key: str) -> str | None:
            value = section.choice(key, words, self.shown)
            if self.required and value is None:
                section.required(key, value := next(iter(words)))
                section.usable = False
            return value

        return read_by(read).__get_pydantic_core_schema__(source, handler)


def required(example: str) -> BeforeValidator:
    return read_by(lambda section, key: section.required(key, example))


def mapping_of(keys: type[Keys]) -> BeforeValidator:
    return read_by(lambda section, key: section.section(key, keys.names()))


def list_of(keys: type[Keys]) -> BeforeValidator:
    return read_by(lambda section, key: section.sections(key, keys.names()))


@dataclass(frozen=True)
class WholeNumber:
    """Reads an integer within the bounds. Zero, where it is allowed, means the default."""

    low: int
    high: int = 1_000_000

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        reader = read_by(lambda section, key: section.integer(key, self.low, self.high) or None)
        return reader.__get_pydantic_core_schema__(Annotated[int, Field(ge=self.low, le=self.high)], handler)


_SCALAR = {"type": ["string", "number", "boolean", "null"]}
_DURATION = {"anyOf": [{"type": "string", "pattern": r"^\+?(0|([0-9.]+(ns|[uµμm]?s|m|h))+)$"}, {"const": 0}]}

AS_TEXT = read_by(Section.text)
AS_FLAG = read_by(lambda section, key: section.boolean(key, None))
TEXT_MAP_SCHEMA = WithJsonSchema({"type": "object", "additionalProperties": _SCALAR})

Flag = Annotated[bool, AS_FLAG]
Text = Annotated[str | None, AS_TEXT]
Texts = Annotated[
    tuple[str, ...], read_by(Section.texts), WithJsonSchema({"type": "array", "items": _SCALAR})
]
TextMap = Annotated[Mapping[str, str], read_by(Section.text_map), TEXT_MAP_SCHEMA]
Duration = Annotated[float | None, read_by(Section.duration), WithJsonSchema(_DURATION)]  # In seconds.
Data = Annotated[Mapping[str, Any], read_by(Section.data)]
Location = Annotated[str, Inline(lambda section, _: section.location)]  # `watches.yaml:LINE`
