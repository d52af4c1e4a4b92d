"""The JSON patch from one object to another.

The jsonpatch package's diff is not used: its `move` optimisation is slow, and wrong on some nested lists.
"""

from collections.abc import Iterator
from typing import Any

from watchkeeper.kube import codec
from watchkeeper.kube.objects import Obj


def json_patch(old: Any, new: Any, path: str = "") -> Iterator[Obj]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            if key not in new:
                yield {"op": "remove", "path": _child(path, key)}
        for key, value in new.items():
            if key in old:
                yield from json_patch(old[key], value, _child(path, key))
            else:
                yield {"op": "add", "path": _child(path, key), "value": value}
    elif isinstance(old, list) and isinstance(new, list):
        yield from _list_patch(old, new, path)
    elif old != new or isinstance(old, bool) != isinstance(new, bool):  # To Python, True is 1.
        yield {"op": "replace", "path": path, "value": new}


def _list_patch(old: list[Any], new: list[Any], path: str) -> Iterator[Obj]:
    # With the common tail set aside, an insertion at the front is one operation.
    old_end, new_end = len(old), len(new)
    while old_end and new_end and _is_same(old[old_end - 1], new[new_end - 1]):
        old_end, new_end = old_end - 1, new_end - 1
    shared = min(old_end, new_end)
    for index in range(shared):
        yield from json_patch(old[index], new[index], f"{path}/{index}")
    for index in reversed(range(shared, old_end)):
        yield {"op": "remove", "path": f"{path}/{index}"}
    for index in range(shared, new_end):
        yield {"op": "add", "path": f"{path}/{index}", "value": new[index]}


def _is_same(old: Any, new: Any) -> bool:
    return bool(old == new) and codec.snapshot(old) == codec.snapshot(new)


def _child(path: str, key: str) -> str:
    return f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
