"""Repairs children's owner references, which a restore drops and a change of API version outdates."""

from collections.abc import Iterable

import structlog

from watchkeeper.controller.children.deleter import look_up
from watchkeeper.controller.executor import Run
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import ApiError, KubeError
from watchkeeper.kube.objects import Obj, Ref, is_deleting
from watchkeeper.proxy.claiming import stays
from watchkeeper.proxy.ledger import Action
from watchkeeper.proxy.ownership import Owner, Policy, marked, patch_of_marks, references

log = structlog.get_logger("controller")

_TRIES = 5


async def repair_seen(run: Run, shared: Policy) -> None:
    """Repair the children that the run has seen. The step that changed one says how it is marked."""
    owner, client = Owner.of(run.resource), run.session.client
    by_step = {step.name: step.policy for step in run.steps if step.name}
    for ref, entry in list(run.session.ledger.objects.items()):
        policy = by_step.get(entry.step, shared)
        if entry.obj is None or (wanted := _repaired(entry.obj, owner, policy)) is entry.obj:
            continue
        matters = references(wanted) != references(entry.obj)
        # The annotation alone is not worth a write to an object that the content only reads.
        if not matters and Action.WROTE not in entry.actions:
            continue
        try:
            await _write(client, run.session.inspector, owner, policy, entry.obj)
        except KubeError as error:  # The content has done its work, so this fails no run.
            if matters:
                message = f"Cannot own {ref}, so it may outlive this resource: {error}"
                log.warning(message)
                run.record_event("Warning", "NotOwned", message)


async def repair_recorded(client: Client, owner: Owner, policy: Policy, recorded: Iterable[Ref]) -> None:
    """Repair the children that no run shows, such as those of a `runOnce` resource."""
    for ref in recorded:
        try:
            live = await look_up(client, ref) if owner.can_be_referenced_from(ref.namespace) else None
            if live and references(_repaired(live, owner, policy)) != references(live):
                await _write(client, client, owner, policy, live)
        except ApiError as error:
            log.warning(f"Cannot check the owner reference of {ref}: {error}")


def _repaired(obj: Obj, owner: Owner, policy: Policy) -> Obj:
    if is_deleting(obj) or not (owner.is_referenced_by(obj) or owner.has_lost(obj)):
        return obj
    namespace = obj["metadata"].get("namespace") or ""
    return marked(obj, owner, policy, namespace=namespace, created=False, live=obj)


async def _write(client: Client, inspector: Client, owner: Owner, policy: Policy, obj: Obj) -> None:
    ref = Ref.of(obj)
    for tries_left in reversed(range(_TRIES)):
        wanted = _repaired(obj, owner, policy)
        adopts = owner.is_referenced_by(wanted) and not owner.is_referenced_by(obj)
        if wanted is obj or (adopts and not await stays(inspector, owner)):
            return
        try:
            await client.patch(ref, patch_of_marks(obj, wanted))
        except ApiError as error:
            if error.status not in (404, 409) or not tries_left:
                raise
            if (live := await inspector.find(ref)) is None:
                return
            obj = live
        else:
            if adopts:
                log.info(f"{ref} had lost its owner reference, and is owned again")
            return
