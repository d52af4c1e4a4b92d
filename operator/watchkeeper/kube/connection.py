"""HTTP to the API server, with credentials kept fresh."""

import asyncio
import functools
import time
from collections.abc import AsyncIterator, Callable, MutableMapping
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any, Self

import aiohttp
import structlog
from multidict import MultiDict
from prometheus_client import Counter, Gauge
from yarl import URL

from watchkeeper import __version__
from watchkeeper.kube.credentials.loading import Credentials, CredentialSource
from watchkeeper.kube.errors import Unreachable
from watchkeeper.kube.pool import CONNECT_SECONDS, NOT_ALLOWED, Pool
from watchkeeper.kube.transport import HOP_HEADERS, Request, Response
from watchkeeper.support.errors import UserError
from watchkeeper.support.metrics import REGISTRY
from watchkeeper.support.tasks import Tasks

log = structlog.get_logger("kube")

_REQUESTS = Counter(
    "rest_client_requests", "Requests to the API server.", ["code", "method", "host"], registry=REGISTRY
)
_REACHABLE = Gauge(
    "watchkeeper_api_server_reachable",
    "1 if the API server answered the latest request, else 0.",
    ["host"],
    registry=REGISTRY,
)
_requests = functools.cache(_REQUESTS.labels)
_USER_AGENT = {"User-Agent": f"watchkeeper/{__version__}"}
_RELOAD_PAUSE_SECONDS = 5.0
_PROBE = Request("GET", "/version", timeout=CONNECT_SECONDS + 5)
_FIRST_PROBE_SECONDS, _PROBE_SECONDS = 1.0, 5.0
NETWORK_ERRORS = (aiohttp.ClientError, OSError)

_still_allowed: ContextVar[Callable[[], bool] | None] = ContextVar("still_allowed", default=None)


class _Connector(aiohttp.TCPConnector):
    async def connect(self, *args: Any, **kwargs: Any) -> aiohttp.connector.Connection:
        connection = await super().connect(*args, **kwargs)
        if (allowed := _still_allowed.get()) and not allowed():
            connection.release()
            raise ConnectionAbortedError(NOT_ALLOWED)
        return connection


