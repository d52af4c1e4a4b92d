"""What a plan must know of kinds: those that only its CRDs define, their schemas, and who serves them."""

from collections.abc import Iterator

from watchkeeper.kube.discovery import group_path
from watchkeeper.kube.kinds import built_in_group
from watchkeeper.kube.objects import CRD, GVK, Obj
from watchkeeper.kube.patches.apply import Schema
from watchkeeper.kube.transport import JSON, Request, Response, Transport
from watchkeeper.proxy.target import Target
from watchkeeper.tools.plan.state import State, answer

_VERBS = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"]
_CRD_DOCUMENT_TITLE = "Kubernetes CRD Swagger"


class PlannedKinds:
    def __init__(self, cluster: Transport, state: State, documents: dict[str, Obj]) -> None:
        self._cluster = cluster
        self._state = state
        self._documents = documents

    def is_only_planned(self, target: Target) -> bool:
        return any(
            (spec["group"], version["name"], spec["names"]["plural"])
            == (target.group, target.version, target.plural)
            for spec, version in self._new_versions()
        )

    async def why_no_dry_run(self, target: Target) -> str:
        """Return nothing if the API server can be asked about such an object."""
        if self.is_only_planned(target):
            return "its CRD is only planned"
        if built_in_group(target.group) == target.group:
            return ""
        # Some extension servers carry out a write in spite of dryRun.
        name = f"{target.version}.{target.group}"
        if service := await self._document(f"/apis/apiregistration.k8s.io/v1/apiservices/{name}"):
            is_local = not service["spec"].get("service")
        else:
            document = await self._openapi(target.group, target.version)
            is_local = (document.get("info") or {}).get("title") == _CRD_DOCUMENT_TITLE
        return "" if is_local else "it may belong to an extension API server, whose dry runs can't be trusted"

    async def schema(self, gvk: GVK) -> Schema:
        for spec, version in self._new_versions():
            if (spec["group"], version["name"], spec["names"]["kind"]) == gvk:
                return Schema((version.get("schema") or {}).get("openAPIV3Schema") or {})
        return Schema.of(gvk, await self._openapi(gvk.group, gvk.version))

    async def discover(self, request: Request) -> Response:
        """Answer a call that names no resource, with the planned kinds added to discovery."""
        new, path = list(self._new_versions()), request.path.rstrip("/")
        if not new or path.split("/")[1:2] not in (["api"], ["apis"]):
            return await self._cluster.send(request)
        response = await self._cluster.send(request._replace(accept=JSON))  # Avoid the aggregated form.
        content: Obj = response.json() if response.ok else {}
        for spec, version in new:
            group, group_version = spec["group"], f"{spec['group']}/{version['name']}"
            if path == "/apis" and response.ok:
                if all(each["name"] != group for each in content["groups"]):
                    content["groups"].append({"name": group})
                _add_version(next(each for each in content["groups"] if each["name"] == group), group_version)
            elif path == f"/apis/{group}":
                content |= {"kind": "APIGroup", "apiVersion": "v1", "name": group}
                _add_version(content, group_version)
            elif path == f"/apis/{group_version}":
                content |= {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": group_version}
                content.setdefault("resources", []).extend(_resources(spec, version))
        return answer(content) if content else response

    def _new_versions(self) -> Iterator[tuple[Obj, Obj]]:
        for key, planned in self._state.items():
            if (key.group, key.plural) == (CRD.group, "customresourcedefinitions") and not planned.deleted:
                live = planned.live["spec"]["versions"] if planned.live else ()
                served = {version["name"] for version in live if version["served"]}
                for version in planned.latest["spec"]["versions"]:
                    if version["served"] and version["name"] not in served:
                        yield planned.latest["spec"], version

    async def _openapi(self, group: str, version: str) -> Obj:
        return await self._document(f"/openapi/v3{group_path(group, version)}")

    async def _document(self, path: str) -> Obj:
        if path not in self._documents:
            response = await self._cluster.send(Request("GET", path))
            self._documents[path] = response.json() if response.ok else {}
        return self._documents[path]


def _add_version(group: Obj, group_version: str) -> None:
    entry = {"groupVersion": group_version, "version": group_version.partition("/")[2]}
    if entry not in group.setdefault("versions", []):
        group["versions"].append(entry)
    group.setdefault("preferredVersion", entry)


def _resources(spec: Obj, version: Obj) -> list[Obj]:
    names = spec["names"]
    shared = {"kind": names["kind"], "namespaced": spec["scope"] == "Namespaced", "singularName": ""}
    resources = [
        shared | {"name": names["plural"], "singularName": names.get("singular", ""), "verbs": _VERBS}
    ]
    if "status" in (version.get("subresources") or {}):
        resources.append(shared | {"name": f"{names['plural']}/status", "verbs": ["get", "patch", "update"]})
    return resources
