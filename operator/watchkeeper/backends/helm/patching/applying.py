"""Applies patches to the text that Helm has rendered. It does no I/O."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from watchkeeper.backends.helm.objects import lists
from watchkeeper.backends.helm.objects.lists import FieldPath
from watchkeeper.backends.helm.patching.keys import Patch
from watchkeeper.backends.helm.release.manifest import Manifest
from watchkeeper.kube.helm_marks import is_hook
from watchkeeper.kube.kinds import Kinds
from watchkeeper.kube.objects import GVK, Obj, annotations, with_metadata, without
from watchkeeper.kube.patches.apply import Schema, patched
from watchkeeper.kube.transport import JSON_PATCH, STRATEGIC_PATCH
from watchkeeper.proxy import bodies
from watchkeeper.support.errors import UserError

_SOURCE_FILE = "postrenderer.helm.sh/postrender-filename"  # Helm 4 adds it, and takes it off afterwards.
_IDENTITY = ("name", "namespace")


def patch_manifest(text: str, patches: Sequence[Patch], namespace: str) -> tuple[str, list[str]]:
    """Return the new text, and the location of each patch that matched nothing. Raises UserError.

    `namespace` is the release's.
    """
    manifest = Manifest(text)
    if not manifest.is_parsed:
        raise UserError("patches can't be applied, since part of what the chart renders is not standard YAML")
    parts = [(patch.location, *part) for patch in patches for part in patch.parts()]
    unmatched, kinds = dict(enumerate(parts)), Kinds()

    def change(rendered: Obj) -> Obj | None:
        if is_hook(rendered):  # Helm 3 doesn't show its hooks, and both versions must give the same release.
            return rendered
        obj = plain = _with_annotations(rendered, without(annotations(rendered), _SOURCE_FILE))
        for number, (location, target, document) in enumerate(parts):
            place = obj["metadata"].get("namespace") or namespace if kinds[GVK.of(obj)].namespaced else ""
            if not target.matches(obj, str(place)):
                continue
            unmatched.pop(number, None)
            try:
                result = _patched(obj, json.loads(document))
            except ValueError as error:
                what = f"{obj['kind']} {obj['metadata'].get('name', '')}".strip()
                raise UserError(f"the patch at {location} can't be applied to {what}: {error}") from None
            if result is None:
                return None
            obj = result
        if obj is plain or _SOURCE_FILE not in annotations(rendered):
            return rendered if obj is plain else obj
        return _with_annotations(obj, annotations(obj) | {_SOURCE_FILE: annotations(rendered)[_SOURCE_FILE]})

    return manifest.rewritten(change), list(dict.fromkeys(part[0] for part in unmatched.values()))


def _patched(obj: Obj, patch: Obj | list[Obj]) -> Obj | None:
    """Return None for an object that the patch removes. No error quotes a value, which may be secret."""
    if isinstance(patch, dict) and patch.get("$patch") == "delete":
        return None
    result = _merged(obj, patch) if isinstance(patch, dict) else _operated_on(obj, patch)
    if not bodies.is_object(result) or not all(
        result.get(key) and isinstance(result[key], str) for key in ("apiVersion", "kind")
    ):
        raise ValueError("what it leaves lacks apiVersion, kind or well-formed metadata")
    if is_hook(result):
        raise ValueError("a patch can't make an object a hook; do that in the chart")
    return _with_annotations(result, annotations(result))


def _operated_on(obj: Obj, operations: list[Obj]) -> Any:
    # The copy separates what YAML anchors share. As in kustomize, annotations can always be added to.
    result = json.loads(json.dumps(with_metadata(obj, annotations=annotations(obj))))
    for number, operation in enumerate(operations, 1):
        word, path = operation["op"], operation["path"]
        last = path.rpartition("/")[2]
        # kustomize lets `replace` set a key that is absent, and patches written for it rely on that.
        sets_key = word == "replace" and path and last != "-" and not last.isdecimal()
        try:
            result = patched(
                result, [operation | {"op": "add"} if sets_key else operation], JSON_PATCH, Schema()
            )
        except ValueError:
            cause = {
                "test": "finds another value there, or none",
                "add": "finds no parent to put it in; add the parent, or use a strategic merge patch",
            }.get("add" if sets_key else word, "finds no such place")
            raise ValueError(f"operation {number} ({word} {path}) {cause}") from None
    return result


def _merged(obj: Obj, patch: Obj) -> Any:
    schema = _BuiltIn() if GVK.of(obj).is_built_in else Schema()
    _check_lists(patch, schema, ())
    try:
        result = patched(obj, patch, STRATEGIC_PATCH, schema)
    except (TypeError, AttributeError):
        raise ValueError("one of its `$` keys doesn't fit the object") from None
    # With a `target`, a patch's own kind and name are only there to make it look like an object.
    identity = {key: obj["metadata"][key] for key in _IDENTITY if key in obj["metadata"]}
    metadata = identity | without(result.get("metadata") or {}, *_IDENTITY)
    head = {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata}
    return head | without(result, *head)


def _check_lists(patch: Any, schema: Schema, path: FieldPath) -> None:
    """Refuse an item that would be added or dropped without a word, where the author meant to change one."""
    if isinstance(patch, dict):
        for key, value in patch.items():
            _check_lists(value, schema.property(key), (*path, key))
    if not isinstance(patch, list) or {"$patch": "replace"} in patch:
        return
    keys, name = schema.merge_keys(is_apply=False), ".".join(path)
    for item in patch:
        if keys and not (isinstance(item, dict) and keys[0] in item):
            raise ValueError(f"the items of {name} are merged by their `{keys[0]}`; give each one")
        if keys is None and isinstance(item, dict) and "$patch" in item:
            raise ValueError(f"the list {name} is replaced whole; to change one item, use a JSON patch")
        if keys:
            _check_lists(item, schema.item(), path)


@dataclass(frozen=True)
class _BuiltIn(Schema):
    """Knows the lists of Kubernetes' own kinds as a repair does, so no schema has to be fetched."""

    path: FieldPath = ()

    def property(self, name: str) -> Schema:
        return _BuiltIn(path=(*self.path, name))

    def item(self) -> Schema:
        return self

    def merge_keys(self, *, is_apply: bool) -> list[str] | None:
        keys = None if self.path[-1:] == ("tolerations",) else lists.keys_at(self.path)
        return None if keys is None else list(keys)


def _with_annotations(obj: Obj, notes: Obj) -> Obj:
    if notes:
        return with_metadata(obj, annotations=notes)
    return obj | {"metadata": without(obj["metadata"], "annotations")}