class Connection:
    """While the latest request got no answer, `unreachable` says why, and `unreachable_since` from when."""

    def __init__(self, source: CredentialSource, credentials: Credentials) -> None:
        self.credentials = credentials
        self.unreachable: Unreachable | None = None
        self.unreachable_since: float | None = None  # On the monotonic clock.
        self._is_answering = False
        self._probing: asyncio.Task[None] | None = None
        self._tasks = Tasks()
        self._source = source
        self._host = URL(credentials.server).raw_authority
        self._reachable = _REACHABLE.labels(self._host)
        self._reloading = asyncio.Lock()
        self._reload_failed_at = float("-inf")
        self._pool = _pool_for(credentials)
        self._http = aiohttp.ClientSession(
            connector=_Connector(limit=0),
            headers=_USER_AGENT,
            skip_auto_headers=("Accept-Encoding", "Content-Type", "Accept"),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
        )

    @classmethod
    async def open(cls, source: CredentialSource) -> Self:
        return cls(source, await asyncio.to_thread(source.load))

    async def close(self) -> None:
        await self._tasks.close()
        if self._pool:
            self._pool.close()
        await self._http.close()

    async def send(self, request: Request) -> Response:
        try:
            used = await self.fresh_credentials()
            response = await self._send(request, used)
            if response.status == 401 and _differ(used, renewed := await self._reload(used)):
                response = await self._send(request, renewed)
            return response
        except NETWORK_ERRORS as error:
            raise self._note_no_answer(request, error) from error

    @asynccontextmanager
    async def stream(
        self, request: Request, *, silence: float | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Yield the answer with its body unread. Reading fails after `silence` seconds without data."""
        try:
            used = await self.fresh_credentials()
            answer = await self._request(request, used, silence)
            if answer.status == 401 and _differ(used, renewed := await self._reload(used)):
                answer.release()
                answer = await self._request(request, renewed, silence)
        except NETWORK_ERRORS as error:
            raise self._note_no_answer(request, error) from error
        try:
            async with answer:
                yield answer
        except NETWORK_ERRORS as error:  # A stream that breaks is no outage, unless the next can't open.
            raise self._failure(request, error) from error

    async def fresh_credentials(self) -> Credentials:
        if time.monotonic() < self.credentials.stale_at:
            return self.credentials
        return await self._reload(self.credentials)

    def _failure(self, request: Request, error: Exception) -> Unreachable:
        _requests("<error>", request.method, self._host).inc()
        return unreachable(self.credentials, error)

    def _note_no_answer(self, request: Request, error: Exception) -> Unreachable:
        failure = self._failure(request, error)
        if NOT_ALLOWED not in str(error):  # That request was held back by us.
            self.unreachable, self._is_answering = failure, False
            self.unreachable_since = self.unreachable_since or time.monotonic()
            self._reachable.set(0)
            if self._probing is None or self._probing.done():
                self._probing = self._tasks.spawn(self._probe(), "probe the API server")
        return failure

    def _note_answer(self, status: int, method: str) -> None:
        _requests(status, method, self._host).inc()
        if not self._is_answering:
            self.unreachable, self.unreachable_since, self._is_answering = None, None, True
            self._reachable.set(1)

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

    async def _send(self, request: Request, credentials: Credentials) -> Response:
        if self._pool is None:
            async with await self._request(request, credentials, None) as answer:
                return await read_response(answer)
        headers = _headers(request, credentials)
        if not any(name.lower() == "user-agent" for name in request.headers):
            headers.update(_USER_AGENT)
        response = await self._pool.send(request, headers)
        self._note_answer(response.status, request.method)
        return response

    async def _request(
        self, request: Request, credentials: Credentials, silence: float | None
    ) -> aiohttp.ClientResponse:
        target = f"{request.path}?{request.query}" if request.query else request.path
        _still_allowed.set(request.still_allowed)
        answer = await self._http.request(
            request.method,
            URL(credentials.server + target, encoded=True),
            data=request.body or None,
            headers=_headers(request, credentials),
            timeout=aiohttp.ClientTimeout(request.timeout, sock_connect=CONNECT_SECONDS, sock_read=silence),
            ssl=credentials.tls,
            server_hostname=credentials.tls_server_name,
            proxy=credentials.proxy_url,
            allow_redirects=False,
        )
        self._note_answer(answer.status, request.method)
        return answer

    async def _reload(self, stale: Credentials) -> Credentials:
        async with self._reloading:
            if (
                self.credentials is stale
                and time.monotonic() > self._reload_failed_at + _RELOAD_PAUSE_SECONDS
            ):
                try:
                    self.credentials = await asyncio.to_thread(self._source.load, stale)
                except UserError as error:
                    self._reload_failed_at = time.monotonic()
                    log.warning("Keeping the old credentials", error=str(error))
                if _route(stale) != _route(self.credentials):
                    if self._pool:
                        self._pool.close()
                    self._pool = _pool_for(self.credentials)
            return self.credentials


def unreachable(credentials: Credentials, error: Exception) -> Unreachable:
    if isinstance(error, aiohttp.ClientHttpProxyError):  # Its text may hold the proxy's password.
        cause = f"the proxy answered {error.status} {error.message}"
    else:
        timed_out = isinstance(error, TimeoutError)
        cause = str(error) or ("it did not answer in time" if timed_out else "the connection was cut")
    return Unreachable(f"cannot reach the API server at {credentials.route}: {cause}")


def _route(credentials: Credentials) -> tuple[object, ...]:
    return credentials.server, credentials.tls, credentials.tls_server_name, credentials.proxy_url


def _pool_for(credentials: Credentials) -> Pool | None:
    is_direct = credentials.server.startswith("https:") and not credentials.proxy_url
    return Pool(credentials.server, credentials.tls, credentials.tls_server_name) if is_direct else None


def _headers(request: Request, credentials: Credentials) -> MutableMapping[str, str]:
    headers = dict(request.headers)
    if request.accept:
        headers["Accept"] = request.accept
    if request.content_type:
        headers["Content-Type"] = request.content_type
    if credentials.authorization:
        headers["Authorization"] = credentials.authorization
    if credentials.impersonation:  # It repeats a header for each group.
        return MultiDict([*headers.items(), *credentials.impersonation_for(headers)])
    return headers


def _differ(old: Credentials, new: Credentials) -> bool:
    return old.authorization != new.authorization or old.tls is not new.tls


def end_to_end_headers(answer: aiohttp.ClientResponse) -> tuple[tuple[str, str], ...]:
    return tuple(header for header in answer.headers.items() if header[0].lower() not in HOP_HEADERS)


async def read_response(answer: aiohttp.ClientResponse) -> Response:
    content_type = answer.headers.get("Content-Type", "")
    return Response(answer.status, await answer.read(), content_type, end_to_end_headers(answer))
