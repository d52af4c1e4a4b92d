"""What a handler changed, in a form that can be applied to a newer copy of the object."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from watchkeeper.controller.status.conditions import ConditionStatus, Status
from watchkeeper.kube.objects import Obj
from watchkeeper.kube.patches.merge_patch import apply_merge_patch, merge_patch

_STATUSES: dict[bool | None, ConditionStatus] = {True: "True", False: "False", None: "Unknown"}


class Edit(NamedTuple):
    before: Obj
    after: Obj

    def applied_to(self, stored: Obj) -> Obj:
        """What the handler left alone stays as stored, or takes the model's default if it is missing."""
        changes = merge_patch(self.before, self.after)
        edited: Obj = apply_merge_patch(
            _filled(stored, self.after), _with_unknown_fields(changes, self.before, stored)
        )
        return edited


class Condition(NamedTuple):
    status: bool | None
    reason: str
    message: str


class StatusEdit(NamedTuple):
    fields: Edit
    conditions: Mapping[str, Condition | None]  # None removes one.

    def apply(self, status: Status) -> None:
        status.fields = self.fields.applied_to(status.fields)
        for type_, new in self.conditions.items():
            if new is None:
                status.remove_condition(type_)
            else:
                word, generation = _STATUSES[new.status], status.generation
                status.set_condition(type_, word, new.reason, new.message, observedGeneration=generation)


def _with_unknown_fields(change: Any, before: Any, stored: Any) -> Any:
    """A changed list is replaced whole, so give its items back the fields that the model doesn't know."""
    if isinstance(change, dict) and isinstance(before, dict) and isinstance(stored, dict):
        return {
            key: _with_unknown_fields(value, before.get(key), stored.get(key))
            for key, value in change.items()
        }
    if not all(isinstance(each, list) for each in (change, before, stored)) or len(before) != len(stored):
        return change
    items: list[Any] = []
    for position, item in enumerate(change):
        origin = _origin(item, before, position if len(change) == len(before) else None)
        base = None if origin is None else stored[origin]
        if origin is not None and isinstance(base, dict) and _is_same_item(before[origin], base):
            item = Edit(before[origin], item).applied_to(base)
        items.append(item)
    return items


def _is_same_item(before: Obj, stored: Obj) -> bool:
    """The stored list may be newer than the one that was edited, with another item in this place."""
    return all(
        stored.get(key, value) == value for key, value in before.items() if isinstance(value, str | int)
    )


def _origin(item: Any, before: list[Any], position: int | None) -> int | None:
    """Return where an item was: unchanged, or under the same name, or else nameless in the same place."""
    if not isinstance(item, dict):
        return None
    same_name = [
        index
        for index, old in enumerate(before)
        if isinstance(old, dict) and old.get("name") == item.get("name")
    ]
    if same := [index for index in same_name if before[index] == item]:
        return position if position in same else same[0]
    if position in same_name:
        return position
    return same_name[0] if len(same_name) == 1 and "name" in item else None


def _filled(stored: Obj, defaults: Obj) -> Obj:
    filled = dict(stored)
    for key, value in defaults.items():
        if isinstance(value, dict) and isinstance(inner := stored.get(key, {}), dict):
            filled[key] = _filled(inner, value)
        elif value is not None:
            filled.setdefault(key, value)
    return filled
