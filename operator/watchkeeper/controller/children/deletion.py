"""The deletion check: may we delete this object, and why. It does no I/O.

Whoever can edit a resource can forge its status and its annotations, so those only nominate an object.
The proof is on the object itself. When in doubt, the answer is no.
"""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from watchkeeper.kube import helm_marks
from watchkeeper.kube.objects import CRD, GVK, Obj, annotations, is_deleting, labels
from watchkeeper.proxy.ownership import OWNERSHIP, PRIMARY, Owner, mode_of, references

PRUNE = "watchkeeper.dev/prune"  # This names both a finalizer and an annotation on a child.

_HOLD_DATA = {("", kind) for kind in ("PersistentVolumeClaim", "PersistentVolume", "Secret", "Namespace")}
_HOLD_DATA |= {(CRD.group, CRD.kind)}
# These tools keep their own list of objects, and leave an unchanged one alone, so no run touches it.
_TOOLS_BY_MARK = {
    helm_marks.RELEASE_NAME: "Helm",
    "kapp.k14s.io/identity": "kapp",
    "applyset.kubernetes.io/part-of": "a kubectl ApplySet",
}
_TOOLS_BY_FIELD_MANAGER = {
    "helm": "Helm",
    "helm-controller": "Flux",
    "kustomize-controller": "Flux",
    "argocd-controller": "Argo CD",
    "Terraform": "Terraform",
}


class Occasion(Enum):
    """What nominated an object. The value is the reason that is given when it goes."""

    PRUNE = "a whole run no longer touches it"
    OWNER_DELETED = "its owner is being deleted, and no owner reference reaches it"
    OWNER_DESELECTED = "its owner no longer matches the operator's selector"
    UNINSTALL = "its release is being uninstalled"
    STEP_REMOVED = "the step that installed its release has been removed"
    RELEASE_DESELECTED = "the resource of its release no longer matches the operator's selector"
    UPGRADE = "the release's new revision no longer has it"
    UNDO = "an install or upgrade that failed had created it"
    ROLLBACK = "a revision that did not prove healthy had created it"
    HOOK = "it is left from a run of one of the release's hooks"
    RECORD = "it is Helm's record of a revision that is no longer needed"


_OF_PRUNING = (Occasion.PRUNE, Occasion.OWNER_DELETED, Occasion.OWNER_DESELECTED)
# Nobody asked for a deletion here, and the pods of a revision that is rolled back have had time to write.
_KEEPING_DATA = (Occasion.STEP_REMOVED, Occasion.RELEASE_DESELECTED, Occasion.ROLLBACK)


@dataclass(frozen=True)
class Grounds:
    occasion: Occasion
    owner: Owner
    orphaning: bool = False  # The owner was deleted with --cascade=orphan.
    doubt: str | None = None  # Why the run was not whole and clean.
    release: tuple[str, str] | None = None  # The name and namespace of a release that is proved ours.
    deployed: bool = False  # The manifest that Helm stored for the deployed revision lists the object.
    marks: bool = True  # False if the operator is set to mark no owners.
    attempt_began: str = ""  # A timestamp by the API server's clock.
    created_in_run: bool = False


class Verdict(NamedTuple):
    allowed: bool
    reason: str
    # Unless the object is the resource's, its editor must learn nothing of it.
    is_ours: bool = True


def check(obj: Obj, grounds: Grounds) -> Verdict:
    """Judge an object as the API server has it now."""
    if not _is_ours(obj, grounds):
        return Verdict(False, "nothing on it shows that it is this resource's", is_ours=False)
    objection = _objection(obj, grounds)
    return Verdict(False, objection) if objection else Verdict(True, grounds.occasion.value)


