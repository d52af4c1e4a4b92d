"""An exec against a server that stalls or hangs up, as a node or a load balancer may."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from helpers import write_files
from loopback_servers import AUTHORITY, kubeconfig
from watchkeeper.kube.client import connect
from watchkeeper.kube.commands import Command
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.kube.errors import ApiError, Unreachable
from watchkeeper.kube.transport import Response
from watchkeeper.proxy.commands import run_command
from watchkeeper.proxy.proxy import Proxy
from watchkeeper.support.certificates import issue


@asynccontextmanager
async def command_answered_by(talk, folder, **options):
    """Yield the task of a command, and its session."""

    async def handle(request):
        socket = web.WebSocketResponse(protocols=["v4.channel.k8s.io"])
        await socket.prepare(request)
        await talk(socket)
        return socket

    await (runner := web.ServerRunner(web.Server(handle), shutdown_timeout=0.1)).setup()
    tls = issue(AUTHORITY, "node", hosts=["127.0.0.1"]).server_context()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    write_files(folder, {"kubeconfig": kubeconfig(f"https://127.0.0.1:{runner.addresses[0][1]}")})
    try:
        async with (
            asyncio.timeout(30),
            connect(CredentialSource(folder / "kubeconfig")) as (connection, client),
            Proxy(connection, client.discovery, folder).session(None, **options) as session,
        ):
            call = run_command(session, "/api/v1/namespaces/a/pods/b/exec", Command(["ls"], "", b"", 100))
            yield asyncio.create_task(call), session
    finally:
        await runner.cleanup()


@pytest.mark.parametrize(
    ("last", "error"),
    [
        (b"\x01output", Unreachable),
        (b'\x03{"status": "Succ', Unreachable),
        (b'\x03{"status": "Failure"}', ApiError),
    ],
)
async def test_an_end_without_an_exit_code_is_an_error(tmp_path, last, error):
    async with command_answered_by(lambda socket: socket.send_bytes(last), tmp_path) as (command, _):
        with pytest.raises(error):
            await command


@pytest.mark.parametrize("lost", ["lease", "session"])
async def test_a_silent_command_is_cut_off(tmp_path, lost):
    started, hung_up = asyncio.Event(), asyncio.Event()

    async def stall(socket):
        started.set()
        await socket.receive()
        hung_up.set()

    def gate(request):
        return Response.refusal(503, "lost") if started.is_set() and lost == "lease" else None

    async with command_answered_by(stall, tmp_path, gate=gate) as (command, session):
        await started.wait()
        if lost == "session":
            await session.close()
        await hung_up.wait()
        [ending] = await asyncio.gather(command, return_exceptions=True)
        assert isinstance(ending, ApiError if lost == "lease" else asyncio.CancelledError)


@pytest.mark.parametrize(("stdin", "version"), [(b"", "v4"), (b"input", "v5")])
def test_only_input_calls_for_the_protocol_that_the_api_server_translates(stdin, version):
    headers = Command(["cat"], "", stdin, 100).request("/exec").headers
    assert headers["Sec-WebSocket-Protocol"] == f"{version}.channel.k8s.io"
