"""Runs the webhook server, with its certificate and its endpoints."""

import asyncio
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import structlog

from watchkeeper.backends.provider import Providers
from watchkeeper.controller.runtime import Runtime
from watchkeeper.kube.credentials.loading import in_pod
from watchkeeper.manager.settings import Registrar, WebhookSettings
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError
from watchkeeper.support.tasks import Tasks
from watchkeeper.webhooks.admission import OwnWrites
from watchkeeper.webhooks.configurations import Names, webhooks_of
from watchkeeper.webhooks.endpoints import build_endpoints
from watchkeeper.webhooks.managed import ManagedCertificates
from watchkeeper.webhooks.server import WebhookServer
from watchkeeper.webhooks.tls import CertificateFiles, ServingCertificate

log = structlog.get_logger("webhooks")

_LINGER_SECONDS = 2.0  # A Service goes on sending calls to a pod for a moment after its SIGTERM.


class Webhooks:
    def __init__(
        self, options: WebhookSettings, runtime: Runtime, providers: Providers, registrar: Registrar | None
    ) -> None:
        self.port: int | None = None  # None until it listens.
        self._options = options
        self._registrar = registrar
        self._runtime = runtime
        self._providers = providers
        self._own_writes = OwnWrites(runtime.client)
        self._tasks = Tasks(runtime.tasks.on_crash)
        self._server = WebhookServer()

    async def serve(self, watches: Sequence[Watch]) -> None:
        """Serve these webhooks, in place of any before. After a UserError the earlier ones stay."""
        if self.port is None and not self._can_serve(watches):
            return
        endpoints = await build_endpoints(
            watches, self._providers.webhook, self._runtime.proxy, self._own_writes
        )
        self._server.endpoints = self._server.endpoints | endpoints  # The old ones may still be registered.
        if self.port is None:
            self.port = await self._listen(watches)
        if self._registrar:
            await self._registrar.register(watches, self._server, self.port, self._runtime.client)
        self._server.endpoints = endpoints

    async def close(self) -> None:
        if self._registrar:
            await self._registrar.unregister()
        elif self.port and in_pod():
            await asyncio.sleep(_LINGER_SECONDS)
        await self._tasks.close()
        if self.port:
            await self._server.close()

    def _can_serve(self, watches: Sequence[Watch]) -> bool:
        options = self._options
        if not webhooks_of(watches) or options.port is None:
            return False
        if self._registrar or options.managed_certs or options.cert_path:
            return True
        if (usual := self._cert_folder / options.cert_name).exists():
            return True
        problem = (
            f"The webhooks are not served, because there is no certificate at {usual}; "
            "give --webhook-cert-path or --webhook-managed-certs, or use `operator up local`"
        )
        if in_pod() or not any(watch.content for watch in watches):
            raise UserError(problem)
        log.warning(problem)
        return False

    @property
    def _cert_folder(self) -> Path:
        return self._options.cert_path or Path(tempfile.gettempdir(), "k8s-webhook-server", "serving-certs")

    async def _listen(self, watches: Sequence[Watch]) -> int:
        options, serving = self._options, ServingCertificate()
        if self._registrar and not options.cert_path:
            serving.use(self._registrar.issue_certificate())
        elif options.managed_certs:
            connection, client = self._runtime.connection, self._runtime.client
            namespace = os.environ.get("POD_NAMESPACE") or connection.credentials.namespace
            names = Names(options.managed_certs)
            await ManagedCertificates(
                connection, client, names, namespace, watches, serving, self._tasks
            ).start()
        else:
            folder = self._cert_folder
            files = CertificateFiles(folder / options.cert_name, folder / options.cert_key, serving)
            files.load()
            self._tasks.spawn(files.follow(), "follow the webhooks' certificate")
        port = await self._server.listen(options.host, options.port or 0, serving.context)
        log.info(f"Serving webhooks on {options.host}:{port}")
        return port
