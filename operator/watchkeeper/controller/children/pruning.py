"""`prune: true`: nominates what a resource owns and its runs no longer touch."""

import structlog

from watchkeeper.controller.children.deleter import Fate, delete_if_allowed, look_up, place_of
from watchkeeper.controller.children.deletion import Grounds, Occasion
from watchkeeper.controller.executor import Run
from watchkeeper.controller.record.model import MAX_INVENTORY, Inventory
from watchkeeper.kube.errors import ApiError, KubeError, UnknownKind
from watchkeeper.kube.helm_marks import CHART
from watchkeeper.kube.objects import Obj, Ref, is_deleting, labels
from watchkeeper.proxy.ledger import Action, Ledger
from watchkeeper.proxy.ownership import Owner, mode_of, references
from watchkeeper.support.errors import UserError

log = structlog.get_logger("controller")


async def prune(run: Run, recorded: Inventory, doubt: str | None) -> None:
    """After a successful run, delete what is no longer wanted. `doubt` says why the run was not whole."""
    inventory = next_inventory(recorded, Owner.of(run.resource), run.session.ledger)
    if is_deleting(run.resource):
        await _prune_for_deletion(run, inventory)
        return
    unwanted = list(inventory.values()) if run.deselected else await _untouched(run, inventory)
    if len(inventory) - len(unwanted) > MAX_INVENTORY:
        raise UserError(
            f"`prune` keeps track of {MAX_INVENTORY} objects at most; split the resource, or turn it off"
        )
    occasion = Occasion.OWNER_DESELECTED if run.deselected else Occasion.PRUNE
    grounds = Grounds(occasion, Owner.of(run.resource), doubt=doubt)
    for ref in unwanted:
        if live := await _find(run, ref):
            await _delete(run, ref, live, grounds)


def next_inventory(old: Inventory, owner: Owner, ledger: Ledger) -> Inventory:
    """Amend the inventory with what the run has shown, whether or not it succeeded."""
    shown = {
        ref: entry.obj
        for ref, entry in ledger.objects.items()
        if entry.obj or entry.actions != {Action.WROTE}  # A write to /scale shows no object.
    }
    places = {place_of(ref) for ref in (*shown, *ledger.not_owned)}
    inventory = {uid: ref for uid, ref in old.items() if place_of(ref) not in places}
    for ref, obj in shown.items():
        is_ours = obj and owner.owns(obj) and ref.gvk.kind != "Event" and "uid" in obj["metadata"]
        if obj and is_ours and CHART not in labels(obj):  # A chart in another step removes its own objects.
            inventory[obj["metadata"]["uid"]] = ref
    return inventory


def failed_call(run: Run) -> str | None:
    """Name a call that failed although the run succeeded: what depended on it may have been left out."""
    own = run.ref.gvk.group, run.ref.namespace, run.ref.name
    for target, status in run.session.ledger.failures.items():
        if target.plural != "events" and (target.group, target.namespace, target.name) != own:
            subject = " ".join(filter(None, (target.verb, target.resource, target.name)))
            return f"the call to {subject} failed with status {status}, and the run went on"
    return None


async def _untouched(run: Run, inventory: Inventory) -> list[Ref]:
    ledger = run.session.ledger
    touched = {place_of(ref) for ref in ledger.objects}
    seen = {entry.obj["metadata"].get("uid") for entry in ledger.objects.values() if entry.obj}
    left = [ref for uid, ref in inventory.items() if uid not in seen and place_of(ref) not in touched]
    return [ref for ref in left if not await _was_mentioned(run, ref)]


async def _was_mentioned(run: Run, ref: Ref) -> bool:
    """A call that showed no whole object, such as an exec, a Table or a refused create, still wants it."""
    try:
        plural = (await run.session.client.discovery.resource(ref.gvk)).plural
    except UnknownKind:
        return False
    except KubeError:
        return True
    return run.session.ledger.was_mentioned(ref, plural)


async def _prune_for_deletion(run: Run, inventory: Inventory) -> None:
    """The garbage collector takes what has an owner reference, in the order that the user chose."""
    owner = Owner.of(run.resource)
    far = [ref for ref in inventory.values() if not owner.can_be_referenced_from(ref.namespace)]
    found = {ref: live for ref in far if (live := await _find(run, ref)) and not references(live)}
    if not found:
        return
    orphaning = run.orphaning or await _has_orphans(run, inventory)
    grounds = Grounds(Occasion.OWNER_DELETED, owner, orphaning=orphaning)
    for ref, live in found.items():
        await _delete(run, ref, live, grounds)


async def _has_orphans(run: Run, inventory: Inventory) -> bool:
    """Infer --cascade=orphan, whose finalizer is soon gone, from no child naming the owner any more."""
    owner, found = Owner.of(run.resource), False
    for uid, ref in inventory.items():
        live = await _find(run, ref) if owner.can_be_referenced_from(ref.namespace) else None
        if live and owner.is_referenced_by(live):
            return False
        found = found or bool(live and live["metadata"]["uid"] == uid and mode_of(live) != "keep")
    return found


async def _find(run: Run, ref: Ref) -> Obj | None:
    try:
        live = await look_up(run.session.inspector, ref)
    except ApiError as error:
        # The entry may be forged, or its namespace may have taken our RoleBinding with it.
        if error.status != 403:
            raise
        log.warning(f"Cannot tell whether {ref} is left to prune: {error}")
        run.kept.append((ref, "the operator may not read it"))
        return None
    if live is None:
        run.session.ledger.not_owned.add(ref)
    return live


async def _delete(run: Run, ref: Ref, live: Obj, grounds: Grounds) -> None:
    result = await delete_if_allowed(run, ref, grounds, live)
    if result.fate is Fate.FOREIGN and not grounds.owner.has_lost(live):
        run.session.ledger.not_owned.add(ref)
