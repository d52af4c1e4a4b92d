"""JSON merge patches (RFC 7386), in which null removes a key and a list is replaced whole."""

from typing import Any

from watchkeeper.kube.objects import Obj


def merge_patch(old: Obj, new: Obj) -> Obj:
    patch: Obj = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        if value == (before := old.get(key)):
            continue
        if not (isinstance(value, dict) and isinstance(before, dict)):
            patch[key] = value
        elif nested := merge_patch(before, value):
            patch[key] = nested
    return patch


def apply_merge_patch(target: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    base = target if isinstance(target, dict) else {}
    merged = base | {key: apply_merge_patch(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if value is not None or key not in patch}
