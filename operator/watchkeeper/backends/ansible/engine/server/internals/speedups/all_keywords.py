"""Quicker loops over all of a task's keywords. Few of the sixty are set, and the rest need little work."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from ansible.playbook import attribute, base
from ansible.utils.sentinel import Sentinel

from ..compat import HAS_DATA_TAGS, Function

if HAS_DATA_TAGS:
    from .tagged_data import is_inert


class _Text:
    """Stands for text that has no Jinja."""


_UNCHANGED_BY_VALIDATION = {"bool": bool, "int": int, "float": float, "string": _Text}

_extend_value = base.FieldAttributeBase._extend_value


class _Keyword(NamedTuple):
    name: str
    slot: str  # The attribute that holds its value.
    field: Any
    is_ordinary: bool  # It has one name, and its value is what the slot holds or else the default.


@functools.cache
def _keywords(kind: Any) -> tuple[_Keyword, ...]:
    usual = (attribute.FieldAttribute, attribute.NonInheritableFieldAttribute)
    return tuple(
        _Keyword(
            name,
            f"_{name}",
            field,
            type(field) in usual and field.alias is None and not hasattr(kind, f"_get_attr_{name}"),
        )
        for name, field in kind.fattributes.items()
    )


@functools.cache
def _ordinary_slots(kind: Any) -> dict[str, str]:
    return {
        each.name: each.slot for each in _keywords(kind) if each.is_ordinary and each.field.isa != "class"
    }


def _is_settled(state: dict[str, Any]) -> Any:
    return state.get("_squashed") or state.get("_finalized")


def _ancestors(owner: Any) -> Iterator[Any]:
    """Everything that a keyword could be inherited from, and perhaps more."""
    while (owner := owner.__dict__.get("_parent")) is not None:
        yield owner
        state = owner.__dict__
        yield from filter(None, (state.get("_role"), state.get("_play"), *(state.get("_dep_chain") or ())))


def squash(self: Any) -> None:
    state = self.__dict__
    if state["_squashed"]:
        return
    sources = {id(each): each.__dict__ for each in _ancestors(self)}.values()
    inherited = {slot for source in sources for slot, value in source.items() if value is not Sentinel}
    for name, slot, field, is_ordinary in _keywords(self.__class__):
        if not is_ordinary or slot in inherited or getattr(field, "extend", False):
            setattr(self, name, getattr(self, name))
        elif state.get(slot, Sentinel) is Sentinel:
            state[slot] = field.default() if callable(field.default) else field.default
    state["_squashed"] = True


def extend_value(self: Any, value: Any, new_value: Any, prepend: bool = False) -> Any:
    if (value is Sentinel or value == []) and (new_value is Sentinel or new_value == []):
        return []
    return _extend_value(self, value, new_value, prepend)


@functools.cache
def _validations(kind: Any) -> tuple[tuple[str, str, bool, bool, type | None], ...]:
    """For each keyword that validation concerns: whether None needs none, and the type that needs none."""
    inherits = hasattr(kind, "_get_parent_attribute")
    return tuple(
        (
            name,
            slot,
            is_ordinary and inherits and isinstance(field, attribute.FieldAttribute),
            is_ordinary and not field.required,
            None if hasattr(kind, f"_post_validate_{name}") else _UNCHANGED_BY_VALIDATION.get(field.isa),
        )
        for name, slot, field, is_ordinary in _keywords(kind)
        if kind._post_validate_object or field.always_post_validate or field.static or field.required
    )


def post_validate(original: Function, self: Any, templar: Any) -> None:
    if not HAS_DATA_TAGS:
        original(self, templar)
        return
    state, fields = self.__dict__, self.fattributes
    is_settled = _is_settled(state)
    for name, slot, is_inherited, is_optional, valid_type in _validations(self.__class__):
        if is_optional and (is_settled or not is_inherited):
            value = state.get(slot, Sentinel)
            if value is Sentinel and (default := fields[name].default) is None:
                continue
            if value is Sentinel and type(default) is valid_type:
                state[slot] = default
                continue
            if value is None or type(value) is valid_type:
                continue
            if valid_type is _Text and isinstance(value, str) and is_inert(value):
                continue
        value = self.post_validate_attribute(name, templar=templar)
        if value is not Sentinel:
            setattr(self, name, value)
    state["_finalized"] = True


def dump_attrs(original: Function, self: Any) -> Any:
    state, slots = self.__dict__, _ordinary_slots(self.__class__)
    if not _is_settled(state):
        return original(self)
    attrs = {}
    for name, _, field, _ in _keywords(self.__class__):
        if name not in slots or (value := state.get(slots[name], Sentinel)) is Sentinel:
            value = getattr(self, name)
            if field.isa == "class" and value is not None:  # From 2.20 there is no `serialize`.
                value = value.serialize() if hasattr(value, "serialize") else value.dump_attrs()
        attrs[name] = value
    return attrs


def from_attrs(original: Function, self: Any, attrs: Any) -> None:
    slots = _ordinary_slots(self.__class__)
    self.__dict__.update({slots[name]: value for name, value in attrs.items() if name in slots})
    original(self, {name: value for name, value in attrs.items() if name not in slots})


@functools.cache
def _class_property(kind: type, name: str) -> Any:
    return getattr(kind, f"_{name}")()


def get_keywords(self: Any, _owner: Any, kind: Any = None) -> Any:
    return _class_property(kind, self.name)
