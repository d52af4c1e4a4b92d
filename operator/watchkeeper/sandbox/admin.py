"""The few blocking calls that the sandbox makes to its own API server, with or without an event loop."""

import http.client
import json
import ssl
from collections.abc import Iterator
from contextlib import closing

from watchkeeper.kube.objects import GVK, Obj
from watchkeeper.sandbox.processes import LOOPBACK
from watchkeeper.support.errors import UserError

CONNECTION_ERRORS = (OSError, http.client.HTTPException)
_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


class RefusedError(UserError):
    """The API server answered with an error."""


class Admin:
    def __init__(self, port: int, authority: bytes, token: str) -> None:
        self._port = port
        self._tls = ssl.create_default_context(cadata=authority.decode())
        self._headers = {"Authorization": f"Bearer {token}"}

    def call(self, method: str, path: str, body: Obj | None = None, **headers: str) -> Obj:
        with closing(self._connect(timeout=60)) as connection:
            headers = self._headers | {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method, path, json.dumps(body) if body else None, headers)
            response = connection.getresponse()
            text = response.read().decode(errors="replace")
        answer: Obj = json.loads(text) if text.startswith("{") else {"message": text}
        if response.status >= 400:
            raise RefusedError(answer.get("message") or response.reason)
        return answer

    def apply(self, obj: Obj, namespace: str) -> Obj:
        """Create or update an object by server-side apply, in `namespace` unless it names its own."""
        gvk, meta = GVK.of(obj), obj["metadata"]
        resource = self.resource(gvk)
        if resource is None:
            raise RefusedError(f"the cluster does not serve {gvk}; is its CRD in the project?")
        scope = f"/namespaces/{meta.get('namespace') or namespace}" if resource["namespaced"] else ""
        path = f"{_group_path(gvk)}{scope}/{resource['name']}/{meta['name']}"
        query = "fieldManager=watchkeeper-sandbox&force=true"
        return self.call("PATCH", f"{path}?{query}", obj, content_type="application/apply-patch+yaml")

    def resource(self, gvk: GVK) -> Obj | None:
        """Return what discovery says about a kind."""
        try:
            resources: list[Obj] = self.call("GET", _group_path(gvk))["resources"]
        except RefusedError:
            return None
        return next(
            (each for each in resources if each["kind"] == gvk.kind and "/" not in each["name"]), None
        )

    def watch_metadata(self, path: str) -> Iterator[Obj]:
        with closing(self._connect(timeout=None)) as connection:
            connection.request(
                "GET", f"{path}?watch=true", headers=self._headers | {"Accept": _METADATA_ONLY}
            )
            response = connection.getresponse()
            if response.status == 200:
                yield from (json.loads(line) for line in response if line.endswith(b"\n"))

    def _connect(self, timeout: float | None) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(LOOPBACK, self._port, timeout=timeout, context=self._tls)


def _group_path(gvk: GVK) -> str:
    return f"/apis/{gvk.api_version}" if gvk.group else f"/api/{gvk.version}"
