"""HTTP to the API server, with credentials kept fresh."""

import asyncio
import functools
import time
import weakref
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import structlog
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict
from yarl import URL

from watchkeeper import __version__
from watchkeeper.kube import answers
from watchkeeper.kube.credentials.loading import Credentials, CredentialSource
from watchkeeper.kube.errors import Unreachable
from watchkeeper.kube.transport import HOP_HEADERS, READ_METHODS, Request, Response
from watchkeeper.support.errors import UserError
from watchkeeper.support.metrics import counter, gauge
from watchkeeper.support.tasks import Tasks

log = structlog.get_logger("kube")

_REQUESTS = counter("rest_client_requests", "Requests to the API server.", ["code", "method", "host"])
_REACHABLE = gauge(
    "watchkeeper_api_server_reachable", "1 if the API server answered the latest request, else 0.", ["host"]
)
_requests = functools.cache(_REQUESTS.labels)
_USER_AGENT = f"watchkeeper/{__version__}"
_CONNECT_SECONDS = 10.0
_IDLE_SECONDS = 15.0  # Load balancers drop idle connections without telling either end.
_RELOAD_PAUSE_SECONDS = 5.0
_LARGEST_MESSAGE = 32 << 20
_PROBE = Request("GET", "/version", timeout=_CONNECT_SECONDS + 5)
_FIRST_PROBE_SECONDS, _PROBE_SECONDS = 1.0, 5.0
_NETWORK_ERRORS = (aiohttp.ClientError, HttpProcessingError, OSError)
_NOT_ALLOWED = "the write was no longer allowed by the time a connection was made"


@dataclass(slots=True)
class _Delivery:
    """What the connector must know of the request that it finds a connection for."""

    is_read: bool
    still_allowed: Callable[[], bool] | None
    was_sent: bool = False


_delivery: ContextVar[_Delivery] = ContextVar("delivery")


class _Connector(aiohttp.TCPConnector):
    """Decides whether a request may go out, at the last moment before it would.

    When a connection ends before the answer, aiohttp asks for another and sends the request again, even a PUT
    or a DELETE. Only a read may be repeated, since a write may have arrived.
    """

    def __init__(self) -> None:
        super().__init__(limit=0, keepalive_timeout=_IDLE_SECONDS)
        self._used: weakref.WeakSet[Any] = weakref.WeakSet()

    async def connect(self, *args: Any, **kwargs: Any) -> aiohttp.connector.Connection:
        delivery = _delivery.get()
        if delivery.was_sent and not delivery.is_read:
            raise aiohttp.ServerDisconnectedError
        connection = await super().connect(*args, **kwargs)
        # What ended one idle connection has probably ended the others, so a repeat gets a new one.
        while delivery.was_sent and connection.protocol in self._used:
            connection.close()
            connection = await super().connect(*args, **kwargs)
        self._used.add(connection.protocol)
        if delivery.still_allowed and not delivery.still_allowed():
            connection.release()
            raise ConnectionAbortedError(_NOT_ALLOWED)
        delivery.was_sent = True
        return connection


class _BareRequest(aiohttp.ClientRequest):
    """Sends no Accept or Accept-Encoding of its own. Skipping those by name costs more on each call."""

    DEFAULT_HEADERS = {}  # noqa: RUF012 - It is aiohttp's own class attribute.


class _Refused(Exception):
    def __init__(self, response: Response) -> None:
        self.response = response


