"""The route /metrics, and how the manager's servers listen."""

import asyncio
import ssl
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, ProcessCollector, generate_latest

from watchkeeper import __version__
from watchkeeper.manager.settings import Address
from watchkeeper.support.errors import UserError
from watchkeeper.support.metrics import REGISTRY, SERVED, gauge
from watchkeeper.support.tasks import Tasks

Route = Callable[[web.BaseRequest], Awaitable[web.Response]]

ProcessCollector(registry=REGISTRY)
for _program in ("ansible", "helm"):
    _info = gauge(f"{_program}_operator_build_info", "The version.", ["commit", "version"])
    _info.labels("unknown", f"watchkeeper-{__version__}").set(1)


async def metrics(request: web.BaseRequest) -> web.Response:
    body = await asyncio.to_thread(generate_latest, SERVED)  # With many resources, this takes long.
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})


def metrics_tls(tasks: Tasks) -> ssl.SSLContext:
    """Serve the certificate in controller-runtime's folder, and its renewals; else a self-signed one."""
    from watchkeeper.support import certificates
    from watchkeeper.webhooks.tls import ServingCertificate

    serving, folder = ServingCertificate(), Path(tempfile.gettempdir(), "k8s-metrics-server", "serving-certs")
    files = folder / "tls.crt", folder / "tls.key"
    if all(file.exists() for file in files):
        serving.load(*files)
        tasks.spawn(serving.follow(*files), "follow the metrics' certificate")
    else:
        authority = certificates.create_authority("watchkeeper-metrics-ca")
        serving.use(certificates.issue(authority, "localhost", hosts=["localhost", "127.0.0.1"]))
    return serving.context


def router(routes: Mapping[str, Route]) -> web.Server:
    async def handle(request: web.BaseRequest) -> web.Response:
        route = routes.get(request.path.rstrip("/"))
        return await route(request) if route else web.Response(status=404, text=f"try {', '.join(routes)}")

    return web.Server(handle, access_log=None)


@asynccontextmanager
async def listening(
    server: web.Server, address: Address, flag: str, tls: ssl.SSLContext | None = None, drain: float = 0.5
) -> AsyncIterator[Address]:
    """`flag` is the one that sets the address. On exit, calls under way get `drain` seconds to end."""
    runner = web.ServerRunner(server, shutdown_timeout=drain)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host or None, address.port, ssl_context=tls).start()
        except OSError as error:
            raise UserError(
                f"cannot listen on {address.host}:{address.port}: {error.strerror}; change {flag}"
            ) from error
        yield Address(address.host, runner.addresses[0][1])
    finally:
        await runner.cleanup()
