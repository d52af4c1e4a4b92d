"""Carries out the ownership rules on a run's writes."""

from collections.abc import Awaitable, Callable
from urllib.parse import urlencode

import orjson

from watchkeeper.kube.objects import Obj
from watchkeeper.kube.transport import APPLY_PATCH, JSON, MERGE_PATCH, Request, Response
from watchkeeper.proxy import bodies
from watchkeeper.proxy.ownership import MARKS, MODES, OWNERSHIP, Owner, Policy, marked, mode_of
from watchkeeper.proxy.target import Target

Send = Callable[[Request, Target], Awaitable[Response]]
Peek = Callable[[Request], Awaitable[Response]]
_TRIES = 5


class Claimer:
    def __init__(self, owner: Owner, policy: Policy, send: Send, peek: Peek) -> None:
        """`send` goes into the ledger; `peek` is for looks that the run did not ask for."""
        self._owner = owner
        self._policy = policy
        self._send = send
        self._peek = peek

    async def write(self, request: Request, target: Target) -> Response:
        obj = bodies.decode(request.body, request.media_type)
        well_formed = bodies.is_object(obj)
        if well_formed and (mode := mode_of(obj)) and mode not in MODES:
            # Guessing could delete a volume that was meant to stay.
            return Response.refusal(
                422, f"annotation {OWNERSHIP} is {mode!r}; use one of: {', '.join(MODES)}"
            )
        is_apply = request.media_type == APPLY_PATCH
        if target.verb == "patch" and not is_apply:
            return await self._mend(request, target, await self._send(request, target))
        if not well_formed:
            return await self._send(request, target)

        live, created = None, True
        if target.verb != "create":
            look = await self._look(request, may_patch=is_apply)
            if not look.ok and look.status not in (403, 404):
                return look  # Writing blind could orphan the object.
            live = look.json() if look.ok else None
            created = look.status == 404 and (self._policy.on_apply or not is_apply)
        wanted = marked(
            obj, self._owner, self._policy, namespace=target.namespace, created=created, live=live
        )
        if wanted is not obj:
            request = request._replace(body=bodies.encode(wanted, request.body, request.media_type))
        response = await self._send(request, target)
        # Apply removes only what its own field manager set, so `keep` may have more to remove.
        return await self._mend(request, target, response) if is_apply else response

    async def _look(self, request: Request, *, may_patch: bool) -> Response:
        """Fetch the live object with no more permission than the write needs."""
        look = Request("GET", request.path, headers=request.headers)
        response = await self._peek(look)
        if response.status == 403 and may_patch:
            empty = look._replace(method="PATCH", query="dryRun=All", body=b"{}", content_type=MERGE_PATCH)
            response = await self._peek(empty)
        return response

    async def _mend(self, request: Request, target: Target, response: Response) -> Response:
        """Correct the marks after a patch, since only its result shows what the object asks for."""
        query = urlencode({key: value for key, value in request.params.items() if key == "fieldManager"})
        for _ in range(_TRIES):
            obj = bodies.decode(response.body, response.content_type)
            if not response.ok or not bodies.is_object(obj) or "dryRun" in request.params:
                break
            wanted = marked(obj, self._owner, self._policy, namespace=target.namespace, created=False)
            if wanted is obj:
                break
            patch = orjson.dumps(_patch_of_marks(obj["metadata"], wanted["metadata"]))
            mended = await self._send(
                Request("PATCH", request.path, query, patch, MERGE_PATCH, JSON, request.headers), target
            )
            if mended.status != 409:
                return mended._replace(status=response.status) if mended.ok else mended
            response = await self._look(request, may_patch=True)
        return response


def _patch_of_marks(old: Obj, new: Obj) -> Obj:
    patch: Obj = {"resourceVersion": old.get("resourceVersion")}
    for key in MARKS:
        if (value := new.get(key)) != old.get(key):
            patch[key] = dict.fromkeys(old.get(key) or ()) | value if isinstance(value, dict) else value
    return {"metadata": patch}
