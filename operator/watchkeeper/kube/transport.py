"""Requests and responses, and the interface through which the connection, the proxy and `plan` carry them."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, Self
from urllib.parse import parse_qsl

import orjson

from watchkeeper.kube import codec
from watchkeeper.kube.errors import DISRUPTION_BUDGET, ApiError, causes_in, failure_status
from watchkeeper.kube.objects import Obj

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"

READ_METHODS = ("GET", "HEAD", "OPTIONS")

# Headers that describe one connection or one encoding of a body, not the message.
HOP_HEADERS = frozenset(
    {"connection", "keep-alive", "transfer-encoding", "te", "trailer", "upgrade", "expect"}
    | {"content-length", "content-type", "host", "proxy-authorization", "proxy-connection"}
)

# The API server gives up on a request after 60 s; its answer says more than our timeout would.
DEFAULT_TIMEOUT = 65.0
_THROTTLED_TRIES = 8
_LONGEST_RETRY_AFTER = 30.0


class Request(NamedTuple):
    method: str
    path: str  # Percent-encoded, like the query.
    query: str = ""
    body: bytes = b""
    content_type: str = ""
    accept: str = JSON
    headers: Mapping[str, str] = MappingProxyType({})  # Any others.
    timeout: float | None = DEFAULT_TIMEOUT
    # Checked just before sending, since getting a connection may take longer than a Lease lasts.
    still_allowed: Callable[[], bool] | None = None
    # Makes this a WebSocket, and is given the open socket. The answer, of status 101, comes once it returns.
    talk: Callable[[Any], Awaitable[None]] | None = None

    @property
    def params(self) -> dict[str, str]:
        return dict(_parsed_query(self.query)) if self.query else {}

    @property
    def media_type(self) -> str:
        return self.content_type.partition(";")[0].strip().lower()


@functools.lru_cache(maxsize=32)
def _parsed_query(query: str) -> tuple[tuple[str, str], ...]:
    return tuple(parse_qsl(query, keep_blank_values=True))


class Response(NamedTuple):
    status: int
    body: bytes
    content_type: str = JSON
    headers: tuple[tuple[str, str], ...] = ()  # Any others, less those of one hop.
    # A body, and the content that checking it gave. The first reader takes that, so no two share a copy.
    decoded: list[tuple[bytes, Obj]] | None = None

    @classmethod
    def refusal(cls, code: int, message: str) -> Self:
        return cls(code, orjson.dumps(failure_status(code, message)))

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def retry_after(self) -> float | None:
        value = next((value for name, value in self.headers if name.lower() == "retry-after"), "")
        return float(value) if value.isdecimal() else None

    def json(self) -> Any:
        """Return content that is the caller's own."""
        if self.decoded:
            body, content = self.decoded.pop()
            if body is self.body:
                return content
        return codec.loads(self.body)

    def error(self) -> ApiError:
        try:
            body = self.json()
        except ValueError:
            body = None
        if not isinstance(body, dict):
            body = {"message": f"{self.status} {self.body[:500].decode(errors='replace')}".strip()}
        return ApiError(self.status, body)


class Transport(Protocol):
    async def send(self, request: Request) -> Response:
        """Return the answer, whatever its status, or raise Unreachable."""


async def fetch_json(transport: Transport, request: Request) -> Obj:
    """Return the content of a success, or raise ApiError. Waits as asked when the server is too busy."""
    response = await transport.send(request)
    content: Obj = (response if response.ok else await insist(transport, request, response)).json()
    return content


async def insist(transport: Transport, request: Request, response: Response) -> Response:
    """Given the first answer, return a success or raise ApiError."""
    for _ in range(_THROTTLED_TRIES):
        if response.status != 429 or (pause := response.retry_after) is None:
            break
        if causes_in(response.error().body, DISRUPTION_BUDGET):  # A verdict is no sign of a busy server.
            break
        await asyncio.sleep(min(pause, _LONGEST_RETRY_AFTER))
        response = await transport.send(request)
    if not response.ok:
        raise response.error()
    return response
