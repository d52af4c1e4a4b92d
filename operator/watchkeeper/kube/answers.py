"""Tells the API server's answers from those of a proxy or load balancer in its place. No I/O.

An answer such as `{}` with status 200 would otherwise read as an empty list or a finished write.
"""

import re
from typing import Any
from urllib.parse import unquote

from watchkeeper.kube import codec
from watchkeeper.kube.discovery import DOCUMENT_PATH
from watchkeeper.kube.errors import BadAnswer
from watchkeeper.kube.objects import GVK, Obj, is_built_in_group
from watchkeeper.kube.transport import JSON, Request, Response

# Other subresources, such as `log` and `proxy`, may answer anything.
_RESOURCE = re.compile(
    r"/(?:api|apis/(?P<group>[^/]+))/(?P<version>[^/]+)(?!/watch/)"
    r"(?:/namespaces/[^/]+(?!/(?:status|finalize)/?$)(?=/.))?+"
    r"/(?P<plural>[^/]+)(?:/(?P<name>[^/]+)(?:/(?P<subresource>status|scale))?)?/?"
)
_OTHER_FORMS = ("meta.k8s.io/v1", "meta.k8s.io/v1beta1")  # Tables, and objects cut down to metadata.
_EVENT_TYPES = ("ADDED", "MODIFIED", "DELETED")


def check(request: Request, response: Response) -> Obj | None:
    """Raise BadAnswer for a success, or a "not found", that cannot be the answer to this request.

    Return the object or list in the answer, if the check had to decode it.
    """
    if not (response.ok or response.status == 404) or request.method in ("HEAD", "OPTIONS"):
        return None
    resource = _RESOURCE.fullmatch(request.path)
    if not resource and not DOCUMENT_PATH.fullmatch(request.path):
        return None
    media_type, content = response.content_type.partition(";")[0].strip(), None
    if response.status == 404:
        fits = media_type != "text/html"
    elif "watch=" in request.query and request.params.get("watch", "0").lower() not in ("0", "false"):
        fits = True
    elif media_type != JSON and media_type.startswith("application/") and media_type in request.accept:
        fits = bool(response.body)  # The caller asked for protobuf or YAML.
    elif resource:
        content = _parsed(response.body)
        fits = _is_about(resource, request.method, response.status, content)
    else:
        fits = _is_discovery(request.path, response.body)
    if not fits:
        raise BadAnswer(
            f"{request.method} {request.path}",
            f"status {response.status} and {len(response.body)} bytes of {media_type or 'no stated type'}",
        )
    return content


def watch_event(line: bytes, gvk: GVK) -> Obj:
    """Return the event on one line of a watch, or raise BadAnswer."""
    event = _parsed(line)
    if isinstance(obj := event.get("object"), dict):
        if event.get("type") == "ERROR":
            return event
        is_whole = event.get("type") == "BOOKMARK" or (event.get("type") in _EVENT_TYPES and _is_named(obj))
        if is_whole and obj.get("kind") == gvk.kind and _metadata(obj).get("resourceVersion"):
            return event
    raise BadAnswer(f"the watch of {gvk}", f"{len(line)} bytes that are no event")


def _parsed(body: bytes) -> Obj:
    """Return an empty object for anything but a JSON object."""
    try:
        content = codec.loads(body)
    except ValueError:
        return {}
    return content if isinstance(content, dict) else {}


def _is_about(path: re.Match[str], method: str, status: int, content: Obj) -> bool:
    group, version, plural, name, subresource = path.groups("")
    api_version, kind = content.get("apiVersion"), content.get("kind")
    if not kind or not isinstance(kind, str):
        return False
    if (api_version, kind) == ("v1", "Status"):
        if content.get("status") != "Success":
            return False
        if method == "DELETE":
            details = content.get("details")
            return not name or (isinstance(details, dict) and details.get("name") == unquote(name))
        return method == "POST" and status == 201  # Some extension servers confirm a creation so.
    # An extension server may answer with what is no object: a list of metrics, or the verdict of a review.
    is_built_in = is_built_in_group(group)
    if group.endswith("metrics.k8s.io") or (status == 201 and not is_built_in):
        return True
    if not isinstance(content.get("metadata"), dict):
        return False
    if api_version in _OTHER_FORMS:
        if kind == "Table":
            return "rows" in content
    elif subresource != "scale":
        if api_version != (f"{group}/{version}" if group else version):
            return False
        if not group and not plural.startswith(kind.removesuffix("List").lower() or "/"):
            return False
    if name:
        # It may also have aliases, such as OpenShift's `users/~`.
        return _is_named(content) and (not is_built_in or content["metadata"]["name"] == unquote(name))
    if method == "POST":
        return True  # A review has no name.
    items = content.get("items", False)
    return items is None or (isinstance(items, list) and all(map(_is_named, items)))


def _is_discovery(address: str, body: bytes) -> bool:
    path, content = address.strip("/").split("/"), _parsed(body)
    match path:
        case ["version"]:
            return isinstance(content.get("gitVersion"), str)
        case ["api" | "apis"] if content.get("kind") == "APIGroupDiscoveryList":
            return isinstance(content.get("items"), list)
        case ["apis"]:
            return isinstance(content.get("groups"), list)
        case ["api"] | ["apis", _]:
            return isinstance(content.get("versions"), list)
    resources = content.get("resources") or []
    is_list = "resources" in content and isinstance(resources, list)
    if not is_list or content.get("groupVersion") != unquote("/".join(path[1:])):
        return False
    return all(isinstance(each, dict) and {"name", "kind", "namespaced"} <= each.keys() for each in resources)


def _metadata(obj: Any) -> Obj:
    metadata = obj.get("metadata") if isinstance(obj, dict) else None
    return metadata if isinstance(metadata, dict) else {}


def _is_named(obj: Any) -> bool:
    return isinstance(_metadata(obj).get("name"), str)
