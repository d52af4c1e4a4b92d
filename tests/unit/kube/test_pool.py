"""The HTTP pool, against a server on loopback that says what a real API server never would."""

import asyncio
import math
import ssl
from contextlib import asynccontextmanager, suppress

import pytest

from watchkeeper.kube.connection import Connection
from watchkeeper.kube.credentials.loading import Credentials, CredentialSource
from watchkeeper.kube.errors import Unreachable
from watchkeeper.kube.pool import Pool
from watchkeeper.kube.transport import Request
from watchkeeper.support.certificates import create_authority, issue

AUTHORITY = create_authority("test")
GET = Request("GET", "/api")
CLOSE, SILENCE = b"<close>", b""


def ok(body):
    return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


@asynccontextmanager
async def serving(*answers, name="127.0.0.1", tls_server_name=None):
    """Yield a pool, and the requests' heads by connection."""
    script, connections = list(answers), []

    async def serve(reader, writer):
        connections.append(heads := [])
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
        pool = Pool(f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/prefix", trust, tls_server_name)
        try:
            yield pool, connections
        finally:
            pool.close()


@pytest.mark.parametrize(
    ("method", "answer", "body", "connections_used"),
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
async def test_each_framing_leaves_the_next_answer_whole(method, answer, body, connections_used):
    async with serving(answer, ok(b"next")) as (pool, connections):
        assert (await pool.send(Request(method, "/api"), {})).body == body
        assert (await pool.send(GET, {})).body == b"next"
        assert len(connections) == connections_used


async def test_the_request_and_the_answers_headers():
    answer = b"HTTP/1.1 429 No\r\nContent-Type: a/b\r\nWarning: 1\r\nWarning: 2\r\nContent-Length: 0\r\n\r\n"
    async with serving(answer) as (pool, connections):
        response = await pool.send(Request("POST", "/api", "a=1"), {"Accept": "a/b"})
    assert (response.status, response.content_type) == (429, "a/b")
    assert response.headers == (("Warning", "1"), ("Warning", "2"))
    first, host, *rest = connections[0][0].split("\r\n")
    assert (first, rest) == ("POST /prefix/api?a=1 HTTP/1.1", ["Accept: a/b", "Content-Length: 0", "", ""])
    assert host.startswith("Host: 127.0.0.1:")


async def test_a_read_is_repeated_on_a_connection_that_died_but_a_patch_is_not():
    async with serving(ok(b"1"), CLOSE, ok(b"2"), CLOSE) as (pool, connections):
        assert [(await pool.send(GET, {})).body for _ in range(2)] == [b"1", b"2"]
        with pytest.raises(ConnectionError):
            await pool.send(Request("PATCH", "/api"), {})
        assert len(connections) == 2


async def test_a_connection_that_timed_out_is_not_used_again():
    async with serving(ok(b"1"), SILENCE, ok(b"3")) as (pool, connections):
        await pool.send(GET, {})
        with pytest.raises(TimeoutError):
            await pool.send(Request("GET", "/api", timeout=0.05), {})
        await pool.send(GET, {})
        assert len(connections) == 2


@pytest.mark.parametrize(
    "answer", [ok(b"whole")[:-1] + CLOSE, b"SSH-2.0\r\n\r\n", ok(b"").replace(b": 0", b": x")]
)
async def test_a_broken_answer_is_a_network_error(answer):
    async with serving(answer) as (pool, _):
        with pytest.raises(ConnectionError):
            await pool.send(GET, {})


async def test_nothing_is_sent_that_is_malformed_or_no_longer_allowed():
    async with serving() as (pool, connections):
        with pytest.raises(ValueError, match="can't carry"):
            await pool.send(GET, {"A": "b\r\nC: d"})
        with pytest.raises(ConnectionAbortedError):
            await pool.send(Request("POST", "/api", still_allowed=lambda: False), {})
        assert not any(connections)


async def test_the_servers_name_is_checked():
    async with serving(name="api.test") as (pool, _):
        with pytest.raises(ssl.SSLCertVerificationError):
            await pool.send(GET, {})
    async with serving(ok(b"a"), name="api.test", tls_server_name="api.test") as (pool, _):
        assert (await pool.send(GET, {})).ok


@pytest.mark.parametrize(
    ("error", "cause"),
    [(TimeoutError, "did not answer in time"), (ConnectionResetError, "connection was cut")],
)
async def test_an_error_with_no_text_is_told_as_what_it_is(monkeypatch, error, cause):
    async def fail(*_):
        raise error

    monkeypatch.setattr(Pool, "send", fail)
    tls = ssl.create_default_context()
    credentials = Credentials("https://127.0.0.1:1", None, tls, None, None, "", "default", math.inf, ())
    connection = Connection(CredentialSource(), credentials)
    with pytest.raises(Unreachable, match=cause):
        await connection.send(GET)
    await connection.close()
