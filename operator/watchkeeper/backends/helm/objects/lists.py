"""Merges lists whose items have an identity, such as containers and ports. It does no I/O.

A strategic merge patch knows a port by its number alone, and so takes 443/TCP and 443/UDP for one.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

FieldPath = tuple[str, ...]
Keys = tuple[str, ...]  # The first is Kubernetes' merge key. With none, an item is its own identity.

_NAME: Keys = ("name",)
_NAMED = "containers initContainers env volumes imagePullSecrets secrets resourceClaims schedulingGates"
_KEYS: dict[FieldPath, Keys] = {
    **{(name,): _NAME for name in (*_NAMED.split(), "webhooks", "matchConditions", "variables")},
    ("spec", "ports"): ("port", "protocol"),
    ("containers", "ports"): ("containerPort", "protocol"),
    ("initContainers", "ports"): ("containerPort", "protocol"),
    ("volumeMounts",): ("mountPath",),
    ("volumeDevices",): ("devicePath",),
    ("hostAliases",): ("ip",),
    ("topologySpreadConstraints",): ("topologyKey", "whenUnsatisfiable"),
    ("metadata", "ownerReferences"): ("uid",),
    ("metadata", "finalizers"): (),
}
# Admission adds to a Pod's own tolerations, and none can be taken away. A template's are one value.
_POD_TOLERATIONS = ("spec", "tolerations")


def keys_at(path: FieldPath) -> Keys | None:
    """Return what identifies the items of a built-in kind's list, or None if the list is one value."""
    if path == _POD_TOLERATIONS:
        return ("key", "effect")
    return _KEYS.get(path[-2:], _KEYS.get(path[-1:]))


def keys_of_custom(*versions: list[Any]) -> Keys | None:
    def is_named(items: list[Any]) -> bool:
        named = all(isinstance(item, dict) and isinstance(item.get("name"), str) for item in items)
        return named and not repeats(items, _NAME)

    return _NAME if all(map(is_named, versions)) else None


def repeats(items: list[Any], keys: Keys) -> bool:
    return len({_key(item, keys[:1]) for item in items}) < len(items)


def merged(
    wanted: list[Any], live: list[Any], before: list[Any], keys: Keys, merge: Callable[[Any, Any, Any], Any]
) -> list[Any]:
    """Return the wanted items in their order, with other people's each after the item that it followed."""
    ours, theirs, earlier = (_by_identity(items, keys) for items in (wanted, live, before))
    # A port whose number was edited, or a second variable of the same name, is in the way of the chart's.
    names = {_name(item) for item in wanted} - {None} if keys == _NAME or "protocol" in keys else set()
    added: dict[object, list[Any]] = {}
    previous = None
    for identity, item in theirs.items():
        if identity in ours:
            previous = identity
        elif identity not in earlier and _name(item) not in names:
            added.setdefault(previous, []).append(item)
    result = added.get(None, [])
    for identity, item in ours.items():
        result += [merge(item, theirs.get(identity), earlier.get(identity)), *added.get(identity, ())]
    return result


def counterpart(
    wanted: list[Any], position: int, others: list[Any], keys: Keys | None, *, may_be_renamed: bool
) -> Any:
    """Return what one wanted item is in another version of the list, or None.

    If it `may_be_renamed`, that can also be an item in the same position that no wanted item stands for.
    """
    if keys is None:
        return others[position] if position < len(others) else None
    ours, theirs = list(_by_identity(wanted, keys)), _by_identity(others, keys)
    if ours[position] in theirs or not may_be_renamed:
        return theirs.get(ours[position])
    return others[position] if position < len(others) and list(theirs)[position] not in ours else None


def _by_identity(items: list[Any], keys: Keys) -> dict[object, Any]:
    """Items with equal keys, such as a variable that is set twice, are told apart by their order."""
    seen: Counter[str] = Counter()
    found: dict[object, Any] = {}
    for item in items:
        key = _key(item, keys)
        seen[key] += 1
        found[key, seen[key]] = item
    return found


def _key(item: Any, keys: Keys) -> str:
    if not isinstance(item, dict):
        return repr(item)
    return repr([item.get(key) or ("TCP" if key == "protocol" else "") for key in keys])


def _name(item: Any) -> str | None:
    return str(item["name"]) if isinstance(item, dict) and item.get("name") else None
