"""Wires the webhook server: its certificate, its content and, on a person's machine, its registration."""

import asyncio
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import structlog

from watchkeeper.backends.provider import Providers
from watchkeeper.controller.runtime import Runtime
from watchkeeper.kube.client import Client
from watchkeeper.kube.credentials.loading import in_pod
from watchkeeper.manager.settings import Address, Settings
from watchkeeper.project.watches.model import Watch
from watchkeeper.support import certificates
from watchkeeper.support.errors import UserError
from watchkeeper.support.tasks import Tasks
from watchkeeper.webhooks.configurations import Names, webhooks_of
from watchkeeper.webhooks.endpoints import build_endpoints
from watchkeeper.webhooks.managed import ManagedCertificates
from watchkeeper.webhooks.own_writes import OwnWrites
from watchkeeper.webhooks.registration import CANARY_PATH, Registration
from watchkeeper.webhooks.server import WebhookServer
from watchkeeper.webhooks.tls import CertificateFiles, ServingCertificate

log = structlog.get_logger("webhooks")

_LOOPBACK = "127.0.0.1"
_LINGER_SECONDS = 2.0  # A Service goes on sending calls to a pod for a moment after its SIGTERM.


class Webhooks:
    def __init__(
        self, settings: Settings, runtime: Runtime, providers: Providers, registrar: Client | None = None
    ) -> None:
        """`registrar` registers local webhooks, for an operator that has only the rights of its pod."""
        self._registrar = registrar or runtime.client
        self.address: Address | None = None  # Once it listens.
        self._settings = settings
        self._options = settings.webhooks
        self._runtime = runtime
        self._providers = providers
        self._own_writes = OwnWrites(runtime.client)
        self._tasks = Tasks(runtime.tasks.on_crash)
        self._server = WebhookServer()
        self._registration: Registration | None = None

    async def serve(self, watches: Sequence[Watch]) -> None:
        """Serve these webhooks, in place of any before. After a UserError the earlier ones stay."""
        if self.address is None and not self._can_serve(watches):
            return
        endpoints = await build_endpoints(
            watches, self._providers.webhook, self._runtime.proxy, self._own_writes
        )
        self._server.endpoints = self._server.endpoints | endpoints  # Until the old are unregistered.
        if self.address is None:
            await self._listen(watches)
        if self._registration:
            self._server.endpoints[CANARY_PATH] = self._registration.canary
            await self._registration.register(watches)
        self._server.endpoints = endpoints

    async def close(self) -> None:
        if self._registration:
            await self._registration.remove()
        elif self.address and in_pod():
            await asyncio.sleep(_LINGER_SECONDS)
        await self._tasks.close()
        if self.address:
            await self._server.close()

    def _can_serve(self, watches: Sequence[Watch]) -> bool:
        options = self._options
        if not webhooks_of(watches) or options.port is None:
            return False
        if self._settings.local or options.managed_certs or options.cert_path:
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

    async def _listen(self, watches: Sequence[Watch]) -> None:
        options, local, serving = self._options, self._settings.local, ServingCertificate()
        host = options.host or (_LOOPBACK if local else "")
        reached_at = _LOOPBACK if host in ("", "0.0.0.0", "::") else host
        authority = b""
        if local and not options.cert_path:
            authority = _use_throwaway_certificate(serving, reached_at)
        elif options.managed_certs:
            await self._manage_certificate(serving, Names(options.managed_certs), watches)
        else:
            certificate = self._cert_folder / options.cert_name
            files = CertificateFiles(certificate, self._cert_folder / options.cert_key, serving)
            files.load()
            self._tasks.spawn(files.follow(), "follow the webhooks' certificate")
            if local:
                beside = self._cert_folder / "ca.crt"
                authority = (beside if beside.exists() else certificate).read_bytes()
        self.address = Address(host, await self._server.listen(host, options.port or 0, serving.context))
        log.info(f"Serving webhooks on {host}:{self.address.port}")
        if local:
            self._registration = Registration(
                self._registrar,
                self._settings.watches_file,
                f"https://{f'[{reached_at}]' if ':' in reached_at else reached_at}:{self.address.port}",
                authority,
                strict=self._settings.in_sandbox,
                converts=self._settings.in_sandbox or options.register_conversion,
            )

    async def _manage_certificate(
        self, serving: ServingCertificate, names: Names, watches: Sequence[Watch]
    ) -> None:
        connection, client = self._runtime.connection, self._runtime.client
        namespace = os.environ.get("POD_NAMESPACE") or connection.credentials.namespace
        await ManagedCertificates(connection, client, names, namespace, watches, serving, self._tasks).start()


def _use_throwaway_certificate(serving: ServingCertificate, host: str) -> bytes:
    """Return its CA."""
    authority = certificates.create_authority("watchkeeper-local-ca")
    serving.use(certificates.issue(authority, "watchkeeper-local", hosts=[host]))
    return authority.certificate
