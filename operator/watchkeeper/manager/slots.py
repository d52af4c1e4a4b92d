"""Resources hash into slots, and a table says which replica has each. There is no I/O here."""

import hashlib
import json
from collections.abc import Collection, Mapping

from watchkeeper.kube.objects import Obj, Ref, annotations, with_metadata

# Replicas of different releases must agree on the hash, the count and the table's form.
SLOTS = 512
TABLE = "watchkeeper.dev/slots-v1"

Table = Mapping[str, frozenset[int]]


def slot_of(ref: Ref) -> int:
    """The version is left out, so that a release may watch another version of the same kind."""
    name = f"{ref.gvk.group}/{ref.gvk.kind}/{ref.namespace}/{ref.name}"
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:4]) % SLOTS


def read_table(lease: Obj) -> Table:
    try:
        masks = json.loads(annotations(lease).get(TABLE, "{}"))
        return {name: _slots_in(int(mask, 16)) for name, mask in masks.items()}
    except (ValueError, TypeError, AttributeError):
        return {}  # It was edited by hand. The replicas drop their slots, and write it anew.


def with_table(lease: Obj, table: Table) -> Obj:
    masks = {name: f"{sum(1 << slot for slot in slots):x}" for name, slots in table.items() if slots}
    return with_metadata(lease, annotations=annotations(lease) | {TABLE: json.dumps(masks, sort_keys=True)})


def next_table(
    table: Table, me: str, *, alive: Collection[str], staying: Collection[str], busy: Collection[int]
) -> Table:
    """Move our own share towards an equal one, and free the slots of the dead.

    A replica takes only free slots, and gives up only those in which nothing is running.
    """
    others = {name: slots for name, slots in table.items() if name != me and name in alive}
    mine, quota = table.get(me, frozenset()), _quota(me, sorted(staying))
    if len(mine) > quota:
        mine -= frozenset(sorted(mine.difference(busy), reverse=True)[: len(mine) - quota])
    else:
        free = frozenset(range(SLOTS)).difference(mine, *others.values())
        mine |= frozenset(sorted(free)[: quota - len(mine)])
    return others | {me: mine} if mine else others


def _quota(me: str, members: list[str]) -> int:
    if me not in members:
        return 0
    each, spare = divmod(SLOTS, len(members))
    return each + (members.index(me) < spare)


def _slots_in(mask: int) -> frozenset[int]:
    return frozenset(slot for slot in range(SLOTS) if mask >> slot & 1)
