"""The record of what a resource's runs have made, which `prune` starts from.

It is an annotation on the resource. Whoever may edit the resource can edit it, so it only nominates.
"""

import orjson
import structlog

from watchkeeper.controller.annotations import INVENTORY
from watchkeeper.kube.objects import GVK, Obj, Ref, annotations
from watchkeeper.proxy.ledger import Action, Ledger
from watchkeeper.proxy.ownership import Owner

log = structlog.get_logger("controller")

MAX_OBJECTS = 1500  # A resource's annotations may take 256 KiB in all.

Inventory = dict[str, Ref]  # By UID.


def next_inventory(resource: Obj, ledger: Ledger) -> Inventory:
    """Return the record with what the run has shown, whether or not it succeeded."""
    owner = Owner.of(resource)
    shown = {
        ref: entry.obj
        for ref, entry in ledger.objects.items()
        if entry.obj or entry.actions != {Action.WROTE}  # A write to /scale shows no object.
    }
    places = {place_of(ref) for ref in (*shown, *ledger.not_owned)}
    inventory = {uid: ref for uid, ref in read_inventory(resource).items() if place_of(ref) not in places}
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
    """Past twice the limit the newest are left out, since the next whole run shows those again."""
    stored: dict[str, dict[str, str]] = {}
    for uid, ref in list(inventory.items())[: 2 * MAX_OBJECTS]:
        stored.setdefault(f"{ref.gvk.api_version}/{ref.gvk.kind}", {})[f"{ref.namespace}/{ref.name}"] = uid
    return orjson.dumps({"v1": stored}, option=orjson.OPT_SORT_KEYS).decode()


def place_of(ref: Ref) -> Ref:
    """Leave the version out: content may move to another version of a kind and mean the same object."""
    return ref._replace(gvk=ref.gvk._replace(version=""))
