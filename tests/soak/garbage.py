"""Stands in for the API server, and answers some calls with status 200 and nonsense."""

import asyncio
import ssl
import threading
from contextlib import suppress

import aiohttp
from aiohttp import web

_SHARE = 0.4
_ANSWERS = [
    ("text/html", b"<html><body>Please sign in</body></html>"),
    *(("application/json", body) for body in (b"", b'{"kind": "Li', b"null\n", b"[]\n", b"{}\n")),
]
_PASSED_ON = ("Accept", "Authorization", "Content-Type", "User-Agent")


class Garbage:
    def __init__(self, sandbox, chance):
        self.answers = 0
        self._sandbox = sandbox
        self._chance = chance
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    async def _start(self):
        authority = self._sandbox.ca_file
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(authority.with_name("server.crt"), authority.with_name("server.key"))
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=authority), limit=0)
        self._session = aiohttp.ClientSession(connector=connector)
        server = web.Server(self._answer, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls).start()
        self.port = self._runner.addresses[0][1]

    async def _stop(self):
        await self._runner.cleanup()
        await self._session.close()

    async def _answer(self, request):
        response = web.StreamResponse(status=502)
        with suppress(aiohttp.ClientError, OSError):
            body = await request.read()
            if self._chance.random() < _SHARE:
                self.answers += 1
                content_type, nonsense = self._chance.choice(_ANSWERS)
                return web.Response(body=nonsense, content_type=content_type)
            headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
            url = self._sandbox.url + request.raw_path
            async with self._session.request(request.method, url, data=body, headers=headers) as real:
                response.set_status(real.status)
                response.headers["Content-Type"] = real.headers.get("Content-Type", "")
                await response.prepare(request)
                async for data in real.content.iter_any():
                    await response.write(data)
        return response
