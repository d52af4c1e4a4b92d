"""The annotations with which users steer one resource."""

import hashlib

from watchkeeper.kube import codec
from watchkeeper.kube.objects import GVK, Obj, annotations
from watchkeeper.support.durations import parse_duration

PAUSED = "watchkeeper.dev/paused"
RECONCILE_AT = "watchkeeper.dev/reconcile-at"
SKIP_FINALIZER = "watchkeeper.dev/skip-finalizer"
PERIODS = (
    "ansible.sdk.operatorframework.io/reconcile-period",
    "ansible.operator-sdk/reconcile-period",
    "helm.sdk.operatorframework.io/reconcile-period",
)
STEERING = (PAUSED, RECONCILE_AT, SKIP_FINALIZER, *PERIODS)

# These we write ourselves.
RAN_ONCE = "watchkeeper.dev/ran-once"
RAN_ONCE_FOR = "watchkeeper.dev/ran-once-for"
INVENTORY = "watchkeeper.dev/inventory"
HISTORY = "watchkeeper.dev/history"
RECORDS = (RAN_ONCE, RAN_ONCE_FOR, INVENTORY, HISTORY)


def is_set(resource: Obj, key: str) -> bool:
    return annotations(resource).get(key, "").strip().lower() in ("true", "t", "1", "yes")


def period_of(resource: Obj, default: float) -> float:
    """Return the seconds between re-checks, 0 for none, or raise ValueError."""
    found = annotations(resource)
    return next((parse_duration(found[key]) for key in PERIODS if key in found), default)


def once_marker(resource: Obj) -> str:
    """Name what `runOnce` runs once: this generation of this resource, and the request for a run."""
    metadata = resource["metadata"]
    generation = metadata.get("generation")
    if GVK.of(resource).is_built_in:  # Some have no generation; a Deployment's moves with its annotations.
        content = {key: value for key, value in resource.items() if key not in ("metadata", "status")}
        generation = hashlib.sha256(codec.snapshot(content)).hexdigest()[:16]
    return f"v1/{metadata['uid']}/{generation}/{annotations(resource).get(RECONCILE_AT, '')}"
