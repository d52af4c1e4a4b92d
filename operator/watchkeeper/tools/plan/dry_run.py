"""The only way from a plan to the cluster. Whatever is sent through it, nothing is stored."""

from urllib.parse import urlencode

import orjson

from watchkeeper.kube.built_in import REVIEW_GROUPS
from watchkeeper.kube.transport import JSON, Request, Response, Transport
from watchkeeper.proxy import bodies
from watchkeeper.proxy.target import Target, may_change_state, parse_target

_WITH_DRY_RUN = ("create", "update", "patch", "delete", "deletecollection")


def is_review(target: Target) -> bool:
    """Tell whether the call only asks something, as an access review does, though it is a POST."""
    return target.group in REVIEW_GROUPS and target.plural.endswith("reviews")


def has_no_dry_run(request: Request) -> bool:
    target = parse_target(request)
    if target and target.subresource in ("proxy", "exec", "attach", "portforward"):
        return True  # Even a GET reaches the program in the pod.
    if not may_change_state(request):
        return False
    if target is None or "Upgrade" in request.headers or target.verb not in _WITH_DRY_RUN:
        return True
    return target.subresource not in ("", "status", "scale")


class DryRun:
    def __init__(self, cluster: Transport) -> None:
        self._cluster = cluster

    async def send(self, request: Request) -> Response:
        if has_no_dry_run(request):
            return Response.refusal(405, "this call has no dry run, so a plan does not make it")
        if not may_change_state(request):
            return await self._cluster.send(request)
        request = request._replace(query=urlencode(request.params | {"dryRun": "All"}), accept=JSON)
        if request.method == "DELETE":  # Where there is a body, the API server ignores the query.
            given = bodies.decode(request.body, request.media_type) if request.media_type == JSON else None
            options = (given if isinstance(given, dict) else {}) | {"dryRun": ["All"]}
            request = request._replace(body=orjson.dumps(options), content_type=JSON)
        return await self._cluster.send(request)
