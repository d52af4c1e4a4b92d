"""Upgrades (exec, attach, cp, port-forward), carried as bytes so that WebSocket and SPDY both work."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from email.parser import BytesHeaderParser

from aiohttp import web
from yarl import URL

from watchkeeper.kube.connection import unreachable
from watchkeeper.kube.credentials.identity import basic_authorization
from watchkeeper.kube.credentials.loading import Credentials
from watchkeeper.kube.transport import JSON, Response

_CHUNK = 1 << 16
_HANDSHAKE_SECONDS = 60.0
_FLUSH_SECONDS = 30.0
_NOT_FORWARDED = (b"host", b"authorization")
_END_OF_HEAD = b"\r\n\r\n"


async def tunnel(
    request: web.BaseRequest, body: bytes, credentials: Credentials, may_send: Callable[[], bool]
) -> Response | None:
    """Return the server's refusal, or None once the upgraded connection has ended."""
    server = URL(credentials.server)
    try:
        async with asyncio.timeout(_HANDSHAKE_SECONDS):
            reader, writer = await _dial(server, credentials)
    except (OSError, EOFError) as error:
        raise unreachable(credentials, error) from error
    try:
        async with asyncio.timeout(_HANDSHAKE_SECONDS):
            writer.write(_head(request, server, credentials) + body)
            head = await reader.readuntil(_END_OF_HEAD)
            if (status := int(head.split(maxsplit=2)[1])) != 101:
                # No bytes are piped then, or the caller could go on past the ledger with plain requests.
                return await _read_refusal(status, head, reader)
        await _pipe(request, head, reader, writer, may_send)
        return None
    finally:
        writer.transport.abort()


async def _dial(server: URL, credentials: Credentials) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    first_hop = URL(credentials.proxy_url) if credentials.proxy_url else server
    proxy_tls = credentials.tls if credentials.proxy_url and first_hop.scheme == "https" else None
    reader, writer = await asyncio.open_connection(first_hop.host, first_hop.port, ssl=proxy_tls)
    try:
        if credentials.proxy_url:
            authority = f"{server.host_subcomponent}:{server.port}"
            lines = [f"CONNECT {authority} HTTP/1.1", f"Host: {authority}"]
            if first_hop.user:
                login = basic_authorization(first_hop.user, first_hop.password)
                lines.append(f"Proxy-Authorization: {login}")
            writer.write("\r\n".join(lines).encode() + _END_OF_HEAD)
            status = (await reader.readuntil(_END_OF_HEAD)).splitlines()[0].partition(b" ")[2]
            if not status.startswith(b"200"):
                raise ConnectionError(f"the proxy answered {status.decode(errors='replace')}")
        if server.scheme == "https":
            await writer.start_tls(
                credentials.tls, server_hostname=credentials.tls_server_name or server.host
            )
    except BaseException:
        writer.transport.abort()
        raise
    return reader, writer


def _head(request: web.BaseRequest, server: URL, credentials: Credentials) -> bytes:
    path = server.raw_path.rstrip("/") + request.raw_path
    lines = [f"{request.method} {path} HTTP/1.1".encode(), f"Host: {server.raw_authority}".encode()]
    if credentials.authorization:
        lines.append(f"Authorization: {credentials.authorization}".encode())
    lines += [f"{name}: {value}".encode() for name, value in credentials.impersonation_for(request.headers)]
    lines += [
        name + b": " + value for name, value in request.raw_headers if name.lower() not in _NOT_FORWARDED
    ]
    return b"\r\n".join(lines) + _END_OF_HEAD


async def _read_refusal(status: int, head: bytes, reader: asyncio.StreamReader) -> Response:
    headers = BytesHeaderParser().parsebytes(head.partition(b"\r\n")[2])
    if "chunked" in headers.get("Transfer-Encoding", ""):
        body = b""
        while size := int((await reader.readline()).partition(b";")[0], 16):
            body += (await reader.readexactly(size + 2))[:-2]
    else:
        body = await reader.readexactly(int(headers.get("Content-Length", 0)))
    return Response(status, body, headers.get("Content-Type", JSON))


async def _pipe(
    request: web.BaseRequest,
    head: bytes,
    server_reader: asyncio.StreamReader,
    server_writer: asyncio.StreamWriter,
    may_send: Callable[[], bool],
) -> None:
    if request.transport is None:
        return
    async with taken_over(request) as (reader, writer):
        writer.write(head)
        directions = (reader, server_writer), (server_reader, writer)
        tasks = [asyncio.create_task(_copy(source, sink, may_send)) for source, sink in directions]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        if may_send():
            await _flush(server_writer)


async def _flush(writer: asyncio.StreamWriter) -> None:
    """Deliver what is still buffered, which may be the end of a file that the caller has copied."""
    writer.close()
    with suppress(OSError):  # A timeout is one too.
        await asyncio.wait_for(writer.wait_closed(), _FLUSH_SECONDS)


@asynccontextmanager
async def taken_over(
    request: web.BaseRequest,
) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
    """Take the connection from aiohttp, whose parser knows no SPDY, and close it afterwards."""
    if (transport := request.transport) is None:
        raise ConnectionResetError
    http, reader = transport.get_protocol(), asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(reader)
    transport.set_protocol(protocol)
    protocol.connection_made(transport)
    writer = asyncio.StreamWriter(transport, protocol, reader, asyncio.get_running_loop())
    try:
        yield reader, writer
    finally:
        writer.close()
        asyncio.get_running_loop().call_soon(http.connection_lost, None)


async def _copy(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, may_send: Callable[[], bool]
) -> None:
    with suppress(OSError):  # Either end may hang up at any time.
        while (data := await reader.read(_CHUNK)) and may_send():
            writer.write(data)
            await writer.drain()
