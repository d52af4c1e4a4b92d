"""The HTTPS server that the API server calls."""

import ssl
import time
import typing
from contextlib import suppress

import structlog
from aiohttp import web
from prometheus_client import Counter, Gauge, Histogram

from watchkeeper.kube.objects import Obj
from watchkeeper.support.durations import parse_duration
from watchkeeper.support.errors import UserError
from watchkeeper.support.metrics import REGISTRY, SECONDS_BUCKETS
from watchkeeper.webhooks.hooks import HookFailed
from watchkeeper.webhooks.reviews import ADMISSION, BadReview, Protocol, Review

log = structlog.get_logger("webhooks")

_PREFIX = "controller_runtime_webhook"
_LATENCY = Histogram(
    f"{_PREFIX}_latency_seconds", "Time to answer.", ["webhook"], buckets=SECONDS_BUCKETS, registry=REGISTRY
)
_REQUESTS = Counter(f"{_PREFIX}_requests", "Reviews by HTTP status.", ["webhook", "code"], registry=REGISTRY)
_IN_FLIGHT = Gauge(f"{_PREFIX}_requests_in_flight", "Reviews under way.", ["webhook"], registry=REGISTRY)
_LONGEST_TIMEOUT = 30.0  # No API server waits longer.
_DRAIN_SECONDS = 5.0


class Endpoint(typing.Protocol):
    @property
    def protocol(self) -> Protocol: ...

    async def respond(self, request: Obj, timeout: float) -> Obj:
        """Return the review's response within `timeout` seconds, or raise BadReview or HookFailed."""


class WebhookServer:
    def __init__(self) -> None:
        self.endpoints: dict[str, Endpoint] = {}  # By path. May be replaced at any time.
        self._runner = web.ServerRunner(
            web.Server(self._handle, handler_cancellation=True, access_log=None),
            shutdown_timeout=_DRAIN_SECONDS,
        )

    async def listen(self, host: str, port: int, context: ssl.SSLContext) -> int:
        """Return the port."""
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, host or None, port, ssl_context=context).start()
        except OSError as error:
            raise UserError(
                f"cannot listen on {host}:{port}: {error.strerror}; change --webhook-port"
            ) from error
        return int(self._runner.addresses[0][1])

    async def close(self) -> None:
        await self._runner.cleanup()

    async def _handle(self, call: web.BaseRequest) -> web.Response:
        path = call.path
        if (endpoint := self.endpoints.get(path)) is None:
            review = Review(ADMISSION, await _read(call, ADMISSION.size_limit))
            return _json(404, review.refusal(404, f"no webhook has the path {path}; see watches.yaml"))
        started = time.perf_counter()
        with _IN_FLIGHT.labels(path).track_inprogress():
            response = await _answer(endpoint, call)
        _LATENCY.labels(path).observe(time.perf_counter() - started)
        _REQUESTS.labels(path, response.status).inc()
        return response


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
