"""What a request's path and method ask for, in the terms of RBAC."""

import functools
from typing import NamedTuple
from urllib.parse import unquote

from watchkeeper.kube.transport import READ_METHODS, Request

_NAMESPACE_SUBRESOURCES = ("status", "finalize")
_VERBS = {
    "GET": "get",
    "HEAD": "get",
    "POST": "create",
    "PUT": "update",
    "PATCH": "patch",
    "DELETE": "delete",
}


class Target(NamedTuple):
    verb: str
    group: str
    version: str
    plural: str
    namespace: str
    name: str
    subresource: str

    @property
    def resource(self) -> str:
        return f"{self.plural}/{self.subresource}" if self.subresource else self.plural

    @property
    def streams(self) -> bool:
        return self.verb == "watch" or self.subresource in ("log", "proxy")

    @property
    def holds_secrets(self) -> bool:
        return not self.group and self.resource in ("secrets", "serviceaccounts/token")


def parse_target(request: Request) -> Target | None:
    """Return None for a path that names no resource, such as discovery's."""
    return _target(request.method, request.path, request.query)


@functools.lru_cache(maxsize=32)  # The server, the session and a backend each ask about the same call.
def _target(method: str, path: str, query: str) -> Target | None:
    request = Request(method, path, query)
    match [unquote(part) for part in request.path.strip("/").split("/")]:
        case ["api", version, *rest] if rest:
            group = ""
        case ["apis", group, version, *rest] if rest:
            pass
        case _:
            return None
    verb = _VERBS.get(request.method, request.method.lower())
    if rest[0] == "watch" and rest[1:]:
        verb, rest = "watch", rest[1:]
    namespace = ""
    if rest[0] == "namespaces" and len(rest) > 2 and rest[2] not in _NAMESPACE_SUBRESOURCES:
        namespace, rest = rest[1], rest[2:]
    plural, name, subresource = [*rest, "", ""][:3]
    if not name and verb == "get":
        verb = "list" if request.params.get("watch", "0").lower() in ("0", "false") else "watch"
    elif not name and verb == "delete":
        verb = "deletecollection"
    return Target(verb, group, version, plural, namespace, name, subresource)


def may_change_state(request: Request) -> bool:
    return request.method not in READ_METHODS or "Upgrade" in request.headers
