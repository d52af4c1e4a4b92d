"""HTTP to the API server, with credentials kept fresh."""

import asyncio
import functools
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Self

import aiohttp
import structlog
from prometheus_client import Counter
from yarl import URL

from watchkeeper import __version__
from watchkeeper.kube.credentials import Credentials, CredentialSource
from watchkeeper.kube.errors import Unreachable
from watchkeeper.kube.pool import CONNECT_SECONDS, NOT_ALLOWED, Pool
from watchkeeper.kube.transport import HOP_HEADERS, Request, Response
from watchkeeper.support.errors import UserError
from watchkeeper.support.metrics import REGISTRY

log = structlog.get_logger("kube")

_REQUESTS = Counter(
    "rest_client_requests", "Requests to the API server.", ["code", "method", "host"], registry=REGISTRY
)
_requests = functools.cache(_REQUESTS.labels)
_USER_AGENT = {"User-Agent": f"watchkeeper/{__version__}"}
_RELOAD_PAUSE_SECONDS = 5.0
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
    def __init__(self, source: CredentialSource, credentials: Credentials) -> None:
        self.credentials = credentials
        self._source = source
        self._host = URL(credentials.server).raw_authority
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
            raise self._unreachable(request, error) from error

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
            async with answer:
                yield answer
        except NETWORK_ERRORS as error:
            raise self._unreachable(request, error) from error

    async def fresh_credentials(self) -> Credentials:
        if time.monotonic() < self.credentials.stale_at:
            return self.credentials
        return await self._reload(self.credentials)

    def _unreachable(self, request: Request, error: Exception) -> Unreachable:
        _requests("<error>", request.method, self._host).inc()
        timed_out = isinstance(error, TimeoutError)
        cause = str(error) or ("it did not answer in time" if timed_out else "the connection was cut")
        return Unreachable(f"cannot reach the API server at {self.credentials.server}: {cause}")

    async def _send(self, request: Request, credentials: Credentials) -> Response:
        if self._pool is None:
            async with await self._request(request, credentials, None) as answer:
                return await read_response(answer)
        headers = _headers(request, credentials)
        if not any(name.lower() == "user-agent" for name in request.headers):
            headers |= _USER_AGENT
        response = await self._pool.send(request, headers)
        _requests(response.status, request.method, self._host).inc()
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
        _requests(answer.status, request.method, self._host).inc()
        return answer

    async def _reload(self, stale: Credentials) -> Credentials:
        async with self._reloading:
            if (
                self.credentials is stale
                and time.monotonic() > self._reload_failed_at + _RELOAD_PAUSE_SECONDS
            ):
                # The context is pinned: `kubectl config use-context` must not move us to another cluster.
                source = replace(self._source, context=stale.context or None)
                try:
                    self.credentials = await asyncio.to_thread(source.load, stale)
                except UserError as error:
                    self._reload_failed_at = time.monotonic()
                    log.warning("Keeping the old credentials", error=str(error))
                if _route(stale) != _route(self.credentials):
                    if self._pool:
                        self._pool.close()
                    self._pool = _pool_for(self.credentials)
            return self.credentials


def _route(credentials: Credentials) -> tuple[object, ...]:
    return credentials.server, credentials.tls, credentials.tls_server_name, credentials.proxy_url


def _pool_for(credentials: Credentials) -> Pool | None:
    url = URL(credentials.server)
    is_direct = url.scheme == "https" and not url.user and not credentials.proxy_url
    return Pool(credentials.server, credentials.tls, credentials.tls_server_name) if is_direct else None


def _headers(request: Request, credentials: Credentials) -> dict[str, str]:
    headers = dict(request.headers)
    if request.accept:
        headers["Accept"] = request.accept
    if request.content_type:
        headers["Content-Type"] = request.content_type
    if credentials.authorization:
        headers["Authorization"] = credentials.authorization
    return headers


def _differ(old: Credentials, new: Credentials) -> bool:
    return old.authorization != new.authorization or old.tls is not new.tls


def end_to_end_headers(answer: aiohttp.ClientResponse) -> tuple[tuple[str, str], ...]:
    return tuple(header for header in answer.headers.items() if header[0].lower() not in HOP_HEADERS)


async def read_response(answer: aiohttp.ClientResponse) -> Response:
    content_type = answer.headers.get("Content-Type", "")
    return Response(answer.status, await answer.read(), content_type, end_to_end_headers(answer))
