"""Names the state of a release from its revisions, and decides what to do about it. It does no I/O."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from enum import Enum, auto

from watchkeeper.backends.helm.outcome import Failed
from watchkeeper.backends.helm.release.revision import Hook, Release, Revision
from watchkeeper.kube.objects import CRD, Obj
from watchkeeper.proxy.ownership import Owner

_LOCK_EXPIRY = timedelta(minutes=6)  # By default, a helm that a person runs gives up after five.
# Any other failure, such as an outage, may pass, and is no reason to use force.
_NO_PATCH_WORKS = re.compile(r"cannot patch .* is invalid|failed to create patch", re.S)


class State(Enum):
    SETTLED = auto()  # The newest revision is deployed, or there is none.
    LOCKED = auto()  # Somebody else's helm may still be at work.
    UNINSTALLED = auto()  # Somebody began to uninstall it. The next install adopts whatever is left.
    # Helm was killed while it deployed what is still wanted, so doing that again finishes the job.
    # A rollback first would start the old pods on migrated data.
    INTERRUPTED = auto()
    REINSTALL_FAILED = auto()  # The records were lost, so the install ran over objects that are in use.
    INSTALL_FAILED = auto()
    UPGRADE_FAILED = auto()


def last_good(revisions: Sequence[Revision]) -> Revision | None:
    """Helm supersedes one revision before it marks the next as deployed, and may be killed in between."""
    for status in ("deployed", "superseded"):
        if found := [revision for revision in revisions if revision.status == status]:
            return found[-1]
    return None


def abandoned(revisions: Sequence[Revision]) -> list[Revision]:
    good = last_good(revisions)
    return [each for each in revisions if good is None or each.number > good.number]


def lock_holder(revisions: Sequence[Revision], owner: Owner | None, now: datetime) -> Revision | None:
    """Find somebody else's recent pending revision. `owner` is None if the operator marks no owners."""
    for each in abandoned(revisions):
        is_foreign = owner is not None and not each.is_owned_by(owner)
        if each.is_pending and is_foreign and now - datetime.fromisoformat(each.created) < _LOCK_EXPIRY:
            return each
    return None


def state_of(revisions: Sequence[Revision], next_inputs: str, *, locked: bool, reported: bool) -> State:
    """`next_inputs` labels what is to be deployed next. `reported` says that the status names a release."""
    good, attempts = last_good(revisions), abandoned(revisions)
    is_intact = good is None or good.status == "deployed"
    if is_intact and not attempts:
        return State.SETTLED
    if locked:
        return State.LOCKED
    if attempts and attempts[-1].is_being_uninstalled:
        return State.UNINSTALLED
    if is_intact and all(each.is_pending and each.inputs == next_inputs for each in attempts):
        return State.INTERRUPTED
    if good:
        return State.UPGRADE_FAILED
    return State.REINSTALL_FAILED if reported else State.INSTALL_FAILED


def hook_objects(hooks: Sequence[Hook]) -> list[Obj]:
    """Return the hooks' objects that may be deleted. Like Helm, we spare a CRD that a hook made."""
    return [obj for hook in hooks for obj in hook.manifest.objects if obj["kind"] != CRD.kind]


def objects_to_undo(state: State, attempts: Sequence[Release], *, killed: bool) -> list[Obj]:
    """Nominate what failed attempts may have created. The deletion check has the last word on each."""
    if state not in (State.INSTALL_FAILED, State.UPGRADE_FAILED):
        return []
    added = [obj for release in attempts for obj in release.manifest.objects if obj["kind"] != CRD.kind]
    hooks = hook_objects([hook for release in attempts for hook in release.hooks])
    # A hook that failed stays until the resource is deleted, because its logs say why.
    return added + [obj for obj in hooks if killed or obj["kind"] not in ("Job", "Pod")]


def force_for_rollback(errors: Sequence[str], asked: bool | None) -> bool | None:
    """Say whether to force the next rollback, after those that failed with `errors`. None means give up.

    Force replaces objects whole. That wipes what others have set, and is impossible for a bound PVC.
    """
    match errors:
        case []:
            return bool(asked)
        case [_]:
            return False
        case [_, second] if asked is None and _NO_PATCH_WORKS.search(second):
            return True
    return None


def failed_step(*, was_deployed: bool, was_tried: bool) -> Failed:
    """An error that came before Helm tried to store a revision is not a failed upgrade."""
    return Failed.INSTALL if not was_deployed else Failed.UPGRADE if was_tried else Failed.RECONCILE


def needs_helm_uninstall(revisions: Sequence[Revision], newest: Release | None, *, reported: bool) -> bool:
    """Helm is needed only for the delete hooks of a deployed release, or for a manifest we can't parse."""
    was_deployed = reported or last_good(revisions) or any(each.is_being_uninstalled for each in revisions)
    return bool(was_deployed and newest and (newest.has_delete_hooks or not newest.manifest.is_parsed))


def passed_pre_delete_hooks(revision: Revision, release: Release) -> bool:
    hooks = (hook for hook in release.hooks if "pre-delete" in hook.events)
    return revision.is_being_uninstalled and all(hook.phase == "Succeeded" for hook in hooks)
