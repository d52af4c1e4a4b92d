"""Answers the API calls that come over a run's own socket, as the proxy would have answered them over TLS."""

from pathlib import Path

import orjson
import structlog

from watchkeeper.backends.ansible.engine import Answer, Call, Login
from watchkeeper.kube.errors import ApiError, KubeError
from watchkeeper.kube.transport import HOP_HEADERS, Request, Response
from watchkeeper.proxy import bodies
from watchkeeper.proxy.session import Session
from watchkeeper.proxy.target import parse_target

log = structlog.get_logger("runner")

_NOT_FORWARDED = HOP_HEADERS | {"authorization", "accept", "accept-encoding"}
_NEVER_RETRIED = ("POST", "PATCH")


def login_in(kubeconfig: Path) -> Login:
    config = orjson.loads(kubeconfig.read_bytes())
    (cluster,), (context,) = config["clusters"], config["contexts"]
    user = next(each["user"] for each in config["users"] if each["name"] == context["context"]["user"])
    server, authority = cluster["cluster"]["server"], cluster["cluster"]["certificate-authority"]
    return Login(server, authority, user["client-certificate"], user["client-key"])


async def answer(session: Session, call: Call) -> Answer | None:
    """None sends the client to the proxy: for a stream, and where it would retry or follow a redirect."""
    request = _request_of(call)
    try:
        if (target := parse_target(request)) and target.streams:
            return None
        response = await session.send(request)
    except ApiError as error:
        response = Response.refusal(error.status, str(error))
    except (KubeError, OSError, EOFError) as error:
        response = Response.refusal(502, str(error) or "the API server did not answer")
    except Exception:  # The task fails and the role may rescue it, as with the proxy's server.
        log.exception("Cannot serve an API call")
        response = Response.refusal(500, "the operator failed to serve this call; its log says why")
    if 300 <= response.status < 400 or (
        response.retry_after is not None and call.method not in _NEVER_RETRIED
    ):
        return None
    content_type = [("Content-Type", response.content_type)] if response.content_type else []
    headers = [(str(name), text) for name, text in (*response.headers, *content_type)]
    return Answer(response.status, [*headers, ("Content-Length", str(len(response.body)))], response.body)


def _request_of(call: Call) -> Request:
    path, _, query = call.target.partition("?")
    by_lower_name = {name.lower(): text for name, text in call.headers.items()}
    headers = {name: text for name, text in call.headers.items() if name.lower() not in _NOT_FORWARDED}
    content_type, accept = (by_lower_name.get(name, "") for name in ("content-type", "accept"))
    body = call.body.encode()
    return Request(call.method, path, query, body, content_type, bodies.without_protobuf(accept), headers)
