"""The annotations on a resource: those with which users steer it, and those that hold its record."""

from watchkeeper.kube.objects import Obj, annotations
from watchkeeper.support.durations import parse_duration

PAUSED = "watchkeeper.dev/paused"
RECONCILE_AT = "watchkeeper.dev/reconcile-at"
SKIP_FINALIZER = "watchkeeper.dev/skip-finalizer"
RESUME_ROLLOUT = "watchkeeper.dev/resume-rollout"
PERIODS = (
    "ansible.sdk.operatorframework.io/reconcile-period",
    "ansible.operator-sdk/reconcile-period",
    "helm.sdk.operatorframework.io/reconcile-period",
)
STEERING = (PAUSED, RECONCILE_AT, SKIP_FINALIZER, *PERIODS)

# Where the record is stored. The last three annotations are those of its format 1.
RECORD_FIELD = "watchkeeper"  # In the status.
RECORD = "watchkeeper.dev/record"
RAN_ONCE = "watchkeeper.dev/ran-once"
INVENTORY = "watchkeeper.dev/inventory"
HISTORY = "watchkeeper.dev/history"
RECORDS = (RECORD, RAN_ONCE, INVENTORY, HISTORY)


def is_set(resource: Obj, key: str) -> bool:
    return annotations(resource).get(key, "").strip().lower() in ("true", "t", "1", "yes")


def period_of(resource: Obj, default: float) -> float:
    """Return the seconds between re-checks, 0 for none, or raise ValueError."""
    found = annotations(resource)
    return next((parse_duration(found[key]) for key in PERIODS if key in found), default)
