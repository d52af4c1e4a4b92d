"""Reads that see the plan's writes, and watches that don't wait."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

import orjson

from watchkeeper.kube.discovery import ApiResource
from watchkeeper.kube.objects import CRD, Obj, labels
from watchkeeper.kube.selectors import Operator, Requirement
from watchkeeper.kube.transport import JSON, Request, Response, Transport
from watchkeeper.proxy.target import Target
from watchkeeper.tools.helm_objects import is_hook
from watchkeeper.tools.plan.kinds import PlannedKinds
from watchkeeper.tools.plan.state import Key, Planned, State, answer
from watchkeeper.tools.plan.workloads import finished_status

_TERM = re.compile(r"(?:[^,(]|\([^)]*\))+")
_REQUIREMENT = re.compile(r"\s*(!?)\s*([^\s=!(]+)\s*(?:(==?|!=|in\b|notin\b)\s*\(?([^)]*)\)?)?\s*")
_OPERATORS: dict[str, Operator] = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn"}


class Reads:
    def __init__(self, cluster: Transport, state: State, kinds: PlannedKinds) -> None:
        self._cluster = cluster
        self._state = state
        self._kinds = kinds

    async def get(self, request: Request, target: Target, resource: ApiResource) -> Response:
        key = Key.of(target)
        planned = self._state.get(key)
        if planned and planned.deleted:
            return key.not_found()
        if planned and target.subresource in ("", "status"):
            return answer(_as_read(planned, resource))
        if planned and target.subresource == "scale":
            return answer(scale_of(planned.latest))
        if planned and planned.is_new and target.subresource == "log":
            return Response(200, b"", "text/plain")
        if self._kinds.is_only_planned(target):
            return key.not_found()
        return await self._cluster.send(without_params(request, "follow"))

    async def list(self, request: Request, target: Target, resource: ApiResource) -> Response:
        planned = self._planned_among(target)
        if planned or self._kinds.is_only_planned(target):
            return await self._whole_list(request, target, resource)
        return await self._cluster.send(request)

    async def watch(self, request: Request, target: Target, resource: ApiResource) -> Response:
        """Send what has happened so far, and end."""
        params = request.params
        if params.get("sendInitialEvents"):
            return Response.refusal(422, "sendInitialEvents is forbidden in a plan")  # Clients then list.
        if target.name:
            params["fieldSelector"] = f"metadata.name={target.name}"
        if params.get("resourceVersion", "0") in ("", "0"):
            selectors = {name: value for name, value in params.items() if name.endswith("Selector")}
            listing = Request("GET", resource.path(target.namespace), urlencode(selectors))
            response = await self._whole_list(listing, target, resource)
            if not response.ok:
                return response
            head = {"apiVersion": resource.gvk.api_version, "kind": resource.gvk.kind}
            events = [{"type": "ADDED", "object": head | item} for item in response.json()["items"]]
        else:
            events = [
                {"type": "DELETED" if each.deleted else "MODIFIED", "object": _as_read(each, resource)}
                for each in self._planned_among(target).values()
                if is_selected(each.latest, params)
            ]
        return Response(200, b"".join(orjson.dumps(event) + b"\n" for event in events))

    async def _whole_list(self, request: Request, target: Target, resource: ApiResource) -> Response:
        gvk = resource.gvk
        content: Obj = {"apiVersion": gvk.api_version, "kind": f"{gvk.kind}List"}
        content["metadata"] = {"resourceVersion": "1"}
        if not self._kinds.is_only_planned(target):
            response = await self._cluster.send(without_params(request, "limit")._replace(accept=JSON))
            if not response.ok:
                return response
            content = response.json()
        items = {_place(item): item for item in content.get("items") or ()}
        for key, planned in self._planned_among(target).items():
            items.pop((key.namespace, key.name), None)
            if not planned.deleted and is_selected(obj := _as_read(planned, resource), request.params):
                items[key.namespace, key.name] = obj
        return answer(content | {"items": [items[place] for place in sorted(items)]})

    def _planned_among(self, target: Target) -> State:
        return {
            key: planned
            for key, planned in self._state.items()
            if key[:2] == (target.group, target.plural) and target.namespace in ("", key.namespace)
        }


def without_params(request: Request, *names: str) -> Request:
    if not request.params.keys() & names:
        return request
    return request._replace(
        query=urlencode([pair for pair in request.params.items() if pair[0] not in names])
    )


def scale_of(obj: Obj) -> Obj:
    metadata = {key: obj["metadata"].get(key) for key in ("name", "namespace", "uid", "resourceVersion")}
    counts = {part: {"replicas": (obj.get(part) or {}).get("replicas", 0)} for part in ("spec", "status")}
    return {"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": metadata, **counts}


def is_selected(obj: Obj, params: Mapping[str, str]) -> bool:
    """Tell whether a list with these parameters would have the object in it."""
    fields = _requirements(params.get("fieldSelector", ""))
    values = {each.key: _field(obj, each.key) for each in fields}
    return all(each.matches(values) for each in fields) and all(
        each.matches(labels(obj)) for each in _requirements(params.get("labelSelector", ""))
    )


def _requirements(selector: str) -> list[Requirement]:
    found = []
    for term in filter(None, map(_REQUIREMENT.fullmatch, _TERM.findall(selector))):
        negated, key, operator, values = term.groups()
        if operator:
            found.append(Requirement(key, _OPERATORS[operator], tuple(map(str.strip, values.split(",")))))
        else:
            found.append(Requirement(key, "DoesNotExist" if negated else "Exists"))
    return found


def _field(value: Any, path: str) -> str:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return "" if value is None else value if isinstance(value, str) else orjson.dumps(value).decode()


def _place(obj: Obj) -> tuple[str, str]:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def _as_read(planned: Planned, resource: ApiResource) -> Obj:
    """Helm goes on only once a CRD is established and a hook has finished, so new ones look that way."""
    obj: Obj = planned.latest | {"apiVersion": resource.gvk.api_version}
    if planned.is_new and resource.gvk == CRD:
        conditions = [{"type": name, "status": "True"} for name in ("NamesAccepted", "Established")]
        return obj | {"status": {"conditions": conditions, "acceptedNames": obj["spec"]["names"]}}
    if planned.is_new and is_hook(obj) and (status := finished_status(obj)):
        return obj | {"status": status}
    return obj
