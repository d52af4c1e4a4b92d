"""`operator handback`: removes from resources what upstream's operators would never update or remove.

Those keep any condition that they don't know, so a Ready of ours would stay True whatever happened. Children,
releases and the record's annotation stay: upstream ignores our marks, and they count again if we return.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from watchkeeper.controller.annotations import RECORD_FIELD
from watchkeeper.controller.children import health
from watchkeeper.controller.children.changes import manager_of
from watchkeeper.controller.children.deletion import PRUNE
from watchkeeper.controller.finalizers import Claim, Finalizers, held_by, patch_to_release
from watchkeeper.controller.rollout import condition
from watchkeeper.controller.status import readiness
from watchkeeper.controller.status.conditions import Status
from watchkeeper.controller.status.writer import FIELD_MANAGER, ResourceGone, ResourceWriter
from watchkeeper.kube import codec
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import ApiError
from watchkeeper.kube.leases import LEASE, holder_of
from watchkeeper.kube.objects import Obj, Ref, is_deleting, labels
from watchkeeper.project.project import Project
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError

_GENERATION = "observedGeneration"


async def check_it_has_stopped(client: Client, project: Project) -> None:
    """Only the Lease shows who is at work, so an operator that elects no leader passes."""
    pod = project.pod()
    name = pod.flag("--leader-election-id") or pod.variables("").get("OPERATOR_NAME")
    try:
        leases = await client.list(LEASE, fields=f"metadata.name={name}") if name else []
    except ApiError as error:
        raise UserError(
            f"cannot tell whether Watchkeeper still runs: {error}\nPass --force if you know that it does not."
        ) from error
    for lease in leases:
        if holder_of(lease) and _manager(lease, "spec", "renewTime") == Client.field_manager:
            raise UserError(
                f"nothing was changed, because Watchkeeper still holds {Ref.of(lease)}; "
                "wait until upstream's operator has taken it, or pass --force"
            )


async def hand_back(
    client: Client, project: Project, namespace: str, *, dry_run: bool, say: Callable[[str], None]
) -> int:
    """Return the number of resources that had something of ours."""
    # Everything is listed first, so that a kind that can't be read stops the command before any write.
    resources = [
        resource
        for watch in project.watches()
        if watch.steps
        for resource in await client.list(watch.gvk, namespace)
        if is_served(watch, resource) and leftovers(resource)
    ]
    for resource in resources:
        if not dry_run:
            await _clear(client, resource)
        line = f"{Ref.of(resource)}: {', '.join(leftovers(resource))}"
        if is_deleting(resource) and PRUNE in held_by(resource):
            line += "; it is being deleted, and its children outside its namespace will stay"
        say(line)
    return len(resources)


def is_served(watch: Watch, resource: Obj) -> bool:
    """A resource outside the selector is another operator's, unless it still has this one's finalizer."""
    claims = Finalizers(watch.selector, (), (), prunes=False).claims(resource)
    return watch.selector.matches(labels(resource)) or Claim.FIRST in claims.values()


def leftovers(resource: Obj) -> list[str]:
    before = Status.of(resource)
    after = Status(codec.copied(before.fields), before.generation)
    _unmark(resource, after)
    return [
        *(f"the finalizer {name}" for name in held_by(resource) if name == PRUNE),
        *(each["type"] for each in before.conditions if each not in after.conditions),
        *(f"status.{key}" for key in before.fields if key not in after.fields),
    ]


async def _clear(client: Client, resource: Obj) -> None:
    writer = ResourceWriter(client, resource, remember=lambda *_: None, warned=set())
    with suppress(ResourceGone):
        if "status" in resource:
            await writer.edit_status(lambda status: _unmark(writer.resource, status), None)
        await writer.edit_metadata(partial(patch_to_release, [PRUNE]))


def _unmark(resource: Obj, status: Status) -> None:
    """What the content has set stays. So does RanOnce, which keeps that run from being repeated later."""
    for type_ in [each for each in readiness.TYPES if readiness.ours(status, each)]:
        status.remove_condition(type_)
    readiness.mark_resumed(status)
    condition.mark(status, None)
    if health.is_ours(status):
        status.remove_condition("Healthy")
    status.fields.pop(RECORD_FIELD, None)
    if _manager(resource, "status", _GENERATION) == FIELD_MANAGER:
        status.fields.pop(_GENERATION, None)


def _manager(obj: Obj, *path: str) -> str:
    return manager_of(obj["metadata"].get("managedFields") or [], [path])
