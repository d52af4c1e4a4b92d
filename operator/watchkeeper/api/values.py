"""Converts between users' models and the JSON of the API."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, get_origin

import orjson
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from watchkeeper.api.quantities import is_quantity
from watchkeeper.kube import codec
from watchkeeper.kube.objects import Obj
from watchkeeper.support.errors import abridged

_PROBLEMS_SHOWN = 10


class Misfit(ValueError):
    """Data doesn't fit its model. The message names each field, and never quotes a value."""

    def __init__(self, part: str, problems: Sequence[str]) -> None:
        super().__init__("; ".join(abridged(problems, _PROBLEMS_SHOWN)))
        self.part = part


class Shape:
    """The type of a spec, a status or a whole object."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        self.is_free_form = annotation in (Any, dict, Obj)
        self.is_mapping = self.is_free_form or get_origin(annotation) is dict

    @cached_property  # It is made late, so that a model may name classes that are defined after it.
    def adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(Obj if self.is_free_form else self.annotation)

    def parse(self, data: Any, part: str, extra: Literal["ignore"] | None = None) -> Any:
        """Return a value that shares nothing with `data`. Raises Misfit, with paths that start at `part`."""
        text = codec.snapshot(data)
        if self.is_free_form and isinstance(data, dict):
            return codec.loads(text)
        try:
            return self.adapter.validate_json(text, extra=extra)
        except ValidationError as error:
            data, problems = codec.loads(text), error.errors(include_url=False)
        if _quote_quantities(data, problems):
            return self.parse(data, part, extra)
        named = (f"{_path(part, data, each['loc'], each['type'])}: {each['msg']}" for each in problems)
        raise Misfit(part, list(dict.fromkeys(named)))

    def dump(self, value: Any) -> Obj:
        if self.is_mapping or isinstance(value, dict):
            dumped = plain(value)
        else:
            dumped = self.adapter.dump_python(value, mode="json", by_alias=True, exclude_none=True)
        if not isinstance(dumped, dict):
            raise TypeError(f"a spec or status must be a model or a dict, not {type(value).__name__}")
        return dumped


def plain(value: Any) -> Any:
    """Return a copy as JSON data. Models may stand anywhere inside, and leave out fields that are None."""
    return orjson.loads(
        orjson.dumps(value, default=_encode, option=orjson.OPT_NON_STR_KEYS | orjson.OPT_UTC_Z)
    )


def _encode(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)  # Sorted, since another order would count as a change.
    return to_jsonable_python(value)


def _quote_quantities(data: Any, problems: Sequence[Any]) -> bool:
    """Kubernetes takes `cpu: 1` for a quantity, but its Python models take only text."""
    quoted = False
    for problem in problems:
        steps = _steps(data, problem["loc"])
        if problem["type"] == "string_type" and type(problem["input"]) in (int, float) and is_quantity(steps):
            holder = data
            for step in steps[:-1]:
                holder = holder[step]
            if type(holder[steps[-1]]) in (int, float):
                holder[steps[-1]], quoted = str(holder[steps[-1]]), True
    return quoted


def _steps(data: Any, location: Sequence[str | int]) -> list[str | int]:
    """Keep the parts of Pydantic's location that lead into the data; the rest name members of unions."""
    steps = []
    for step in location:
        if (isinstance(data, dict) and step in data) or (
            isinstance(data, list) and isinstance(step, int) and step < len(data)
        ):
            steps.append(step)
            data = data[step]  # type: ignore[index]
    return steps


def _path(part: str, data: Any, location: Sequence[str | int], problem: str) -> str:
    steps = [*_steps(data, location[:-1]), location[-1]] if problem == "missing" else _steps(data, location)
    return part + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
