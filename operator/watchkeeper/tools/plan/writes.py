"""Turns each write into a dry run, and keeps its result for the calls that follow."""

from dataclasses import replace
from typing import Self

import orjson

from watchkeeper.kube.objects import Obj, with_metadata, without
from watchkeeper.kube.patches.apply import Schema, patched, without_dropped
from watchkeeper.kube.patches.merge_patch import apply_merge_patch, merge_patch
from watchkeeper.kube.transport import APPLY_PATCH, MERGE_PATCH, STRATEGIC_PATCH, Request, Response
from watchkeeper.proxy import bodies
from watchkeeper.tools.plan import creating
from watchkeeper.tools.plan.creating import Refused, accepted, is_protobuf, object_in, with_identity
from watchkeeper.tools.plan.differences import STAMPS, content_of
from watchkeeper.tools.plan.reads import View, scale_of, without_params
from watchkeeper.tools.plan.state import Planned, answer

_IDENTITY = ("uid", "resourceVersion", "creationTimestamp")
_TRIES = 5


class WritableView(View):
    """A view that also takes writes, which change the plan's state and never the cluster."""

    async def write(self, request: Request) -> Response:
        """Raises Refused where the API server would refuse."""
        verbs = {"create": self._create, "delete": self._delete, "deletecollection": self._delete_all}
        return await verbs.get(self.target.verb, self._change)(request)

    @property
    def _path(self) -> str:
        return self.resource.path(self.target.namespace, self.target.name)

    def _at(self, **changes: str) -> Self:
        return replace(self, target=self.target._replace(**changes))

    async def _create(self, request: Request) -> Response:
        sent = object_in(request)
        key = self.key._replace(name=str(sent["metadata"].get("name") or ""))
        earlier = self.state.get(key)
        is_unchecked = key.name and await self.kinds.why_no_dry_run(self.target)
        if (earlier or is_unchecked) and await self._at(name=key.name)._find():
            return key.refusal(409, "AlreadyExists", "already exists")
        obj, unverified = await creating.try_creating(self, request, replaces=bool(earlier))
        written = _unstamped(obj) if is_protobuf(request) else creating.with_encoded_data(sent)
        key = key._replace(name=obj["metadata"]["name"])
        live = earlier.live if earlier else None
        self.state[key] = Planned(live, obj, written=written, unverified=unverified)
        return answer(obj, 201)

    async def _change(self, request: Request) -> Response:
        key, is_apply = self.key, request.media_type == APPLY_PATCH and not self.target.subresource
        planned = await self._find()
        if planned is None and not is_apply:
            return key.not_found()
        if planned is None:
            creation = with_identity(without_params(request, "force"), name=self.target.name)
            response = await self._create(creation)
        elif self.target.subresource == "scale":
            return await self._scale(request, planned)
        else:
            planned = await self._changed(request, planned)
            if key in self.state or content_of(planned.latest) != content_of(planned.live or planned.latest):
                self.state[key] = planned  # Otherwise the API server can judge the next write by itself.
            response = answer(planned.latest)
        if is_apply and (kept := self.state.get(key)):
            applied = {request.params.get("fieldManager", ""): creating.with_encoded_data(object_in(request))}
            self.state[key] = replace(kept, applied=kept.applied | applied)
        return response

    async def _delete(self, request: Request) -> Response:
        """An object is gone at once, whatever its finalizers, so that nothing waits for it."""
        key, planned = self.key, await self._find()
        if planned is None:
            return key.not_found()
        if not planned.is_new and not planned.unverified:
            accepted(await self.dry_run.send(request))
        self.state[key] = replace(planned, deleted=True)
        details = {"name": key.name, "group": key.group, "kind": key.plural}
        details["uid"] = planned.latest["metadata"].get("uid", "")
        return answer(
            {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "details": details}
        )

    async def _delete_all(self, request: Request) -> Response:
        found = accepted(await self._list(Request("GET", request.path, request.query)))
        for item in found["items"]:
            one = self._at(name=item["metadata"]["name"])
            await one._delete(Request("DELETE", one._path))
        return answer(found)

    async def _find(self) -> Planned | None:
        if planned := self.state.get(self.key):
            return None if planned.deleted else planned
        live = await self._live()
        return Planned(live, live, unverified=await self.kinds.why_no_dry_run(self.target)) if live else None

    async def _live(self) -> Obj | None:
        if self.kinds.is_only_planned(self.target):
            return None
        response = await self.dry_run.send(Request("GET", self._path))
        return None if response.status == 404 else accepted(response)

    async def _changed(self, request: Request, planned: Planned) -> Planned:
        current = planned.latest
        if self.key not in self.state and not planned.unverified:
            return replace(planned, latest=accepted(await self.dry_run.send(request)))
        if self.target.subresource:
            if is_protobuf(request):
                raise Refused(
                    Response.refusal(415, "a plan can't read a planned object's status from protobuf")
                )
            wanted = await self._wanted(request, planned)
            return replace(planned, latest=_with_status_of(current, wanted))

        if planned.written is not None:
            planned = await self._created_again(request, planned, planned.written)
        elif planned.unverified:
            planned = replace(planned, latest=await self._wanted(request, planned))
        else:
            planned = replace(planned, latest=accepted(await self._on_live(request, planned)))
        identity = {name: current["metadata"][name] for name in _IDENTITY if name in current["metadata"]}
        latest = with_metadata(planned.latest, **identity)
        if "status" in self.resource.subresources:
            latest = _with_status_of(latest, current)
        return replace(planned, latest=latest)

    async def _on_live(self, request: Request, planned: Planned) -> Response:
        """Send the sum of the planned writes as a change to the live object, which may have changed."""
        if request.method != "PUT":
            wanted = await self._wanted(request, planned)
            patch = merge_patch(_unstamped(planned.live or wanted), _unstamped(wanted))
            request = creating.carrying(without_params(request, "force"), patch)._replace(
                content_type=MERGE_PATCH
            )
            return await self.dry_run.send(request)
        for _ in range(_TRIES):  # Another controller may write between our look and the dry run.
            live = await self._live() or planned.latest
            version = live["metadata"]["resourceVersion"]
            response = await self.dry_run.send(with_identity(request, resourceVersion=version))
            if response.status != 409:
                break
        return response

    async def _created_again(self, request: Request, planned: Planned, written: Obj) -> Planned:
        """The API server has no such object to change, so it is asked to create the result."""
        if not is_protobuf(request):
            # What the last dry run made up, such as a cluster IP or a Job's selector, must not be sent back.
            change = merge_patch(planned.latest, await self._wanted(request, planned))
            written = _unstamped(apply_merge_patch(written, change))
            written["apiVersion"] = self.resource.gvk.api_version
            request = creating.carrying(without_params(request, "force"), written)
        request = with_identity(request, name=self.target.name, resourceVersion="")
        obj, unverified = await creating.try_creating(self, request, replaces=bool(planned.live))
        old_uid, new_uid = (each["metadata"]["uid"].encode() for each in (planned.latest, obj))
        obj = orjson.loads(answer(obj).body.replace(new_uid, old_uid))
        written = _unstamped(obj) if is_protobuf(request) else written
        return replace(planned, latest=obj, written=written, unverified=unverified)

    async def _wanted(self, request: Request, planned: Planned) -> Obj:
        """Work out the object that an update or a patch asks for."""
        if request.method == "PUT":
            return creating.with_encoded_data(object_in(request))
        current, patch = planned.latest, bodies.decode(request.body, request.media_type)
        needs_schema = request.media_type in (STRATEGIC_PATCH, APPLY_PATCH)
        schema = await self.kinds.schema(self.resource.gvk) if needs_schema else Schema()
        if request.media_type == APPLY_PATCH and not self.target.subresource:
            patch = creating.with_encoded_data(object_in(request))
            if earlier := planned.applied.get(request.params.get("fieldManager", "")):
                kept = {"metadata": {"name": "", "namespace": ""} | patch["metadata"]}
                current = without_dropped(current, earlier, patch | kept, schema)
            elif not planned.is_new and not planned.unverified:  # The manager's fields are in the cluster.
                applied = accepted(await self.dry_run.send(request))
                current = without_dropped(current, planned.live, applied, schema)
        return creating.with_encoded_data(_patched(current, patch, request.media_type, schema))

    async def _scale(self, request: Request, planned: Planned) -> Response:
        if "replicas" not in (planned.latest.get("spec") or {}):
            return Response.refusal(405, "a plan can scale only an object that has spec.replicas")
        if not planned.is_new and not planned.unverified and request.method == "PUT":
            scale = accepted(await self.dry_run.send(request))
        elif request.method == "PUT":
            scale = object_in(request)
        else:
            patch = bodies.decode(request.body, request.media_type)
            scale = _patched(scale_of(planned.latest), patch, request.media_type, Schema())
        body = orjson.dumps({"spec": {"replicas": (scale.get("spec") or {}).get("replicas", 0)}})
        whole = Request("PATCH", self._path, "", body, MERGE_PATCH)
        return answer(scale_of(accepted(await self._at(subresource="")._change(whole))))


def _patched(obj: Obj, patch: object, media_type: str, schema: Schema) -> Obj:
    try:
        result: Obj = patched(obj, patch, media_type, schema)
    except ValueError as error:
        raise Refused(Response.refusal(422, str(error))) from error
    if not bodies.is_object(result):
        raise Refused(Response.refusal(422, "the patch leaves no object with metadata"))
    return result


def _with_status_of(obj: Obj, source: Obj) -> Obj:
    return without(obj, "status") | ({"status": source["status"]} if "status" in source else {})


def _unstamped(obj: Obj) -> Obj:
    return obj | {"metadata": without(obj["metadata"], *STAMPS)}
