import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from helpers import config_map
from watchkeeper.kube.client import connect
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.proxy.ownership import Owner
from watchkeeper.proxy.proxy import Proxy
from watchkeeper.proxy.session import Session
from watchkeeper.support import programs


@dataclass
class Caller:
    """A run's session, and kubectl pointed at it."""

    proxy: Proxy
    session: Session
    owner: dict
    kubeconfig: Path

    async def start(self, *args, kubeconfig=None):
        return await asyncio.create_subprocess_exec(
            programs.find("kubectl"),
            f"--kubeconfig={kubeconfig or self.kubeconfig}",
            f"--cache-dir={self.kubeconfig.parent / 'cache'}",
            f"--namespace={self.owner['metadata']['namespace']}",
            *args,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )

    async def kubectl(self, *args, stdin="", check=True, kubeconfig=None):
        process = await self.start(*args, kubeconfig=kubeconfig)
        output = (await process.communicate(stdin.encode()))[0].decode()
        assert (process.returncode == 0) == check, output
        return output


@pytest.fixture
async def open_session(sandbox, cluster, tmp_path):
    """Each session's owner is a ConfigMap of its own, since any object can own."""
    async with AsyncExitStack() as stack:

        async def open_session(name="owner", policy=None, kubeconfig=sandbox.kubeconfig, **options):
            connection, client = await stack.enter_async_context(connect(CredentialSource(kubeconfig)))
            (folder := tmp_path / name).mkdir()
            proxy = Proxy(connection, client.discovery, folder)
            stack.push_async_callback(proxy.close)
            await proxy.listen()
            owner = cluster.create(config_map(name))
            session = await stack.enter_async_context(proxy.session(Owner.of(owner), policy, **options))
            proxy.write_kubeconfig(session, folder / "kubeconfig")
            return Caller(proxy, session, owner, folder / "kubeconfig")

        yield open_session


@pytest.fixture
async def run(open_session):
    return await open_session()
