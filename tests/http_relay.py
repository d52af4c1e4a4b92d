"""An HTTP relay in front of the sandbox's API server, which delays chosen calls or answers them itself."""

import asyncio
import json
import re
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import aiohttp
from aiohttp import web
from yarl import URL

from watchkeeper.kube.credentials.loading import CredentialSource

HTML = b"<html><body>Please sign in</body></html>"
GONE = json.dumps({"type": "ERROR", "object": {"kind": "Status", "code": 410}}).encode() + b"\n"


@dataclass
class Rule:
    call: str  # A pattern for `METHOD /path?query`.
    body: bytes
    status: int
    left: float
    used: int = 0


@dataclass
class Hold:
    call: str
    released: asyncio.Event
    used: int = 0


class HttpRelay:
    def __init__(self, sandbox):
        self.calls = []
        self._sandbox = sandbox
        self._credentials = CredentialSource(sandbox.kubeconfig).load()
        self._rules = []
        self._holds = []
        self._watches = {}
        self._ended = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._call(self._start())
        self.kubeconfig = self._sandbox.write_kubeconfig({"token": "unused"})
        config = json.loads(self.kubeconfig.read_text())
        config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{self._runner.addresses[0][1]}"}
        self.kubeconfig.write_text(json.dumps(config))
        return self

    def __exit__(self, *_):
        self.end_watches("")
        self._call(self._runner.cleanup())
        self._call(self._http.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def answer(self, call, body, *, status=200, times=float("inf")):
        """Set the rule's `left` to 0 to end it."""
        self._rules.append(rule := Rule(call, body, status, times))
        return rule

    @contextmanager
    def holding(self, call):
        """Keep these calls from the server until the block ends."""
        self._holds.append(hold := Hold(call, asyncio.Event()))
        try:
            yield hold
        finally:
            self._loop.call_soon_threadsafe(hold.released.set)

    def reset(self):
        self._rules = []

    def end_watches(self, pattern):
        async def end():
            self._ended.append(pattern)
            for answer, call in list(self._watches.items()):
                if re.search(pattern, call):
                    answer.close()

        self._call(end())

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self):
        connector = aiohttp.TCPConnector(limit=0, ssl=self._credentials.tls)
        self._http = aiohttp.ClientSession(connector=connector)
        self._runner = web.ServerRunner(web.Server(self._relay), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()

    async def _relay(self, request):
        self.calls.append(call := f"{request.method} {request.raw_path}")
        ended_before = len(self._ended)
        for hold in self._holds:
            if re.search(hold.call, call):
                hold.used += 1
                await hold.released.wait()
        for rule in self._rules:
            if rule.left > 0 and re.search(rule.call, call):
                rule.left, rule.used = rule.left - 1, rule.used + 1
                content_type = "text/html" if rule.body.startswith(b"<") else "application/json"
                return web.Response(status=rule.status, body=rule.body, content_type=content_type)
        headers = {
            name: request.headers[name] for name in ("Accept", "Content-Type") if name in request.headers
        }
        headers["Authorization"] = f"Bearer {self._sandbox.tokens['admin']}"
        url = URL(self._sandbox.url + request.raw_path, encoded=True)
        async with self._http.request(
            request.method, url, data=await request.read() or None, headers=headers
        ) as answer:
            head = {"Content-Type": answer.headers.get("Content-Type", "")}
            if "watch" not in request.query:
                return web.Response(status=answer.status, body=await answer.read(), headers=head)
            stream = web.StreamResponse(status=answer.status, headers=head)
            self._watches[answer] = call
            if any(re.search(pattern, call) for pattern in self._ended[ended_before:]):
                answer.close()  # It was ended while it was still opening.
            with suppress(aiohttp.ClientError, OSError):
                await stream.prepare(request)
                async for chunk in answer.content.iter_any():
                    await stream.write(chunk)
            del self._watches[answer]
            return stream
