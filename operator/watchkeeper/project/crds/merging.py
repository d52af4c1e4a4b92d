"""Merges what is generated for a CRD with what the user wrote in it. It does no I/O."""

from dataclasses import dataclass, field
from typing import Any

from watchkeeper.kube.crds import VALIDATIONS
from watchkeeper.kube.objects import Obj

ABSENT: Any = object()
UNKNOWN: Any = object()  # There is no record of what was generated before.

# Lists that merge item by item, with the key that identifies an item. A string is its own key.
_LISTS = {
    **dict.fromkeys(("versions", "additionalPrinterColumns"), "name"),
    **dict.fromkeys(("required", "shortNames", "categories"), ""),
    VALIDATIONS: "rule",
}
_WHOLE_VALUES = ("default", "example")
# The API server drops what the schema leaves out, so these come back if the user removes them.
_COLLECTIONS = ("properties", "versions")


@dataclass
class Merge:
    """A three-way merge of what was generated `before`, what is `present` in the file, and what is `new`.

    What the user wrote wins. The lists hold places, as in `versions.v1.spec.size.minimum`.
    """

    kept: list[str] = field(default_factory=list)
    disputed: list[str] = field(default_factory=list)  # Edits that were kept, though the source may differ.
    dropped: list[str] = field(default_factory=list)  # Edited by hand, and since removed or retyped.

    def value(self, before: Any, present: Any, new: Any, path: tuple[str, ...], key: str = "") -> Any:
        """`key` is the keyword that holds the value, and empty for a field or an item of a list."""
        if present in (new, before):
            return new
        if present is ABSENT:
            if before in (UNKNOWN, ABSENT) or key in _COLLECTIONS:
                return new
            if key not in _LISTS:
                return self._keep(before, present, new, path)
        if key in _LISTS and (lists := _by_name(key, before, present, new)):
            merged = list(self._mapping(*lists, path, key).values())
            return (_with_one_storage(merged, new) if key == "versions" else merged) or ABSENT
        if key == "properties" and new is ABSENT and isinstance(present, dict):
            return self._mapping(before, present, {}, path, key) or ABSENT
        if not isinstance(present, dict) or key in _WHOLE_VALUES:
            return self._keep(before, present, new, path)
        if isinstance(new, dict) and (key == "properties" or _same_shape(present, new)):
            return self._mapping(before, present, new, path, key)
        if isinstance(before, dict) and (new is ABSENT or not _same_shape(before, new)):
            self.dropped.append(_place(path))
            return new
        return self._keep(before, present, new, path)

    def _mapping(self, before: Any, present: Obj, new: Obj, path: tuple[str, ...], key: str) -> Obj:
        has_keywords = key != "properties" and key not in _LISTS
        merged = {}
        for name in present | new:
            earlier = before.get(name, ABSENT) if isinstance(before, dict) else before
            if key in _COLLECTIONS and name not in present:
                earlier = ABSENT
            is_implied = has_keywords and name in ("properties", "schema", "openAPIV3Schema")
            place = path if is_implied else (*path, name)
            sides = present.get(name, ABSENT), new.get(name, ABSENT)
            merged[name] = self.value(earlier, *sides, place, name if has_keywords else "")
        if has_keywords:
            _keep_valid(merged, present, new)
        return {name: value for name, value in merged.items() if value is not ABSENT}

    def _keep(self, before: Any, present: Any, new: Any, path: tuple[str, ...]) -> Any:
        is_addition = new is ABSENT and (before is not UNKNOWN or not _has_type(present))
        (self.kept if is_addition or new == before else self.disputed).append(_place(path))
        return present


def _by_name(key: str, before: Any, present: Any, new: Any) -> tuple[Any, Obj, Obj] | None:
    """Return the three lists as mappings, or None if the file's items can't be told apart."""

    def named(items: Any) -> Obj:
        listed = items if isinstance(items, list) else []
        return {str(item.get(_LISTS[key]) if isinstance(item, dict) else item): item for item in listed}

    if present is not ABSENT and (not isinstance(present, list) or len(named(present)) != len(present)):
        return None
    return before if before is UNKNOWN else named(before), named(present), named(new)


def _same_shape(one: Obj, other: Obj) -> bool:
    """Keywords of two schemas may be mixed only if both describe the same type of value."""
    keys = one.keys() | other.keys()
    return one.get("type") == other.get("type") and not {"properties", "additionalProperties"} <= keys


def _keep_valid(merged: Obj, present: Obj, new: Obj) -> None:
    """Undo a merge that no resource could satisfy, or that the API server would refuse."""
    required, fields = merged.get("required"), merged.get("properties")
    if isinstance(required, list):
        gone = set(present.get("properties") or ()) - set(fields if isinstance(fields, dict) else ())
        merged["required"] = [name for name in required if name not in gone] or ABSENT
    # The server validates a default, and `{}` would fail a rule or a required field that the user added.
    is_stricter = any(merged.get(key, ABSENT) != new.get(key, ABSENT) for key in (VALIDATIONS, "required"))
    if is_stricter and merged.get("default") == new.get("default") == {} and "default" not in present:
        merged["default"] = ABSENT


def _with_one_storage(versions: list[Obj], new: list[Obj]) -> list[Obj]:
    if sum(bool(version.get("storage")) for version in versions) == 1:
        return versions
    stored = {version["name"] for version in new if version.get("storage")}
    return [version | {"storage": version["name"] in stored} for version in versions]


def _has_type(value: Any) -> bool:
    return isinstance(value, dict) and "type" in value and "jsonPath" not in value


def _place(path: tuple[str, ...]) -> str:
    return ".".join(path)
