"""`keepPreviousSpec`: the last spec that ended as done. No I/O."""

from watchkeeper.controller.record.model import PreviousSpec, Record
from watchkeeper.kube import codec
from watchkeeper.kube.objects import Obj
from watchkeeper.project.watches.model import Watch

MAX_BYTES = 64 * 1024  # A quarter of what all annotations of an object may take.


def to_keep(watch: Watch, resource: Obj) -> tuple[PreviousSpec | None, str]:
    """Return what to store after a done run, and why that is nothing if it should have been the spec."""
    if not watch.keep_previous_spec:
        return None, ""
    spec = found if isinstance(found := resource.get("spec"), dict) else {}
    if (size := len(codec.snapshot(spec))) > MAX_BYTES:  # An older spec must not pass for this one.
        return None, (
            f"its spec takes {size:,} bytes and `keepPreviousSpec` keeps {MAX_BYTES:,} at most, "
            "so later runs get no previous spec; move large values into a ConfigMap"
        )
    return PreviousSpec(resource["metadata"]["name"], spec), ""


def for_run(watch: Watch, resource: Obj, record: Record) -> Obj | None:
    """Return the run's own copy. A restore keeps the name, and a copy under another name has no past."""
    kept = record.previous_spec
    if not watch.keep_previous_spec or kept is None or kept.name != resource["metadata"]["name"]:
        return None
    return codec.copied(kept.spec)
