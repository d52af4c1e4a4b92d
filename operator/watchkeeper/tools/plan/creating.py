"""Finds out what the API server would make of a new object."""

import re
import secrets
import uuid

import orjson

from watchkeeper.kube import codec
from watchkeeper.kube.discovery import ApiResource
from watchkeeper.kube.objects import Obj, as_secret_data, is_secret, with_metadata, without
from watchkeeper.kube.transport import JSON, Request, Response
from watchkeeper.proxy import bodies, protobuf
from watchkeeper.support.timestamps import timestamp
from watchkeeper.tools.plan.reads import View

_MISSING = re.compile(r'([a-z]+)[\w.]* "([^"]+)" not found')


class Refused(Exception):
    """Carries the answer that the run is to get."""

    def __init__(self, response: Response) -> None:
        self.response = response


def accepted(response: Response) -> Obj:
    if not response.ok:
        raise Refused(response)
    obj: Obj = response.json()
    return obj


def object_in(request: Request) -> Obj:
    """Of a protobuf body, only the metadata can be read."""
    obj: Obj = bodies.decode(request.body, request.media_type)
    if not bodies.is_object(obj):
        raise Refused(Response.refusal(400, "the body is not an object with metadata"))
    return obj


def is_protobuf(request: Request) -> bool:
    return request.media_type == protobuf.MEDIA_TYPE


def carrying(request: Request, obj: Obj) -> Request:
    return request._replace(body=orjson.dumps(obj, option=orjson.OPT_NON_STR_KEYS), content_type=JSON)


def with_identity(request: Request, **identity: str) -> Request:
    if is_protobuf(request):
        return request._replace(body=protobuf.write_identity(request.body, identity))
    return carrying(request, with_metadata(object_in(request), **identity))


async def try_creating(view: View, request: Request, *, replaces: bool) -> tuple[Obj, str]:
    """Return the object, and any reason why it is unverified. `replaces` accepts a taken name."""
    resource, namespace = view.resource, view.target.namespace
    request = request._replace(method="POST", path=resource.path(namespace))
    obj, unverified = None, await view.kinds.why_no_dry_run(view.target)
    if not unverified:
        response = await view.dry_run.send(request)
        if response.status == 409 and replaces:  # It passed validation and admission; the name is taken.
            obj = await _under_another_name(view, request, namespace)
        elif not (unverified := _planned_need(view, request, response)):
            obj = accepted(response)
        elif is_protobuf(request):  # Only the API server can decode it.
            obj = await _under_another_name(view, request, "default")
    obj = obj or _as_written(request, resource)
    place = {"namespace": namespace} if resource.namespaced else {}
    obj["metadata"] |= place | {"resourceVersion": "1"}
    return obj, unverified


def _planned_need(view: View, request: Request, response: Response) -> str:
    """If all that the API server misses is a planned object, such as a namespace, say so."""
    found = _MISSING.search(str(response.error())) if response.status in (403, 404) else None
    if not found:
        return ""
    word, name = found.groups()
    if word.endswith("rolebindings") and (role := object_in(request).get("roleRef")):
        word, name = role["kind"].lower(), role["name"]  # The refusal names the binding.
    for key, planned in view.state.items():
        kind = planned.latest["kind"]
        if name == key.name and word in (key.plural, kind.lower()) and planned.is_new and not planned.deleted:
            return f"the {kind} {name} is only planned"
    return ""


async def _under_another_name(view: View, request: Request, namespace: str) -> Obj | None:
    name, alias = object_in(request)["metadata"].get("name", ""), f"plan-{secrets.token_hex(8)}"
    renamed = with_identity(request, name=alias, namespace=namespace)
    response = await view.dry_run.send(renamed._replace(path=view.resource.path(namespace)))
    if not response.ok or not name:
        return None
    obj: Obj = codec.loads(response.body.replace(alias.encode(), orjson.dumps(name)[1:-1]))
    return obj


def _as_written(request: Request, resource: ApiResource) -> Obj:
    obj: Obj = {"apiVersion": resource.gvk.api_version, "kind": resource.gvk.kind} | object_in(request)
    metadata = obj["metadata"] | {"uid": str(uuid.uuid4()), "creationTimestamp": timestamp(), "generation": 1}
    if not metadata.get("name"):
        if not metadata.get("generateName"):
            raise Refused(Response.refusal(422, "metadata.name or metadata.generateName is required"))
        metadata["name"] = metadata["generateName"] + secrets.token_hex(3)[:5]
    return with_encoded_data(obj | {"metadata": metadata})


def with_encoded_data(obj: Obj) -> Obj:
    """Move a Secret's `stringData` into `data`, as the API server does."""
    if not is_secret(obj) or not isinstance(texts := obj.get("stringData"), dict):
        return obj
    return without(obj, "stringData") | {"data": (obj.get("data") or {}) | as_secret_data(texts)}
