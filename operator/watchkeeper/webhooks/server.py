"""The HTTPS server that the API server calls."""

import time
import typing
from collections.abc import Mapping
from contextlib import suppress

import structlog
from aiohttp import web

from watchkeeper.kube.objects import Obj
from watchkeeper.support.durations import parse_duration
from watchkeeper.support.metrics import counter, gauge, histogram
from watchkeeper.webhooks.hooks import HookFailed
from watchkeeper.webhooks.reviews import ADMISSION, BadReview, Protocol, Review

log = structlog.get_logger("webhooks")

_PREFIX = "controller_runtime_webhook"
_LATENCY = histogram(f"{_PREFIX}_latency_seconds", "Time to answer.", ["webhook"])
_REQUESTS = counter(f"{_PREFIX}_requests", "Reviews by HTTP status.", ["webhook", "code"])
_IN_FLIGHT = gauge(f"{_PREFIX}_requests_in_flight", "Reviews under way.", ["webhook"])
_LONGEST_TIMEOUT = 30.0  # No API server waits longer.


class Endpoint(typing.Protocol):
    @property
    def protocol(self) -> Protocol: ...

    async def respond(self, request: Obj, timeout: float) -> Obj:
        """Return the review's response within `timeout` seconds, or raise BadReview or HookFailed."""


def review_server(endpoints: Mapping[str, Endpoint]) -> web.Server:
    """`endpoints` are by path, and may change at any time."""

    async def handle(call: web.BaseRequest) -> web.Response:
        path = call.path
        if (endpoint := endpoints.get(path)) is None:
            review = Review(ADMISSION, await _read(call, ADMISSION.size_limit))
            return _json(404, review.refusal(404, f"no webhook has the path {path}; see watches.yaml"))
        started = time.perf_counter()
        with _IN_FLIGHT.labels(path).track_inprogress():
            response = await _answer(endpoint, call)
        _LATENCY.labels(path).observe(time.perf_counter() - started)
        _REQUESTS.labels(path, response.status).inc()
        return response

    return web.Server(handle, handler_cancellation=True, access_log=None)


async def _answer(endpoint: Endpoint, call: web.BaseRequest) -> web.Response:
    review = Review(endpoint.protocol, await _read(call, endpoint.protocol.size_limit))
    try:
        request = review.checked_request(call.content_type if "Content-Type" in call.headers else "missing")
        return _json(200, review.answer(await endpoint.respond(request, _timeout_of(call))))
    except BadReview as error:
        return _json(error.status, review.refusal(error.status, str(error)))
    # From here on the status is 200: with any other, the API server would hide our message.
    except HookFailed as error:
        return _json(200, review.refusal(error.code, str(error)))
    except Exception as error:
        log.exception("Cannot answer a review", webhook=call.path)
        return _json(200, review.refusal(500, f"the webhook at {call.path} failed: {error}"))


async def _read(call: web.BaseRequest, limit: int) -> bytes:
    """Stop once the limit is reached. A body that breaks off is returned as far as it came."""
    if call.headers.get("Expect", "").lower() == "100-continue":
        await call.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    chunks, size = [], 0
    with suppress(web.RequestPayloadError):
        while size < limit and (chunk := await call.content.readany()):
            chunks.append(chunk)
            size += len(chunk)
    return b"".join(chunks)


def _timeout_of(call: web.BaseRequest) -> float:
    """The API server says in the query how long it will wait."""
    try:
        return parse_duration(call.query["timeout"]) or _LONGEST_TIMEOUT
    except (KeyError, ValueError):
        return _LONGEST_TIMEOUT


def _json(status: int, body: bytes) -> web.Response:
    return web.Response(status=status, body=body, content_type="application/json")
