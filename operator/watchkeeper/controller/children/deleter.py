"""Carries out the deletion check's verdicts. Nothing else deletes on a resource's behalf."""

import re
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

import structlog

from watchkeeper.controller.children import deletion
from watchkeeper.controller.children.deletion import Grounds
from watchkeeper.controller.executor import Run
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import UnknownKind, suppress_status
from watchkeeper.kube.objects import Obj, Ref, is_deleting
from watchkeeper.proxy.ownership import mode_of
from watchkeeper.support.errors import UserError

log = structlog.get_logger("controller")

_TRIES = 5
_NO_PATH_SEGMENT = re.compile(r"^\.\.?$|[/%]")


class Fate(Enum):
    ABSENT = auto()
    DELETED = auto()  # It was deleted by us or by someone else. Its finalizers may still hold it.
    KEPT = auto()
    FOREIGN = auto()


class Result(NamedTuple):
    fate: Fate
    reason: str = ""


def place_of(ref: Ref) -> Ref:
    """Leave the version out: content may move to another version of a kind and mean the same object."""
    return ref._replace(gvk=ref.gvk._replace(version=""))


async def look_up(client: Client, ref: Ref) -> Obj | None:
    """Find a nominated object. A forged or damaged record may give a place where none can be."""
    if not ref.name or any(map(_NO_PATH_SEGMENT.search, (ref.namespace, ref.name, *ref.gvk))):
        return None
    with suppress(UnknownKind), suppress_status(400, 405, 422):
        if (await client.discovery.resource(ref.gvk)).namespaced == bool(ref.namespace):
            return await client.find(ref)
    return None


async def delete_if_allowed(run: Run, ref: Ref, grounds: Grounds, live: Obj | None = None) -> Result:
    """`live` is the object, if the caller has just read it."""
    for _ in range(_TRIES):
        live = live or await look_up(run.session.inspector, ref)
        if live is None:
            return Result(Fate.ABSENT)
        verdict = deletion.check(live, grounds)
        run.session.ledger.mask.keep(ref.name, ref.namespace)
        if not verdict.allowed:
            return await _keep(run, ref, live, grounds, verdict)
        # Delete exactly what was judged: not a namesake, nor a version since marked keep.
        metadata = live["metadata"]
        if await run.session.client.delete(ref, uid=metadata["uid"], version=metadata["resourceVersion"]):
            run.deleted.append((ref, verdict.reason))
            log.info(f"Pruned {ref}" if grounds.release is None else f"Deleted {ref}", reason=verdict.reason)
            run.record_event("Normal", "Deleted", f"Deleted {ref}: {verdict.reason}")
            return Result(Fate.DELETED, verdict.reason)
        live = None
    raise UserError(f"{ref} changed each time that it was about to be deleted; it is tried again")


async def _keep(run: Run, ref: Ref, live: Obj, grounds: Grounds, verdict: deletion.Verdict) -> Result:
    if not verdict.is_ours:
        log.info(f"Left {ref} alone: {verdict.reason}")
        return Result(Fate.FOREIGN, verdict.reason)
    if is_deleting(live):
        return Result(Fate.DELETED, verdict.reason)
    run.kept.append((ref, verdict.reason))
    must_outlive = mode_of(live) == "keep" or run.session.policy.outlives_owner(live)
    if must_outlive and grounds.owner.is_referenced_by(live):
        await run.session.client.patch(ref, {})  # The proxy takes our reference off.
    return Result(Fate.KEPT, verdict.reason)
