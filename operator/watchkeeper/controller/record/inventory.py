"""How a run changes the inventory, which `prune` starts from. No I/O."""

from watchkeeper.controller.record.model import Inventory
from watchkeeper.kube.objects import Ref
from watchkeeper.proxy.ledger import Action, Ledger
from watchkeeper.proxy.ownership import Owner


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
        if obj and owner.owns(obj) and ref.gvk.kind != "Event" and "uid" in obj["metadata"]:
            inventory[obj["metadata"]["uid"]] = ref
    return inventory


def place_of(ref: Ref) -> Ref:
    """Leave the version out: content may move to another version of a kind and mean the same object."""
    return ref._replace(gvk=ref.gvk._replace(version=""))
