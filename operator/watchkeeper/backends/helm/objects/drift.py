"""How a live object differs from what the chart says, as the API server would see it. It does no I/O."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from watchkeeper.api import quantities
from watchkeeper.backends.helm.objects import lists
from watchkeeper.backends.helm.objects.lists import FieldPath
from watchkeeper.kube import codec
from watchkeeper.kube.helm_marks import RELEASE_NAME, RELEASE_NAMESPACE
from watchkeeper.kube.objects import GVK, SECRET, Obj, Ref, as_secret_data, without
from watchkeeper.kube.patches.merge_patch import merge_patch
from watchkeeper.kube.yaml.documents import without_nulls

# Maps whose keys the chart chooses. The API server keeps an empty text in them, and drops them when empty.
_MAPS = {"data", "binaryData", "labels", "annotations", "matchLabels", "nodeSelector", "selector"}
_MAPS |= {"limits", "requests"}
# Common fields that are not stored when false or 0. For any other, the API server is asked.
_OMITTED_WHEN_ZERO = {"hostNetwork", "hostPID", "hostIPC", "hostPort", "readOnly", "stdin", "tty", "paused"}
_OMITTED_WHEN_ZERO |= {"initialDelaySeconds", "minReadySeconds", "publishNotReadyAddresses"}
# Each holds one of several alternatives, so that a mix of two versions would be refused.
_UNIONS = {"env", "volumes", "strategy", "updateStrategy", "postStart", "preStop"}
_UNIONS |= {"livenessProbe", "readinessProbe", "startupProbe"}
_SCALES = {unit: Decimal(1000) ** power for power, unit in enumerate("num kMGTPE", -3)}
_SCALES |= {f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)}


def as_written(obj: Obj, ref: Ref, release: str, release_namespace: str) -> Obj:
    """Return the fields that Helm sets. Nulls are left out, since in a patch they would delete."""
    wanted: Obj = without_nulls(without(obj, "status"))
    stamps = "namespace", "resourceVersion", "uid", "creationTimestamp"
    metadata = wanted["metadata"] = without(wanted["metadata"], *stamps)
    if ref.namespace:
        metadata["namespace"] = ref.namespace
    metadata.setdefault("labels", {})["app.kubernetes.io/managed-by"] = "Helm"
    marks = {RELEASE_NAME: release, RELEASE_NAMESPACE: release_namespace}
    metadata.setdefault("annotations", {}).update(marks)
    if ref.gvk == SECRET and (texts := wanted.pop("stringData", None)):
        wanted["data"] = wanted.get("data", {}) | as_secret_data(texts)
    return wanted


def restored(wanted: Any, live: Any, before: Obj | None = None, *, whole_lists: bool = False) -> Any:
    """Return `live` with the wanted fields put back. It equals `live` if there is no drift.

    What only `before`, the previous revision, has is removed. With `whole_lists`, a list that has
    drifted loses other people's items.
    """
    return _Merge(_is_built_in(wanted), whole_lists).value(wanted, live, before, ())


def differences(wanted: Obj, live: Obj, before: Obj | None = None, *, whole_lists: bool = False) -> Obj:
    """Return a JSON merge patch, which is empty if there is no drift."""
    return merge_patch(live, restored(wanted, live, before, whole_lists=whole_lists))


def drifted_fields(wanted: Obj, live: Obj) -> dict[str, int]:
    """Name the fields that differ, each with a hash of its live value, which may be secret."""
    found: dict[str, int] = {}
    for path, value in _unequal(live, restored(wanted, live), ()):
        name = ".".join(path)
        found[name] = hash((found.get(name), codec.snapshot(value)))
    return found


def defeats_strategic_merge(wanted: Obj, live: Obj) -> bool:
    """Tell whether Helm's own patch could mix up a list's items, or blank what somebody filled in."""
    merge = _Merge(_is_built_in(wanted))
    merge.value(wanted, live, None, ())
    return merge.met_repeated_keys or merge.met_filled_blank


@dataclass
class _Merge:
    built_in: bool
    whole_lists: bool = False
    met_repeated_keys: bool = False
    met_filled_blank: bool = False

    def value(self, wanted: Any, live: Any, before: Any, path: FieldPath) -> Any:
        if _is_blank(wanted, path) and live and before in (None, wanted):
            self.met_filled_blank |= live != wanted
            return live
        if isinstance(wanted, dict) and isinstance(live, dict):
            return self._map(wanted, live, before if isinstance(before, dict) else {}, path)
        if isinstance(wanted, list) and isinstance(live, list):
            return self._list(wanted, live, before if isinstance(before, list) else [], path)
        return live if self.built_in and _is_same_quantity(wanted, live, path) else wanted

    def _map(self, wanted: Obj, live: Obj, before: Obj, path: FieldPath) -> Obj:
        merged = {key: value for key, value in live.items() if key in wanted or key not in before}
        for key, value in wanted.items():
            if live.get(key) is not None or not self._is_not_stored(value, (*path, key)):
                merged[key] = self.value(value, live.get(key), before.get(key), (*path, key))
        if self.built_in and path and path[-1] in _UNIONS:
            is_other_choice = merged.keys() != live.keys() or merged.get("type") != live.get("type")
            return wanted if is_other_choice else merged
        return merged

    def _list(self, wanted: list[Any], live: list[Any], before: list[Any], path: FieldPath) -> list[Any]:
        def item(ours: Any, theirs: Any, earlier: Any = None) -> Any:
            return self.value(ours, theirs, earlier, path) if isinstance(ours, dict | list) else ours

        keys = lists.keys_at(path) if self.built_in else lists.keys_of_custom(wanted, live)
        if keys is not None:
            self.met_repeated_keys |= lists.repeats(wanted, keys) or lists.repeats(live, keys)
            merged = lists.merged(wanted, live, before, keys, item)
            return wanted if self.whole_lists and merged != live else merged
        if self.built_in:
            earlier = before if len(before) == len(wanted) else [None] * len(wanted)
            holds = len(live) == len(wanted) and list(map(item, wanted, live, earlier)) == live
            return live if holds else wanted
        remaining = iter(live)
        if all(any(item(ours, theirs) == theirs for theirs in remaining) for ours in wanted):
            return live
        # With an item missing or added, a position no longer says which item is which.
        return list(map(item, wanted, live)) if len(live) == len(wanted) and not self.whole_lists else wanted

    def _is_not_stored(self, value: Any, path: FieldPath) -> bool:
        if value == []:
            return True
        if value or (len(path) > 1 and path[-2] in _MAPS):
            return False
        if value == {}:
            return path[-1] in _MAPS and (self.built_in or path[0] == "metadata")
        return self.built_in and (value == "" or path[-1] in _OMITTED_WHEN_ZERO)


def is_map(path: FieldPath) -> bool:
    """Tell whether the keys there are the chart's own, as those of labels are."""
    return bool(path) and path[-1] in _MAPS


