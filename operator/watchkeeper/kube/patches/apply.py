"""Applies a patch of any type as the API server would, for an object that the server has not stored."""

from dataclasses import dataclass, field
from typing import Any

import jsonpatch

from watchkeeper.kube.objects import GVK, Obj
from watchkeeper.kube.patches.merge_patch import apply_merge_patch
from watchkeeper.kube.transport import APPLY_PATCH, JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH

_ORDER, _REMOVE = "$setElementOrder/", "$deleteFromPrimitiveList/"


@dataclass(frozen=True)
class Schema:
    """A place in an OpenAPI v3 document. Where nothing is known, maps merge and lists are replaced."""

    node: Obj = field(default_factory=dict)
    definitions: Obj = field(default_factory=dict)

    @classmethod
    def of(cls, gvk: GVK, document: Obj) -> "Schema":
        definitions = (document.get("components") or {}).get("schemas") or {}
        for node in definitions.values():
            if gvk._asdict() in node.get("x-kubernetes-group-version-kind", ()):
                return cls(node, definitions)
        return cls()

    def property(self, name: str) -> "Schema":
        named = (self.node.get("properties") or {}).get(name)
        return self._at(named or self.node.get("additionalProperties"))

    def item(self) -> "Schema":
        return self._at(self.node.get("items"))

    def merge_keys(self, *, is_apply: bool) -> list[str] | None:
        """Return what identifies a list's items: no keys for a set, and None for a list that is replaced."""
        if is_apply and (list_type := self.node.get("x-kubernetes-list-type")):
            return None if list_type == "atomic" else list(self.node.get("x-kubernetes-list-map-keys") or ())
        if "merge" not in self.node.get("x-kubernetes-patch-strategy", ""):
            return None
        return [key] if (key := self.node.get("x-kubernetes-patch-merge-key")) else []

    def _at(self, node: Any) -> "Schema":
        node = node if isinstance(node, dict) else {}
        reference = (node.get("allOf") or [node])[0].get("$ref", "")
        return Schema(self.definitions.get(reference.rpartition("/")[2], {}) | node, self.definitions)


def patched(obj: Obj, patch: Any, media_type: str, schema: Schema) -> Any:
    """Raises ValueError for a patch that can't be applied."""
    if media_type == JSON_PATCH and isinstance(patch, list):
        try:
            return jsonpatch.apply_patch(obj, patch)
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError) as error:
            raise ValueError("the JSON patch does not fit the planned object") from error
    if media_type == MERGE_PATCH and isinstance(patch, dict):
        return apply_merge_patch(obj, patch)
    if media_type in (STRATEGIC_PATCH, APPLY_PATCH) and isinstance(patch, dict):
        return _merged(obj, patch, schema, media_type == APPLY_PATCH)
    raise ValueError(f"the body is not a patch of the type {media_type}")


def without_dropped(value: Any, earlier: Any, later: Any, schema: Schema) -> Any:
    """Remove what `earlier` has and `later` lacks, as server-side apply does with a manager's fields."""
    if isinstance(value, dict) and isinstance(earlier, dict):
        later, kept = later if isinstance(later, dict) else {}, dict(value)
        for key in earlier.keys() & value.keys():
            kept[key] = without_dropped(value[key], earlier[key], later.get(key), schema.property(key))
            if key not in later and (not kept[key] or kept[key] is value[key]):
                del kept[key]
        return kept
    keys = schema.merge_keys(is_apply=True)
    if keys is None or not (isinstance(value, list) and isinstance(earlier, list)):
        return value
    items = []
    for item in value:
        was, stays = _match(item, earlier, keys), _match(item, later or [], keys)
        if was is None:
            items.append(item)
        elif stays is not None:
            items.append(without_dropped(item, was, stays, schema.item()))
    return items


def _merged(value: Any, patch: Any, schema: Schema, is_apply: bool) -> Any:
    if isinstance(patch, list):
        return _merged_list(value if isinstance(value, list) else [], patch, schema, is_apply)
    if not isinstance(patch, dict):
        return patch
    is_atomic = is_apply and schema.node.get("x-kubernetes-map-type") == "atomic"
    base = value if isinstance(value, dict) and patch.get("$patch") != "replace" and not is_atomic else {}
    merged = {key: item for key, item in base.items() if key in patch.get("$retainKeys", base)}
    for key, change in patch.items():
        if change is None or (isinstance(change, dict) and change.get("$patch") == "delete"):
            merged.pop(key, None)
        elif not key.startswith(("$patch", "$retainKeys", _ORDER, _REMOVE)):
            merged[key] = _merged(merged.get(key), change, schema.property(key), is_apply)
    for key in merged.keys() & {name.partition("/")[2] for name in patch if name.startswith("$")}:
        keys = schema.property(key).merge_keys(is_apply=False) or []
        items = [item for item in merged[key] if item not in patch.get(_REMOVE + key, ())]
        merged[key] = _ordered(items, patch.get(_ORDER + key, []), keys)
    return merged


def _merged_list(items: list[Any], patch: list[Any], schema: Schema, is_apply: bool) -> list[Any]:
    keys = schema.merge_keys(is_apply=is_apply)
    changes = [change for change in patch if change != {"$patch": "replace"}]
    if keys is None or len(changes) < len(patch):
        return changes
    kept = list(items)
    named: list[Any] = []
    for change in changes:
        old = _match(change, kept, keys)
        if isinstance(change, dict) and change.get("$patch") == "delete":
            kept = [item for item in kept if item is not old]
            continue
        new = _merged(old, change, schema.item(), is_apply)
        if old is None:
            # Like the API server: a strategic merge puts a new item after the last that it named.
            after = next((index + 1 for index, item in enumerate(kept) if named and item is named[-1]), 0)
            kept.insert(len(kept) if is_apply else after, new)
        else:
            kept = [new if item is old else item for item in kept]
        named.append(new)
    return kept


def _ordered(items: list[Any], order: list[Any], keys: list[str]) -> list[Any]:
    first = [item for wanted in order if (item := _match(wanted, items, keys)) is not None]
    return first + [item for item in items if item not in first]


def _match(wanted: Any, items: list[Any], keys: list[str]) -> Any:
    """Find an item. A key that one side leaves to its default doesn't count, but 53/UDP is never 53/TCP."""
    for item in items:
        if keys and isinstance(item, dict) and isinstance(wanted, dict):
            filled = {"protocol": "TCP"} | item
            shared = [key for key in keys if key in filled and key in wanted]
            if shared and all(filled[key] == wanted[key] for key in shared):
                return item
        elif item == wanted:
            return item
    return None
