"""What a caller sent through a tunnel reaches the server, however early the caller hangs up."""

import asyncio
import socket
import ssl

from helpers import write_files
from loopback_servers import AUTHORITY, kubeconfig
from watchkeeper.kube.client import connect
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.proxy import tunnel
from watchkeeper.proxy.proxy import Proxy
from watchkeeper.support.certificates import issue

SENT, KERNEL_BUFFER = 2 << 20, 32 << 10
UPGRADE = "Connection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n"


async def test_a_slow_server_gets_the_last_bytes_of_a_caller_that_has_gone(tmp_path, monkeypatch):
    received, dial = asyncio.Future(), tunnel._dial

    async def dial_with_small_buffer(*arguments):
        """Otherwise the kernel may have taken everything by the time that the caller has gone."""
        reader, writer = await dial(*arguments)
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, KERNEL_BUFFER)
        return reader, writer

    async def read_slowly(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(f"HTTP/1.1 101 Switching Protocols\r\n{UPGRADE}".encode())
        total = 0
        while data := await reader.read(1 << 16):
            total += len(data)
            await asyncio.sleep(0.002)
        received.set_result(total)
        writer.close()

    monkeypatch.setattr(tunnel, "_dial", dial_with_small_buffer)
    tls = issue(AUTHORITY, "slow", hosts=["127.0.0.1"]).server_context()
    async with await asyncio.start_server(read_slowly, "127.0.0.1", 0, ssl=tls) as server:
        server.sockets[0].setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, KERNEL_BUFFER)
        config = kubeconfig(f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        source = CredentialSource(write_files(tmp_path, {"kubeconfig": config}) / "kubeconfig")
        async with connect(source) as (connection, client):
            proxy = Proxy(connection, client.discovery, tmp_path)
            await proxy.listen()
            async with proxy.session(None) as session:
                trust, port = ssl.create_default_context(cafile=proxy.ca_file), proxy.url.rpartition(":")[2]
                reader, writer = await asyncio.open_connection("127.0.0.1", port, ssl=trust)
                head = "POST /api/v1/namespaces/home/pods/host/exec HTTP/1.1\r\nHost: proxy\r\n"
                writer.write(f"{head}Authorization: Bearer {session.token}\r\n{UPGRADE}".encode())
                await reader.readuntil(b"\r\n\r\n")
                writer.write(bytes(SENT))
                writer.close()
                total = await asyncio.wait_for(received, 60)
            await proxy.close()
    assert total == SENT
