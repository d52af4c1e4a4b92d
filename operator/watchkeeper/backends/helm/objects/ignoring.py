"""Keeps the live values of the fields that `driftDetection.ignore` names. It does no I/O."""

from dataclasses import dataclass
from typing import Any

from watchkeeper.backends.helm.objects import drift, lists
from watchkeeper.backends.helm.objects.lists import FieldPath
from watchkeeper.kube.helm_marks import RELEASE_NAME, RELEASE_NAMESPACE, RESOURCE_POLICY
from watchkeeper.kube.objects import GVK, Obj, annotations, labels, with_metadata
from watchkeeper.kube.patches.pointers import Fields
from watchkeeper.project.watches.drift import DriftDetection

_MARKS = ("app.kubernetes.io/managed-by", RELEASE_NAME, RELEASE_NAMESPACE, RESOURCE_POLICY)


def keeping_ignored(rules: DriftDetection | None, wanted: Obj, live: Obj, before: Obj | None = None) -> Obj:
    """Return `wanted` with each ignored field as it is in `live`, be it absent.

    A field that neither `live` nor `before`, the previous revision, has is new, and gets the chart's value.
    """
    fields = rules.ignored_in(wanted, live) if rules else {}
    if not fields:
        return wanted
    keeper = _Keeper(GVK.of(wanted).is_built_in)
    kept: Obj = keeper.value(fields, wanted, live, wanted if before is None else before, ())
    # Without its marks an object would no longer belong to the release, or no longer be safe from deletion.
    for section, read in (("labels", labels), ("annotations", annotations)):
        if marks := {key: value for key, value in read(wanted).items() if key in _MARKS}:
            kept = with_metadata(kept, **{section: read(kept) | marks})
    return kept


@dataclass(frozen=True)
class _Keeper:
    """None stands for a value that is absent."""

    built_in: bool

    def value(self, fields: Fields, wanted: Any, live: Any, before: Any, path: FieldPath) -> Any:
        if not isinstance(fields, dict):
            return wanted if live is None and before is None else live
        if isinstance(wanted, list):
            return self._list(fields, wanted, _as(list, live), _as(list, before), path)
        if wanted is not None and not isinstance(wanted, dict):
            return wanted
        kept, live, before = dict(wanted or {}), _as(dict, live), _as(dict, before)
        for key, inner in fields.items():
            # If the chart drops a probe, its ignored timeout goes too. A label can stand by itself.
            if wanted is None and inner is True and not drift.is_map(path):
                continue
            kept[key] = self.value(inner, kept.get(key), live.get(key), before.get(key), (*path, key))
            if kept[key] is None:
                del kept[key]
        return kept if kept or wanted == {} else None

    def _list(
        self,
        fields: dict[str, Fields],
        wanted: list[Any],
        live: list[Any],
        before: list[Any],
        path: FieldPath,
    ) -> list[Any]:
        """A position is that in the chart's list. The live item may be elsewhere, as behind a sidecar."""
        keys = lists.keys_at(path) if self.built_in else lists.keys_of_custom(wanted, live)
        kept = []
        for position, item in enumerate(wanted):
            if inner := fields.get(str(position)):
                may_be_renamed = not isinstance(inner, dict) or not inner.keys().isdisjoint(keys or ())
                theirs, earlier = (
                    lists.counterpart(wanted, position, items, keys, may_be_renamed=may_be_renamed)
                    for items in (live, before)
                )
                # An item that is missing is put back whole, since it may not be valid without the field.
                if theirs is not None or inner is True:
                    item = self.value(inner, item, theirs, earlier, path)
            if item is not None or not inner:
                kept.append(item)
        if keys is None:  # In any other list, a repair keeps what others have added.
            kept += [
                item for at, item in enumerate(live) if at >= len(wanted) and fields.get(str(at)) is True
            ]
        return kept


def _as(shape: type, value: Any) -> Any:
    return value if isinstance(value, shape) else shape()
