"""How a live object differs from what the chart says. No I/O."""

import base64
from typing import Any

from watchkeeper.kube.objects import SECRET, Obj, Ref

RELEASE_NAME = "meta.helm.sh/release-name"
RELEASE_NAMESPACE = "meta.helm.sh/release-namespace"


def as_written(obj: Obj, ref: Ref, release: str, release_namespace: str) -> Obj:
    """Return the fields that Helm sets. A null says nothing, and in a patch it would delete."""
    wanted: Obj = _without_nulls({key: value for key, value in obj.items() if key != "status"})
    metadata = wanted["metadata"]
    for key in ("namespace", "resourceVersion", "uid", "creationTimestamp"):
        metadata.pop(key, None)
    if ref.namespace:
        metadata["namespace"] = ref.namespace
    metadata.setdefault("labels", {})["app.kubernetes.io/managed-by"] = "Helm"
    metadata.setdefault("annotations", {}).update(
        {RELEASE_NAME: release, RELEASE_NAMESPACE: release_namespace}
    )
    if ref.gvk == SECRET and (texts := wanted.pop("stringData", None)):
        encoded = {key: base64.b64encode(str(text).encode()).decode() for key, text in texts.items()}
        wanted["data"] = wanted.get("data", {}) | encoded
    return wanted


def differences(wanted: Obj, live: Obj) -> Obj:
    """Return the wanted fields that `live` may lack, with lists whole, as a strategic merge patch."""
    patch = {}
    for key, value in wanted.items():
        if isinstance(value, dict) and isinstance(live.get(key), dict):
            if nested := differences(value, live[key]):
                patch[key] = nested
        elif not _holds(live.get(key), value):
            patch[key] = value
    return patch


def restored(wanted: Any, live: Any) -> Any:
    """Return `live` with the wanted fields put back, for kinds whose lists the server can't merge."""
    if isinstance(wanted, dict) and isinstance(live, dict):
        return live | {key: restored(value, live.get(key)) for key, value in wanted.items()}
    if not (isinstance(wanted, list) and isinstance(live, list)):
        return wanted
    if (ours := _by_name(wanted)) and (theirs := _by_name(live)):
        return list(restored(ours, theirs).values())
    remaining = iter(live)
    if all(any(_holds(item, value) for item in remaining) for value in wanted):
        return live
    return [*map(restored, wanted, live), *wanted[len(live) :]]


def _holds(live: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return isinstance(live, dict) and not differences(wanted, live)
    if isinstance(wanted, list):
        # An empty list claims nothing: the cluster fills in an aggregated ClusterRole's rules.
        return not wanted or (
            isinstance(live, list) and len(live) == len(wanted) and all(map(_holds, live, wanted))
        )
    return bool(live == wanted)


def _by_name(items: list[Any]) -> Obj:
    named = {
        item["name"]: item for item in items if isinstance(item, dict) and isinstance(item.get("name"), str)
    }
    return named if len(named) == len(items) else {}


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
