"""The connection, against a server on loopback that says what a real API server never would."""

import asyncio
import math
import ssl
from contextlib import asynccontextmanager, suppress

import aiohttp
import pytest

from watchkeeper import __version__
from watchkeeper.kube.connection import Connection
from watchkeeper.kube.credentials.loading import Credentials, CredentialSource
from watchkeeper.kube.errors import Unreachable
from watchkeeper.kube.transport import Request
from watchkeeper.support.certificates import create_authority, issue

AUTHORITY = create_authority("test")
GET = Request("GET", "/path")
CLOSE, SILENCE = b"<close>", b""


def ok(body):
    return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


@asynccontextmanager
async def serving(*answers, name="127.0.0.1", tls_server_name=None):
    """Yield a connection, and the requests' heads by socket."""
    script, sockets = list(answers), []

    async def serve(reader, writer):
        sockets.append(heads := [])
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
                answer = script.pop(0)
                writer.write(answer.removesuffix(CLOSE))
                if answer.endswith(CLOSE):
                    break
        writer.close()

    tls = issue(AUTHORITY, "server", hosts=[name]).server_context()
    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as server:
        trust = ssl.create_default_context(cadata=AUTHORITY.certificate.decode())
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/prefix"
        credentials = Credentials(url, None, trust, tls_server_name, None, "", "default", math.inf, ())
        connection = Connection(CredentialSource(), credentials, monitored=False)
        try:
            yield connection, sockets
        finally:
            await connection.close()


@pytest.mark.parametrize(
    ("method", "answer", "body", "sockets_used"),
    [
        ("GET", ok(b"x" * 300_000), b"x" * 300_000, 1),
        ("GET", b"HTTP/1.1 100 Continue\r\n\r\n" + ok(b"a"), b"a", 1),
        ("GET", b"HTTP/1.1 200\r\ntransfer-encoding: Chunked\r\n\r\n1;x\r\na\r\n0\r\nA: b\r\n\r\n", b"a", 1),
        ("GET", b"HTTP/1.1 204 No Content\r\n\r\n", b"", 1),
        ("HEAD", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n", b"", 1),
        ("GET", b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 1\r\n\r\na", b"a", 2),
        ("GET", b"HTTP/1.0 200 OK\r\n\r\nto the end" + CLOSE, b"to the end", 2),
    ],
    ids=["length", "interim", "chunks", "empty", "head", "close", "unframed"],
)
async def test_each_framing_leaves_the_next_answer_whole(method, answer, body, sockets_used):
    async with serving(answer, ok(b"next")) as (connection, sockets):
        assert (await connection.send(Request(method, "/path"))).body == body
        assert (await connection.send(GET)).body == b"next"
        assert len(sockets) == sockets_used


async def test_the_request_and_the_answers_headers():
    answer = b"HTTP/1.1 429 No\r\nContent-Type: a/b\r\nWarning: 1\r\nWarning: 2\r\nContent-Length: 0\r\n\r\n"
    async with serving(answer) as (connection, sockets):
        response = await connection.send(Request("POST", "/path", "a=1", accept="a/b"))
    assert (response.status, response.content_type) == (429, "a/b")
    assert response.headers == (("Warning", "1"), ("Warning", "2"))
    first, host, *rest = sockets[0][0].split("\r\n")
    assert first == "POST /prefix/path?a=1 HTTP/1.1"
    assert rest == [f"User-Agent: watchkeeper/{__version__}", "Accept: a/b", "Content-Length: 0", "", ""]
    assert host.startswith("Host: 127.0.0.1:")


async def test_each_reader_of_a_checked_answer_gets_content_of_its_own():
    body = b'{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}}'
    async with serving(ok(body), ok(body)) as (connection, _):
        read, replaced = [await connection.send(Request("GET", "/api/v1/nodes/a")) for _ in range(2)]
    read.json()["metadata"].clear()
    assert read.json()["metadata"] == {"name": "a"}
    assert replaced._replace(body=b"[]").json() == []


async def test_an_answer_may_have_hundreds_of_warnings():
    answer = ok(b"").replace(b"OK\r\n", b"OK\r\n" + b'Warning: 299 - "unknown field"\r\n' * 300)
    async with serving(answer) as (connection, _):
        assert len((await connection.send(GET)).headers) == 300


@pytest.mark.parametrize("method", ["PATCH", "POST", "PUT", "DELETE"])
async def test_a_read_is_repeated_on_a_connection_that_died_but_a_write_is_not(method):
    async with serving(ok(b"1"), CLOSE, ok(b"2"), CLOSE) as (connection, sockets):
        assert [(await connection.send(GET)).body for _ in range(2)] == [b"1", b"2"]
        with pytest.raises(Unreachable, match="the server closed the connection"):
            await connection.send(Request(method, "/path"))
        assert len(sockets) == 2


async def test_a_read_is_repeated_on_a_new_connection_and_not_on_another_idle_one():
    async with serving(*[ok(b"1")] * 3, CLOSE, ok(b"2")) as (connection, sockets):
        await asyncio.gather(*(connection.send(GET) for _ in range(3)))
        assert (await connection.send(GET)).body == b"2"
        assert sorted(map(len, sockets)) == [1, 1, 1, 2]


async def test_a_connection_that_timed_out_is_not_used_again():
    async with serving(ok(b"1"), SILENCE, ok(b"3")) as (connection, sockets):
        await connection.send(GET)
        with pytest.raises(Unreachable, match="did not answer in time"):
            await connection.send(Request("GET", "/path", timeout=0.05))
        await connection.send(GET)
        assert len(sockets) == 2


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (ok(b"whole")[:-1] + CLOSE, "ended in the middle of the answer"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n" + CLOSE, "ended in the middle"),
        (b"SSH-2.0\r\n\r\n", "is not HTTP"),
        (ok(b"").replace(b": 0", b": x"), "is not HTTP"),
    ],
)
async def test_a_broken_answer_is_a_network_error(answer, cause):
    async with serving(answer) as (connection, _):
        with pytest.raises(Unreachable, match=cause):
            await connection.send(GET)


async def test_nothing_is_sent_that_is_malformed_or_no_longer_allowed():
    async with serving() as (connection, sockets):
        with pytest.raises(ValueError, match="header"):
            await connection.send(GET._replace(headers={"A": "b\r\nC: d"}))
        with pytest.raises(Unreachable, match="no longer allowed"):
            await connection.send(Request("POST", "/path", still_allowed=lambda: False))
        assert not any(sockets)


async def test_the_servers_name_is_checked():
    async with serving(name="api.test") as (connection, _):
        with pytest.raises(Unreachable, match=r"CERTIFICATE_VERIFY_FAILED.*mismatch"):
            await connection.send(GET)
    async with serving(ok(b"a"), name="api.test", tls_server_name="api.test") as (connection, _):
        assert (await connection.send(GET)).ok


@pytest.mark.parametrize(
    ("error", "cause"),
    [(TimeoutError, "did not answer in time"), (ConnectionResetError, "connection was cut")],
)
async def test_an_error_with_no_text_is_told_as_what_it_is(monkeypatch, error, cause):
    async def fail(*_, **__):
        raise error

    monkeypatch.setattr(aiohttp.ClientSession, "request", fail)
    async with serving() as (connection, _):
        with pytest.raises(Unreachable, match=cause):
            await connection.send(GET)