def _is_ours(obj: Obj, grounds: Grounds) -> bool:
    owner, occasion, release = grounds.owner, grounds.occasion, grounds.release
    if occasion in _OF_PRUNING:
        return owner.owns(obj)
    if release is None or helm_marks.release_of(obj) not in (None, release):
        return False
    if occasion is Occasion.RECORD and not _is_record_of(obj, release):
        return False
    if owner.owns(obj):
        return True
    if PRIMARY in annotations(obj) or not all(_is_the_owner(each, obj, grounds) for each in references(obj)):
        return False
    # What a release had before it was taken over has no owner, and shows only Helm's own marks.
    if occasion is Occasion.HOOK:
        return helm_marks.is_hook(obj)
    if occasion is Occasion.RECORD:
        return True
    return helm_marks.release_of(obj) == release and (grounds.deployed or not grounds.marks)


def _objection(obj: Obj, grounds: Grounds) -> str | None:
    occasion = grounds.occasion
    if is_deleting(obj):
        return "it is being deleted already"
    if grounds.orphaning:
        return "its owner was deleted with --cascade=orphan"
    if mode_of(obj) == "keep":
        return f"it is annotated {OWNERSHIP}: keep"
    # Helm's policy does not cover a hook, which can run again only once its old object is gone.
    if helm_marks.is_kept_by_helm(obj) and occasion is not Occasion.HOOK:
        return f"it is annotated {helm_marks.RESOURCE_POLICY}: keep"
    if others := [each for each in references(obj) if not _is_the_owner(each, obj, grounds)]:
        return f"{others[0]['kind']} {others[0]['name']} owns it too"
    if mode_of(obj) == "shared" and not references(obj):
        return "it is shared, and its annotations name only the first of its owners"
    if occasion in _OF_PRUNING:
        return _objection_to_pruning(obj, grounds)
    if occasion in (Occasion.UNDO, Occasion.ROLLBACK) and not _was_created_by_attempt(obj, grounds):
        return "it was there before the install or upgrade that failed"
    return _objection_to_losing_data(obj) if occasion in _KEEPING_DATA else None


def _objection_to_pruning(obj: Obj, grounds: Grounds) -> str | None:
    if tool := _other_manager(obj):
        return f"{tool} manages it"
    if objection := _objection_to_losing_data(obj):
        return objection
    if grounds.doubt and grounds.occasion is Occasion.PRUNE:
        return f"the run was not whole: {grounds.doubt}"
    return None


def _objection_to_losing_data(obj: Obj) -> str | None:
    """This applies where no request of the resource's user has nominated the object."""
    gvk, asked = GVK.of(obj), annotations(obj).get(PRUNE, "").strip().lower()
    if asked not in ("", "true"):
        return f"it is annotated {PRUNE}, and not with true"
    if not asked and (gvk.group, gvk.kind) in _HOLD_DATA:
        return f'it may hold data, and is not annotated {PRUNE}: "true"'
    return None


def _is_the_owner(reference: Obj, obj: Obj, grounds: Grounds) -> bool:
    # A release outlives a restore of its resource, and its objects may still name the old UID.
    is_near = grounds.owner.can_be_referenced_from(obj["metadata"].get("namespace") or "")
    by_name = grounds.release is not None and is_near and grounds.owner.is_named_in(reference)
    return by_name or reference.get("uid") == grounds.owner.uid


def _is_record_of(obj: Obj, release: tuple[str, str]) -> bool:
    named = labels(obj).get("name"), obj["metadata"].get("namespace")
    return helm_marks.has_record_label(obj) and named == release


def _was_created_by_attempt(obj: Obj, grounds: Grounds) -> bool:
    created, began = obj["metadata"].get("creationTimestamp") or "", grounds.attempt_began
    # Timestamps count whole seconds. Within the first, only the owner's mark tells ours from a stranger's.
    in_time = bool(began) and (created > began or (created == began and grounds.owner.owns(obj)))
    return grounds.created_in_run or in_time


def _other_manager(obj: Obj) -> str | None:
    if helm_marks.has_record_label(obj):
        return "Helm"
    marks = annotations(obj).keys() | labels(obj).keys()
    managers = {entry.get("manager") for entry in obj["metadata"].get("managedFields") or ()}
    found = [tool for mark, tool in _TOOLS_BY_MARK.items() if mark in marks]
    found += [tool for manager, tool in _TOOLS_BY_FIELD_MANAGER.items() if manager in managers]
    return found[0] if found else None
