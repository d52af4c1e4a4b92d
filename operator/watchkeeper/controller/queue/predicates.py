"""Which changes to a resource itself call for a run. No I/O."""

from watchkeeper.controller.annotations import RECORDS, SKIP_FINALIZER, STEERING, is_set
from watchkeeper.controller.children.changes import changed_fields, field_names, fingerprint, manager_of
from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.controller.record import restart
from watchkeeper.controller.record.storage import read_record
from watchkeeper.controller.status import readiness
from watchkeeper.controller.status.conditions import Status
from watchkeeper.kube.objects import Obj, Ref, annotations, is_deleting, labels, version_of, without
from watchkeeper.project.watches.model import Watch


def cause_of_change(watch: Watch, old: Obj | None, new: Obj, *, listed: bool) -> Cause | None:
    if watch.is_deselected(new) and not (old and watch.is_deselected(old)):
        return Cause(Reason.DESELECTED)
    if old is None or old["metadata"]["uid"] != new["metadata"]["uid"]:
        return cause_on_first_sight(watch, new) if listed and old is None else Cause(Reason.CREATED)
    if is_deleting(new) and not is_deleting(old):
        return Cause(Reason.DELETED)
    if watch.is_deselected(old) and not watch.finalizes(new):
        return Cause(Reason.CREATED)
    if any(annotations(old).get(key) != annotations(new).get(key) for key in STEERING):
        return Cause(Reason.REQUESTED)

    generation = new["metadata"].get("generation")
    new_generation = generation != old["metadata"].get("generation")
    if generation is not None and not new_generation and not watch.watch_annotations_changes:
        return None
    paths = changed_fields(fingerprint(old), fingerprint(new))
    if generation is not None:
        noise = "metadata", "status"
        paths = [path for path in paths if path[0] not in noise or path[:2] == ("metadata", "annotations")]
    if not paths and (not new_generation or watch.gvk.is_built_in):
        return None
    manager = manager_of(new["metadata"].get("managedFields") or [], paths)
    # A new generation always runs, even if our own run made it: Ready must catch up with it.
    version = 0 if new_generation else version_of(new)
    return Cause(Reason.UPDATED, Ref.of(new), version, field_names(paths), manager)


def wake_up_call(old: Obj, new: Obj) -> Cause | None:
    """Return a cause if the labels or annotations changed. It counts only for a resource that waits."""
    before, after = ((labels(each), without(annotations(each), *RECORDS)) for each in (old, new))
    return None if before == after else Cause(Reason.READ_CHANGED, Ref.of(new), version_of(new))


def is_superseded(old: Obj, new: Obj | None) -> bool:
    """Tell whether a run that started from `old` works on something that is no longer wanted."""
    keys = ("uid", "generation", "deletionTimestamp")
    if new is None or (is_deleting(new) and is_set(new, SKIP_FINALIZER)):
        return True
    return any(old["metadata"].get(key) != new["metadata"].get(key) for key in keys)


def cause_on_first_sight(watch: Watch, resource: Obj) -> Cause:
    """Read the cause from what is stored, for a resource that existed before this replica saw it."""
    if watch.finalizes(resource):
        return Cause(Reason.DELETED if is_deleting(resource) else Reason.DESELECTED)
    has_status = watch.manage_status and "generation" in resource["metadata"]
    if not has_status or readiness.is_settled(resource):
        now = restart.subject_of(resource)
        last = read_record(resource).history.last
        if last is None or last.subject.uid != now.uid or last.subject.covers(now):
            return Cause(Reason.STARTUP)
        return Cause(Reason.REQUESTED if last.subject.generation == now.generation else Reason.UPDATED)
    tried = readiness.generation_last_tried(resource)
    if tried is None:
        return Cause(Reason.CREATED)
    if tried != resource["metadata"]["generation"]:
        return Cause(Reason.UPDATED)
    # A change that it waits for may have come meanwhile, so it must not queue behind mere re-checks.
    return Cause(Reason.REQUEUE if readiness.shows_a_wait(Status.of(resource)) else Reason.RETRY)