def _is_built_in(wanted: Any) -> bool:
    return isinstance(wanted, dict) and "apiVersion" in wanted and GVK.of(wanted).is_built_in


def _is_blank(value: Any, path: FieldPath) -> bool:
    """Tell whether the chart leaves a place for somebody to fill, as an issuer fills `tls.crt`."""
    if value == "":
        return path[-2:] != ("env", "value")  # An empty variable is a setting.
    # kubebuilder's placeholder is a line break. The cluster fills in an aggregated ClusterRole's rules.
    return bool(value == [] or (value == "Cg==" and path[-1:] == ("caBundle",)))


def _is_same_quantity(wanted: Any, live: Any, path: FieldPath) -> bool:
    if wanted == live or not quantities.is_quantity(path) or path[0] in ("data", "metadata"):
        return False
    amount = _amount(wanted)
    return amount is not None and amount == _amount(live)


def _amount(quantity: Any) -> Decimal | None:
    if not (match := re.fullmatch(quantities.PATTERN, str(quantity))):
        return None
    unit = match[3] or ""
    if unit in _SCALES:
        return Decimal(match[0].removesuffix(unit)) * _SCALES[unit]
    return Decimal(match[0]) if len(unit) <= len("e-999") else None


def _unequal(live: Any, other: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    """A path has no positions, since other people's items shift them."""
    if live == other:
        return
    if isinstance(live, dict) and isinstance(other, dict):
        for key in sorted(live.keys() | other.keys()):
            yield from _unequal(live.get(key), other.get(key), (*path, key))
    elif isinstance(live, list) and isinstance(other, list) and len(live) == len(other):
        for pair in zip(live, other, strict=True):
            yield from _unequal(pair[0], pair[1], path)
    else:
        yield path, live
