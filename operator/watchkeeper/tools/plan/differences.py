"""How two versions of an object differ, and how that is shown with no Secret value in it."""

import difflib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from watchkeeper.kube.objects import LAST_APPLIED, Obj, annotations, is_secret, without
from watchkeeper.kube.yaml.writing import dump
from watchkeeper.proxy.masking import MASK, Masker

STAMPS = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink")
_SECRET_SECTIONS = ("data", "stringData")
_PLAIN_KEY = re.compile(r"[\w-]+")


@dataclass(frozen=True)
class Difference:
    """None stands for a field that is not there."""

    path: str
    before: Any
    after: Any

    @property
    def is_edit(self) -> bool:
        """Tell whether it is shown line by line."""
        values = self.before, self.after
        return None not in values and any(map(_is_block, values))

    def edited_lines(self, context: int) -> list[str]:
        changes = list(difflib.unified_diff(_block(self.before), _block(self.after), n=context, lineterm=""))
        return ["    ..." if line[0] == "@" else f"{line[0]}   {line[1:]}" for line in changes[3:]]

    def lines(self) -> list[str]:
        """Each starts with `+`, `-`, `~` or a space."""
        if self.before is None or self.after is None:
            sign, value = ("+", self.after) if self.before is None else ("-", self.before)
            if not _is_block(value):
                return [f"{sign} {self.path}: {inline(value)}"]
            return [f"{sign} {self.path}:", *(f"{sign}   {line}" for line in _block(value))]
        if self.before == self.after:
            return [f"~ {self.path}: (a secret value changes)"]
        if not self.is_edit:
            return [f"~ {self.path}: {inline(self.before)} -> {inline(self.after)}"]
        return [f"~ {self.path}:", *self.edited_lines(context=2)]


def differences(before: Obj, after: Obj, mask: Masker) -> list[Difference]:
    """Compare first and mask afterwards, so that a changed password still shows as a change."""
    for obj in (before, after):
        learn_secrets(obj, mask)
    return [
        Difference(mask(path), *(masked_value(after, path, value, mask) for value in (old, new)))
        for path, old, new in _compare("", content_of(before), content_of(after))
    ]


def content_of(obj: Obj) -> Obj:
    """Return the object without what the API server and kubectl note for themselves."""
    metadata, notes = (
        without(obj["metadata"], "annotations", *STAMPS),
        without(annotations(obj), LAST_APPLIED),
    )
    head = {key: obj[key] for key in ("apiVersion", "kind") if key in obj}
    return head | obj | {"metadata": metadata | ({"annotations": notes} if notes else {})}


def masked_object(obj: Obj, mask: Masker) -> Obj:
    learn_secrets(obj, mask)
    return {key: masked_value(obj, key, value, mask) for key, value in content_of(obj).items()}


def masked_value(obj: Obj, path: str, value: Any, mask: Masker) -> Any:
    """Mask a part of an object. A Secret's values are hidden however short they are."""
    if value is not None and is_secret(obj) and re.split(r"[.\[]", path)[0] in _SECRET_SECTIONS:
        return dict.fromkeys(value, MASK) if isinstance(value, dict) else MASK
    return mask.deep(value)


def learn_secrets(obj: Obj, mask: Masker) -> None:
    mask.keep(str((obj.get("metadata") or {}).get("name", "")))
    if is_secret(obj):
        mask.learn(obj)


def field_path(path: str, key: str) -> str:
    return f"{path}.{key}".removeprefix(".") if _PLAIN_KEY.fullmatch(key) else f"{path}[{inline(key)}]"


def inline(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _compare(path: str, old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    old_items, new_items = _by_name(old), _by_name(new)
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _compare(field_path(path, key), old.get(key), new.get(key))
    elif old_items and new_items and _in_same_order(old_items, new_items):
        for name in old_items | new_items:
            yield from _compare(f"{path}[{name}]", old_items.get(name), new_items.get(name))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and not old_items:
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _compare(f"{path}[{index}]", *pair)
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield path, old, new


def _by_name(value: Any) -> dict[str, Any]:
    """Index a list of containers, conditions or the like. Return nothing for any other value."""
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        for key in ("name", "type"):
            named = {item[key]: item for item in value if isinstance(item.get(key), str)}
            if len(named) == len(value):
                return named
    return {}


def _in_same_order(old: dict[str, Any], new: dict[str, Any]) -> bool:
    return [name for name in old if name in new] == [name for name in new if name in old]


def _is_block(value: Any) -> bool:
    if isinstance(value, str):
        return "\n" in value.rstrip("\n")
    return isinstance(value, dict | list) and bool(value)


def _block(value: Any) -> list[str]:
    if isinstance(value, str):
        return value.split("\n")
    return dump(value).splitlines() if _is_block(value) else [inline(value)]
