"""Whole HTTP/1.1 exchanges with one server, over TLS connections that are kept open.

Nearly every call to the API server is of this sort, and a general client's machinery costs more CPU
than all the rest of a short run. Streams, proxies and plain HTTP are left to aiohttp.
"""

import asyncio
import re
import ssl
import time
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from yarl import URL

from watchkeeper.kube.transport import HOP_HEADERS, Request, Response

CONNECT_SECONDS = 10.0
NOT_ALLOWED = "the write was no longer allowed by the time a connection was made"
_IDLE_SECONDS = 15.0  # Load balancers drop idle connections without a word.
_REPEATABLE = frozenset({"GET", "HEAD", "OPTIONS", "PUT", "DELETE"})
_STATUS_LINE = re.compile(r"HTTP/1\.([01]) (\d{3})")
_BREAKS_A_LINE = re.compile(r"[\r\n\0]")


class _Link(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


class _NoAnswer(ConnectionResetError):
    """The connection ended before any of the answer came."""


class Pool:
    """Raises OSError."""

    def __init__(self, server: str, tls: ssl.SSLContext, tls_server_name: str | None) -> None:
        url = URL(server)
        self._address = url.raw_host, url.port
        self._host = url.host_port_subcomponent
        self._prefix = url.raw_path.rstrip("/")
        self._tls = tls
        self._tls_server_name = tls_server_name or (url.raw_host or "").rstrip(".")
        self._idle: deque[tuple[float, _Link]] = deque()
        self._sweep: asyncio.TimerHandle | None = None
        self._closed = False

    async def send(self, request: Request, headers: Mapping[str, str]) -> Response:
        message = self._encode(request, headers)
        async with asyncio.timeout(request.timeout):
            if link := self._take():
                try:
                    return await self._exchange(link, request, message)
                except _NoAnswer:  # The server may have closed it just as we sent.
                    if request.method not in _REPEATABLE:
                        raise
            return await self._exchange(await self._connect(), request, message)

    def close(self) -> None:
        """Exchanges under way finish first."""
        self._closed = True
        if self._sweep:
            self._sweep.cancel()
        while self._idle:
            self._idle.pop()[1].writer.transport.abort()

    def _encode(self, request: Request, headers: Mapping[str, str]) -> bytes:
        target = f"{self._prefix}{request.path}{'?' if request.query else ''}{request.query}"
        lines = [f"{request.method} {target} HTTP/1.1", f"Host: {self._host}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        if request.body or request.method not in ("GET", "HEAD", "OPTIONS"):
            lines.append(f"Content-Length: {len(request.body)}")
        if " " in target or _BREAKS_A_LINE.search("".join(lines)):
            raise ValueError("a request's path or headers hold a character that HTTP can't carry")
        return "\r\n".join([*lines, "\r\n"]).encode(errors="surrogateescape") + request.body

    async def _connect(self) -> _Link:
        async with asyncio.timeout(CONNECT_SECONDS):
            return _Link(
                *await asyncio.open_connection(
                    *self._address,
                    ssl=self._tls,
                    server_hostname=self._tls_server_name,
                    happy_eyeballs_delay=0.25,
                )
            )

    async def _exchange(self, link: _Link, request: Request, message: bytes) -> Response:
        reusable = False
        try:
            if request.still_allowed and not request.still_allowed():
                raise ConnectionAbortedError(NOT_ALLOWED)
            link.writer.write(message)
            response, reusable = await _read_response(link.reader, request.method)
            return response
        except asyncio.IncompleteReadError as error:
            raise ConnectionResetError("the connection ended in the middle of the answer") from error
        except (ValueError, asyncio.LimitOverrunError) as error:
            raise ConnectionError(f"the answer is not HTTP: {error}") from error
        finally:
            if reusable and not self._closed:
                self._keep(link)
            else:  # Also on a timeout or a cancel: the answer must not go to the next request.
                link.writer.transport.abort()

    def _take(self) -> _Link | None:
        while self._idle:
            _, link = self._idle.pop()
            if not link.writer.is_closing() and not link.reader.at_eof():
                return link
            link.writer.transport.abort()
        return None

    def _keep(self, link: _Link) -> None:
        self._idle.append((time.monotonic(), link))
        if self._sweep is None:
            self._close_unused()

    def _close_unused(self) -> None:
        self._sweep, now = None, time.monotonic()
        while self._idle and now - self._idle[0][0] >= _IDLE_SECONDS:
            self._idle.popleft()[1].writer.transport.abort()
        if self._idle:
            due = self._idle[0][0] + _IDLE_SECONDS - now
            self._sweep = asyncio.get_running_loop().call_later(max(due, 1.0), self._close_unused)


async def _read_response(reader: asyncio.StreamReader, method: str) -> tuple[Response, bool]:
    """Also return whether the connection can be used again."""
    status = 100
    while status < 200:
        try:
            head = await reader.readuntil(b"\r\n\r\n")
        except (asyncio.IncompleteReadError, ConnectionError) as error:
            raise _NoAnswer("the server closed the connection") from error
        first, *lines = head[:-4].decode(errors="surrogateescape").split("\r\n")
        if not (parts := _STATUS_LINE.match(first)):
            raise ValueError(repr(first[:40]))
        status = int(parts[2])

    framing, others = {}, []
    for line in lines:
        name, _, value = line.partition(":")
        if (lowered := name.lower()) in HOP_HEADERS:
            framing[lowered] = value.strip()
        else:
            others.append((name, value.strip()))
    reusable = parts is not None and parts[1] == "1" and "close" not in framing.get("connection", "").lower()

    if method == "HEAD" or status in (204, 304):
        body = b""
    elif "chunked" in framing.get("transfer-encoding", "").lower():
        body = await _read_chunks(reader)
    elif "content-length" in framing:
        body = await reader.readexactly(int(framing["content-length"]))
    else:
        body, reusable = await reader.read(), False
    return Response(status, body, framing.get("content-type", ""), tuple(others)), reusable


async def _read_chunks(reader: asyncio.StreamReader) -> bytes:
    chunks = []
    while size := int((await reader.readuntil(b"\r\n")).partition(b";")[0], 16):
        chunks.append(await reader.readexactly(size))
        await reader.readexactly(2)
    while await reader.readuntil(b"\r\n") != b"\r\n":  # Trailers
        pass
    return b"".join(chunks)
