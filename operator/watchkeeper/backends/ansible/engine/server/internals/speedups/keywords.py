"""Quicker access to the keywords of tasks, blocks and plays: some sixty, read and copied for each task."""

import copy
import functools
import sys
from itertools import compress, repeat
from operator import not_
from typing import Any

from ansible.playbook import attribute
from ansible.utils.sentinel import Sentinel

from ..compat import Function

_IMMUTABLE = frozenset({str, int, bool, float, type(None), type})
_CARRIED_OVER = ("_loader", "_variable_manager", "_origin", "_validated", "_finalized", "_uuid", "_ds")

_get_own = attribute.Attribute.__get__
_get_inherited = attribute.FieldAttribute.__get__


class _Slots(dict[str, str]):
    """By keyword, the attribute that holds its value. Ansible builds that name anew at each access."""

    def __missing__(self, name: str) -> str:
        return self.setdefault(name, sys.intern(f"_{name}"))


_slots = _Slots()


def assign(field: Any, owner: Any, value: Any) -> None:
    owner.__dict__[_slots[field.name]] = value
    if field.alias is not None:
        owner.__dict__[_slots[field.alias]] = value


@functools.cache
def _special_getters(kind: type) -> frozenset[str]:
    return frozenset(name.removeprefix("_get_attr_") for name in dir(kind) if name.startswith("_get_attr_"))


@functools.cache
def _inherits(kind: type) -> bool:
    return hasattr(kind, "_get_parent_attribute")


def get(field: Any, owner: Any, kind: Any = None) -> Any:
    if owner is not None and field.name not in _special_getters(owner.__class__):
        value = owner.__dict__.get(_slots[field.name], Sentinel)
        if value is not Sentinel:
            return value
        if not callable(field.default):
            return field.default
    return _get_own(field, owner, kind)


def get_or_inherit(field: Any, owner: Any, kind: Any = None) -> Any:
    if owner is not None:
        state, kind = owner.__dict__, type(owner)
        settled = state.get("_squashed") or state.get("_finalized")
        if settled or not (_inherits(kind) or field.name in _special_getters(kind)):
            value = state.get(_slots[field.name], Sentinel)
            if value is not Sentinel:
                return value
            return field.default() if callable(field.default) else field.default
        if not field.extend and _is_unset(state, _slots[field.name]) and not _special_getters(kind):
            return field.default() if callable(field.default) else field.default
    return _get_inherited(field, owner, kind)


def _is_unset(state: dict[str, Any], slot: str) -> bool:
    """Whether neither an object nor anything that it could inherit from has a value."""
    while state.get(slot, Sentinel) is Sentinel:
        for source in (state.get("_role"), state.get("_play"), *(state.get("_dep_chain") or ())):
            if source is not None and source.__dict__.get(slot, Sentinel) is not Sentinel:
                return False
        if (parent := state.get("_parent")) is None:
            return True
        state = parent.__dict__
    return False


@functools.cache
def _all_slots(kind: Any) -> tuple[str, ...]:
    return tuple(_slots[name] for name in kind.fattributes)


def copy_all(original: Function, self: Any) -> Any:
    try:
        new = type(self)()
    except RecursionError:
        return original(self)
    theirs, ours = self.__dict__, new.__dict__
    slots = _all_slots(self.__class__)
    values = list(map(theirs.get, slots, repeat(Sentinel)))
    ours.update(zip(slots, values, strict=True))
    for slot in compress(slots, map(not_, map(_IMMUTABLE.__contains__, map(type, values)))):
        if type(value := ours[slot]) in (list, dict):
            ours[slot] = value.copy()
        elif not isinstance(value, str):
            ours[slot] = copy.copy(value)
    for name in _CARRIED_OVER:
        if name in theirs:
            ours[name] = theirs[name]
    return new