class _Handshake:
    """Stops at any answer but an upgrade, so that a redirect is not followed either."""

    async def __call__(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        self.answer = await send(request)
        if self.answer.status != 101:
            raise _Refused(await read_response(self.answer))
        return self.answer


class Connection:
    """While the latest request got no answer, `unreachable` says why, and `unreachable_since` from when.

    A connection that is not `monitored` leaves those two, the metrics and the log of outages alone.
    """

    def __init__(self, source: CredentialSource, credentials: Credentials, *, monitored: bool = True) -> None:
        self._monitored = monitored
        self.credentials = credentials
        self.unreachable: Unreachable | None = None
        self.unreachable_since: float | None = None  # On the monotonic clock.
        self._is_answering = False
        self._probing: asyncio.Task[None] | None = None
        self._tasks = Tasks()
        self._source = source
        self._host = URL(credentials.server).raw_authority
        self._reloading = asyncio.Lock()
        self._reload_failed_at = float("-inf")
        self._http = aiohttp.ClientSession(
            connector=_Connector(),
            request_class=_BareRequest,
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_headers=4096,  # The API server sends a Warning header for each unknown field.
            max_field_size=1 << 16,
        )

    async def close(self) -> None:
        await self._tasks.close()
        await self._http.close()

    async def send(self, request: Request) -> Response:
        """Return the whole answer. Its shape is checked here, so that no caller has to doubt it."""
        if request.talk:
            return await self._upgrade(request)
        try:
            # Reading gives the connection back, or closes it on a failure.
            response = await read_response(await self._open(request, None))
        except _NETWORK_ERRORS as error:
            raise self._note_no_answer(request, error) from error
        if content := answers.check(request, response):
            return Response(*response[:4], [(response.body, content)])
        return response

    @asynccontextmanager
    async def stream(
        self, request: Request, *, silence: float | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Yield the answer with its body unread. Reading fails after `silence` seconds without data."""
        try:
            answer = await self._open(request, silence)
        except _NETWORK_ERRORS as error:
            raise self._note_no_answer(request, error) from error
        try:
            async with answer:
                yield answer
        except _NETWORK_ERRORS as error:  # A stream that breaks is no outage, unless the next can't open.
            raise self._failure(request, error) from error

    async def fresh_credentials(self) -> Credentials:
        if time.monotonic() < self.credentials.stale_at:
            return self.credentials
        return await self._reload(self.credentials)

    def _failure(self, request: Request, error: Exception) -> Unreachable:
        if self._monitored:
            _requests("<error>", request.method, self._host).inc()
        return unreachable(self.credentials, error)

    def _note_no_answer(self, request: Request, error: Exception) -> Unreachable:
        failure = self._failure(request, error)
        if self._monitored and _NOT_ALLOWED not in str(error):  # A write that we held back is no outage.
            self.unreachable, self._is_answering = failure, False
            self.unreachable_since = self.unreachable_since or time.monotonic()
            _REACHABLE.labels(self._host).set(0)
            if self._probing is None or self._probing.done():
                self._probing = self._tasks.spawn(self._probe(), "probe the API server")
        return failure

    def _note_answer(self, status: int, method: str) -> None:
        _requests(status, method, self._host).inc()
        if not self._is_answering:
            self.unreachable, self.unreachable_since, self._is_answering = None, None, True
            _REACHABLE.labels(self._host).set(1)

    async def _probe(self) -> None:
        """Ask until an answer comes, since an idle operator may make no other request for minutes.

        An outage is logged here, once for each cause, so that one lost request is not called an outage.
        """
        logged = ""
        while self.unreachable:
            await asyncio.sleep(_PROBE_SECONDS if logged else _FIRST_PROBE_SECONDS)
            if self.unreachable:
                with suppress(Unreachable):
                    await self.send(_PROBE)
            if self.unreachable and str(self.unreachable) != logged:
                logged = str(self.unreachable)
                log.error("The API server cannot be reached", server=self.credentials.server, error=logged)
        if logged:
            log.info("The API server answers again", server=self.credentials.server)

    async def _open(self, request: Request, silence: float | None) -> aiohttp.ClientResponse:
        """Send a request, and once more if the server refuses credentials that have since been renewed."""
        used = await self.fresh_credentials()
        answer = await self._request(request, used, silence)
        if answer.status == 401 and _differ(used, renewed := await self._reload(used)):
            answer.release()
            return await self._request(request, renewed, silence)
        return answer

    async def _request(
        self, request: Request, credentials: Credentials, silence: float | None
    ) -> aiohttp.ClientResponse:
        is_read = request.method in READ_METHODS
        may_get_a_type = not request.content_type and (request.body or not is_read)
        _delivery.set(delivery := _Delivery(is_read, request.still_allowed))
        try:
            answer = await self._http.request(
                request.method,
                _url(credentials.server, request),
                data=request.body or None,
                headers=_headers(request, credentials),
                skip_auto_headers=("Content-Type",) if may_get_a_type else None,
                timeout=_timeout(request.timeout, silence),
                ssl=credentials.tls,
                server_hostname=credentials.tls_server_name,
                proxy=credentials.proxy_url,
                allow_redirects=False,
            )
        finally:
            delivery.still_allowed = None  # A new connection keeps this context, and must not keep the run.
        if self._monitored:
            self._note_answer(answer.status, request.method)
        return answer

    async def _upgrade(self, request: Request) -> Response:
        used = await self.fresh_credentials()
        response = await self._websocket(request, used)
        if response.status == 401 and _differ(used, renewed := await self._reload(used)):
            return await self._websocket(request, renewed)
        return response

    async def _websocket(self, request: Request, credentials: Credentials) -> Response:
        """It has a client of its own, since only a middleware can read the body of a refused handshake."""
        assert request.talk
        handshake, headers = _Handshake(), _headers(request, credentials)
        protocols = [headers.pop(aiohttp.hdrs.SEC_WEBSOCKET_PROTOCOL)]
        _delivery.set(_Delivery(is_read=False, still_allowed=request.still_allowed))
        async with aiohttp.ClientSession(
            connector=_Connector(), timeout=_timeout(None, None), middlewares=[handshake]
        ) as http:
            try:
                async with asyncio.timeout(request.timeout):
                    socket = await http.ws_connect(
                        _url(credentials.server, request),
                        protocols=protocols,
                        headers=headers,
                        ssl=credentials.tls,
                        server_hostname=credentials.tls_server_name,
                        proxy=credentials.proxy_url,
                        max_msg_size=_LARGEST_MESSAGE,
                    )
            except _Refused as refused:
                response = refused.response
            except _NETWORK_ERRORS as error:
                raise self._failure(request, error) from error
            else:
                response = Response(101, b"", "")
                with closing(handshake.answer):  # The socket's own `close` would wait for the other end.
                    await request.talk(socket)
        if self._monitored:
            _requests(response.status, request.method, self._host).inc()
        return response

    async def _reload(self, stale: Credentials) -> Credentials:
        async with self._reloading:
            may_try = time.monotonic() > self._reload_failed_at + _RELOAD_PAUSE_SECONDS
            if self.credentials is stale and may_try:
                try:
                    self.credentials = await asyncio.to_thread(self._source.load, stale)
                except UserError as error:
                    self._reload_failed_at = time.monotonic()
                    log.warning("Keeping the old credentials", error=str(error))
            return self.credentials


def unreachable(credentials: Credentials, error: Exception) -> Unreachable:
    return Unreachable(f"cannot reach the API server at {credentials.route}: {_cause(error)}")


def _cause(error: BaseException) -> str:
    """Word a failure ourselves where aiohttp's text may hold a proxy's password or a part of the answer."""
    match error:
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered {error.status} {error.message}"
        case aiohttp.ClientConnectorError() if error.__cause__:
            return _cause(error.__cause__)
        case aiohttp.ServerDisconnectedError():
            return "the server closed the connection"
        case aiohttp.ClientPayloadError():
            return "the connection ended in the middle of the answer"
        case aiohttp.ClientResponseError() | HttpProcessingError():
            return "the answer is not HTTP"
        case TimeoutError():
            return "it did not answer in time"
    return str(error) or "the connection was cut"


@functools.lru_cache(maxsize=8)
def _timeout(total: float | None, silence: float | None) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total, sock_connect=_CONNECT_SECONDS, sock_read=silence)


@functools.lru_cache(maxsize=8)
def _split(server: str) -> tuple[str, str, str]:
    url = urlsplit(server)
    return url.scheme, url.netloc, url.path


def _url(server: str, request: Request) -> URL:
    scheme, authority, prefix = _split(server)
    path = prefix + request.path
    return URL.build(scheme=scheme, authority=authority, path=path, query_string=request.query, encoded=True)


def _headers(request: Request, credentials: Credentials) -> CIMultiDict[str]:
    headers = CIMultiDict(request.headers or ())
    headers.setdefault("User-Agent", _USER_AGENT)
    if request.accept:
        headers["Accept"] = request.accept
    if request.content_type:
        headers["Content-Type"] = request.content_type
    if credentials.authorization:
        headers["Authorization"] = credentials.authorization
    if credentials.impersonation:
        headers.extend(credentials.impersonation_for(headers))
    return headers


def _differ(old: Credentials, new: Credentials) -> bool:
    return old.authorization != new.authorization or old.tls is not new.tls


def end_to_end_headers(answer: aiohttp.ClientResponse) -> tuple[tuple[str, str], ...]:
    return tuple([header for header in answer.headers.items() if header[0].lower() not in HOP_HEADERS])


async def read_response(answer: aiohttp.ClientResponse) -> Response:
    content_type = answer.headers.get("Content-Type", "")
    return Response(answer.status, await answer.read(), content_type, end_to_end_headers(answer))


async def read_lines(stream: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    """Yield whole lines of any length, which aiohttp's own readline limits."""
    partial: list[bytes] = []
    async for chunk in stream.iter_any():
        *complete, rest = chunk.split(b"\n")
        for end in complete:
            if line := b"".join([*partial, end]):
                yield line
            partial.clear()
        partial.append(rest)
    if unfinished := b"".join(partial):
        yield unfinished
