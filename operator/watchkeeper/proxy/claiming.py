"""Carries out the ownership rules on a run's writes."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from urllib.parse import urlencode

import orjson

from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import suppress_status
from watchkeeper.kube.objects import Obj, annotations, is_deleting, with_metadata
from watchkeeper.kube.transport import APPLY_PATCH, JSON, MERGE_PATCH, Request, Response
from watchkeeper.proxy import bodies
from watchkeeper.proxy.ownership import (
    OWNED_BY,
    Owner,
    Policy,
    marked,
    mode_problem,
    patch_of_marks,
    without_mark,
)
from watchkeeper.proxy.target import Target

_TRIES = 5


async def stays(client: Client, owner: Owner) -> bool:
    """Ask the API server itself: a reference to an owner that is going would get the object deleted."""
    live = await client.find(owner.ref)
    return live is not None and Owner.of(live) == owner and not is_deleting(live)


@dataclass(slots=True)
class Claimer:
    owner: Owner
    policy: Policy
    send: Callable[[Request, Target], Awaitable[Response]]  # Its calls are recorded in the ledger.
    unrecorded: Client  # For reads that the run did not ask for.

    async def write(self, request: Request, target: Target) -> Response:
        obj = bodies.decode(request.body, request.media_type)
        well_formed = bodies.is_object(obj)
        if well_formed and (problem := mode_problem(obj)):
            return Response.refusal(422, problem)
        is_apply = request.media_type == APPLY_PATCH
        if target.verb == "patch" and not is_apply:
            if well_formed and obj["metadata"].get("annotations", {}) is None:
                request = _with_body(request, obj, await self._sparing_mark(request, obj))
            return await self._correct_marks(request, target, await self.send(request, target))
        if not well_formed:
            return await self.send(request, target)

        live, created = None, True
        if target.verb != "create":
            look = await self._fetch_live(request, may_patch=is_apply)
            if not look.ok and look.status not in (403, 404):
                return look  # A write that ignored the live object could drop its owner.
            live = look.json() if look.ok else None
            created = look.status == 404 and (self.policy.on_apply or not is_apply)
        wanted = await self._marked(obj, target, created=created, live=live)
        response = await self.send(_with_body(request, obj, wanted), target)
        if _may_refuse_annotations(response) and (plain := without_mark(wanted)) is not wanted:
            response = await self.send(_with_body(request, obj, plain), target)
        # Apply removes only what its own field manager set, so `keep` may have more to remove.
        return await self._correct_marks(request, target, response) if is_apply else response

    async def _sparing_mark(self, request: Request, patch: Obj) -> Obj:
        """An empty `annotations:` in a template removes them all, and our mark would be put back each time.

        The content would then always see a change, so the patch names the others one by one instead.
        """
        look = await self._fetch_live(request, may_patch=True)
        live = look.json() if look.ok else None
        if not live or OWNED_BY not in annotations(live) or not self.owner.is_referenced_by(live):
            return patch
        return with_metadata(patch, annotations=dict.fromkeys(annotations(without_mark(live))))

    async def _marked(self, obj: Obj, target: Target, *, created: bool, live: Obj | None = None) -> Obj:
        owner = self.owner
        wanted = marked(obj, owner, self.policy, namespace=target.namespace, created=created, live=live)
        adopts = not created and not owner.is_referenced_by(live or obj) and owner.is_referenced_by(wanted)
        # The reference may be missing because the owner was deleted with --cascade=orphan in mid-run.
        return obj if adopts and not await self._owner_stays() else wanted

    async def _owner_stays(self) -> bool:
        with suppress_status(403):
            return await stays(self.unrecorded, self.owner)
        return True  # A role may allow `list` and `watch` alone, and its runs must still adopt.

    async def _fetch_live(self, request: Request, *, may_patch: bool) -> Response:
        """Fetch the live object with no more permission than the write needs."""
        look = Request("GET", request.path, headers=request.headers)
        response = await self.unrecorded.transport.send(look)
        if response.status == 403 and may_patch:
            empty = look._replace(method="PATCH", query="dryRun=All", body=b"{}", content_type=MERGE_PATCH)
            response = await self.unrecorded.transport.send(empty)
        return response

    async def _correct_marks(self, request: Request, target: Target, response: Response) -> Response:
        """Correct the marks after a patch, since only its result shows what the object asks for."""
        params = request.params
        for _ in range(_TRIES):
            obj = bodies.content_of(response)
            if not response.ok or not bodies.is_object(obj) or "dryRun" in params:
                break
            wanted = await self._marked(obj, target, created=False)
            if b"ownerReferences" in request.body and self.owner.has_lost(wanted):
                wanted = without_mark(wanted)  # The run removed the reference on purpose, so it stays out.
            if wanted is obj:
                break
            query = urlencode({key: value for key, value in params.items() if key == "fieldManager"})
            patch = orjson.dumps(patch_of_marks(obj, wanted))
            corrected = await self.send(
                Request("PATCH", request.path, query, patch, MERGE_PATCH, JSON, request.headers), target
            )
            if corrected.status != 409:
                return corrected._replace(status=response.status) if corrected.ok else corrected
            response = await self._fetch_live(request, may_patch=True)
        return response


def _with_body(request: Request, given: Obj, wanted: Obj) -> Request:
    if wanted is given:
        return request
    return request._replace(body=bodies.encode(wanted, request.body, request.media_type))


def _may_refuse_annotations(response: Response) -> bool:
    """An admission policy or webhook "denied" the write, or the object's annotations are full."""
    return not response.ok and any(words in response.body for words in (b" denied ", b"metadata.annotations"))
