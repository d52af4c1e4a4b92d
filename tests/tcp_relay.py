"""A TCP relay in front of the sandbox's API server, for the faults of a network."""

import asyncio
import json
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class TcpRelay:
    def __init__(self, sandbox):
        self.delay = 0.0  # For each 4 KiB.
        self.target = urlsplit(sandbox.url).port  # For new connections.
        self._sandbox = sandbox
        self._links = {}
        self._silent = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._server = self._call(asyncio.start_server(self._relay, "127.0.0.1", 0))
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._server.close)
        self.cut()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def kubeconfig(self, user):
        path = self._sandbox.write_kubeconfig(user)
        config = json.loads(path.read_text())
        config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{self.port}"
        path.write_text(json.dumps(config))
        return path

    def silence(self):
        """Leave the open connections open, but carry nothing on them any more."""
        self._silent |= set(self._links)

    def cut(self):
        async def cut():
            links = list(self._links)
            for link in links:
                link.cancel()
            await asyncio.gather(*links, return_exceptions=True)

        self._call(cut())

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _relay(self, near_reader, near_writer):
        link = asyncio.current_task()
        self._links[link] = writers = [near_writer]
        copies = []
        try:
            with suppress(OSError, asyncio.CancelledError):
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.target)
                writers.append(far_writer)
                pairs = ((near_reader, far_writer), (far_reader, near_writer))
                copies = [asyncio.create_task(self._copy(link, *pair)) for pair in pairs]
                await asyncio.wait(copies, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for copy in copies:
                copy.cancel()
            for writer in writers:
                writer.close()
            del self._links[link]
            self._silent.discard(link)

    async def _copy(self, link, reader, writer):
        with suppress(OSError):
            while data := await reader.read(4096 if self.delay else 65536):
                if self.delay:
                    await asyncio.sleep(self.delay)
                if link not in self._silent:
                    writer.write(data)
                    await writer.drain()
