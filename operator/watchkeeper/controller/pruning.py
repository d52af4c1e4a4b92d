"""`prune: true`: deletes what a resource owns and its runs no longer touch.

The record of what runs have touched is an annotation on the resource. Whoever may edit the resource
can edit the record, so it only nominates: an object goes only if it says itself that it is ours.
"""

import orjson
import structlog

from watchkeeper.controller.annotations import INVENTORY
from watchkeeper.controller.backend import Run
from watchkeeper.kube.errors import ApiError, UnknownKind
from watchkeeper.kube.objects import GVK, Obj, Ref, annotations, is_deleting
from watchkeeper.proxy.ledger import Action, Ledger
from watchkeeper.proxy.ownership import Owner, Policy, mode_of, references
from watchkeeper.support.errors import UserError

log = structlog.get_logger("controller")

PRUNE = "watchkeeper.dev/prune"  # Both the finalizer, and the annotation on an object.
MAX_OBJECTS = 1500  # A resource's annotations may take 256 KiB in all.
_HOLD_DATA = {
    ("", "PersistentVolumeClaim"),
    ("", "PersistentVolume"),
    ("", "Secret"),
    ("", "Namespace"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
}

Inventory = dict[str, Ref]  # By UID.


async def prune(run: Run, policy: Policy) -> list[Ref]:
    """After a whole, successful run, delete what is no longer wanted, and return it."""
    owner, ledger = Owner.of(run.resource), run.session.ledger
    inventory = next_inventory(run.resource, ledger)
    if len(inventory) > MAX_OBJECTS:
        raise UserError(
            f"`prune` keeps track of {MAX_OBJECTS} objects at most; split the resource, or turn it off"
        )
    if is_deleting(run.resource):
        if "orphan" in run.resource["metadata"].get("finalizers", ()):
            return []
        unwanted = inventory
    else:
        touched = {_place(ref) for ref in ledger.objects}
        seen = {entry.obj["metadata"].get("uid") for entry in ledger.objects.values() if entry.obj}
        unwanted = {
            uid: ref for uid, ref in inventory.items() if uid not in seen and _place(ref) not in touched
        }

    pruned = []
    for uid, ref in unwanted.items():
        if not is_deleting(run.resource) and await _was_tried(run, ref):
            continue
        live = await _find(run, ref)
        if live is None or live["metadata"]["uid"] != uid or not may_prune(live, owner, policy):
            continue
        if is_deleting(run.resource) and references(live):
            continue  # The garbage collector takes it, in the order that the user chose.
        # The version guards against a `keep` that is added at this very moment.
        if await run.session.client.delete(ref, uid=uid, version=live["metadata"]["resourceVersion"]):
            log.info(f"Pruned {ref}")
            pruned.append(ref)
    return pruned


def may_prune(obj: Obj, owner: Owner, policy: Policy) -> bool:
    if not owner.owns(obj) or is_deleting(obj) or mode_of(obj) == "keep" or policy.outlives_owner(obj):
        return False
    if any(reference["uid"] != owner.uid for reference in references(obj)):
        return False
    if mode_of(obj) == "shared" and not references(obj):
        return False  # Annotations name only its first owner, so there may be more.
    gvk, asked = GVK.of(obj), annotations(obj).get(PRUNE, "").strip().lower()
    return asked == "true" or (not asked and (gvk.group, gvk.kind) not in _HOLD_DATA)


def next_inventory(resource: Obj, ledger: Ledger) -> Inventory:
    """Return the record with what the run has shown, whether or not it succeeded."""
    owner = Owner.of(resource)
    shown = {
        ref: entry.obj
        for ref, entry in ledger.objects.items()
        if entry.obj or entry.actions != {Action.WROTE}  # A write to /scale shows no object.
    }
    places = {_place(ref) for ref in shown}
    inventory = {uid: ref for uid, ref in read_inventory(resource).items() if _place(ref) not in places}
    for ref, obj in shown.items():
        if obj and owner.owns(obj) and ref.gvk.kind != "Event" and "uid" in obj["metadata"]:
            inventory[obj["metadata"]["uid"]] = ref
    return inventory


def read_inventory(resource: Obj) -> Inventory:
    try:
        stored = orjson.loads(annotations(resource).get(INVENTORY) or '{"v1": {}}')["v1"]
        return {
            str(uid): Ref(GVK.parse(*kind.rsplit("/", 1)), *place.split("/", 1))
            for kind, objects in stored.items()
            for place, uid in objects.items()
            if not place.endswith("/")
        }
    except (ValueError, TypeError, KeyError, AttributeError):
        log.warning(f"The annotation {INVENTORY} is damaged, so what it listed is not pruned")
        return {}


def encode_inventory(inventory: Inventory) -> str:
    stored: dict[str, dict[str, str]] = {}
    for uid, ref in list(inventory.items())[:MAX_OBJECTS]:
        stored.setdefault(f"{ref.gvk.api_version}/{ref.gvk.kind}", {})[f"{ref.namespace}/{ref.name}"] = uid
    return orjson.dumps({"v1": stored}, option=orjson.OPT_SORT_KEYS).decode()


def _place(ref: Ref) -> tuple[str, str, str, str]:
    """A role may move to another version of a kind and still mean the same object."""
    return ref.gvk.group, ref.gvk.kind, ref.namespace, ref.name


async def _was_tried(run: Run, ref: Ref) -> bool:
    """A call that showed no object, such as an exec or a failure that the run ignored, still wants it."""
    try:
        plural = (await run.session.client.discovery.resource(ref.gvk)).plural
    except UnknownKind:
        return False
    return any(
        (target.group, target.plural) == (ref.gvk.group, plural)
        and target.namespace in ("", ref.namespace)
        and (target.name == ref.name if target.name else status >= 400)
        for target, status in run.session.ledger.calls.items()
    )


async def _find(run: Run, ref: Ref) -> Obj | None:
    try:
        return await run.session.client.find(ref)
    except UnknownKind:
        return None
    except ApiError as error:
        if error.status == 403 and is_deleting(run.resource) and ref.namespace == run.ref.namespace:
            return None  # A namespace that is being deleted takes our RoleBinding with it.
        raise
