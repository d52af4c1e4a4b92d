"""Runs the webhook server, with its certificate and its endpoints."""

import asyncio
import tempfile
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path

import structlog

from watchkeeper.backends.provider import Providers
from watchkeeper.controller.runtime import Runtime
from watchkeeper.kube.credentials.loading import in_pod
from watchkeeper.manager.endpoints import listening
from watchkeeper.manager.settings import Address, Registrar, WebhookSettings
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError
from watchkeeper.support.tasks import Tasks
from watchkeeper.webhooks.admission import AdmissionEndpoint, OwnWrites
from watchkeeper.webhooks.configurations import Names, webhooks_of
from watchkeeper.webhooks.conversion import ConversionEndpoint
from watchkeeper.webhooks.hooks import Hook
from watchkeeper.webhooks.managed import ManagedCertificates
from watchkeeper.webhooks.server import Endpoint, review_server
from watchkeeper.webhooks.tls import ServingCertificate

log = structlog.get_logger("webhooks")

_LINGER_SECONDS = 2.0  # A Service goes on sending calls to a pod for a moment after its SIGTERM.
_DRAIN_SECONDS = 5.0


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
        self._endpoints: dict[str, Endpoint] = {}
        self._listening = AsyncExitStack()

    async def serve(self, watches: Sequence[Watch]) -> None:
        """Serve these webhooks, in place of any before. After a UserError the earlier ones stay."""
        if self.port is None and not self._can_serve(watches):
            return
        endpoints = await self._endpoints_for(watches)
        self._endpoints.update(endpoints)  # The old ones may still be registered.
        if self.port is None:
            self.port = await self._listen(watches)
        if self._registrar:
            await self._registrar.register(watches, self._endpoints, self.port)
        self._endpoints.clear()
        self._endpoints.update(endpoints)

    async def close(self) -> None:
        if self._registrar:
            await self._registrar.unregister()
        elif self.port and in_pod():
            await asyncio.sleep(_LINGER_SECONDS)
        await self._tasks.close()
        await self._listening.aclose()

    async def _endpoints_for(self, watches: Sequence[Watch]) -> dict[str, Endpoint]:
        """Return what answers at each path. The loader has made sure that only conversions share one."""
        endpoints: dict[str, Endpoint] = {}
        converters: dict[str, dict[tuple[str, str], Hook]] = {}
        for watch in watches:
            for webhook in watch.webhooks:
                runner = await self._providers.webhook(watch, webhook)
                hook = Hook(watch.gvk, webhook, runner, self._runtime.proxy)
                if webhook.type == "conversion":
                    converters.setdefault(webhook.path, {})[watch.gvk.group, watch.gvk.kind] = hook
                else:
                    endpoints[webhook.path] = AdmissionEndpoint(hook, self._own_writes)
        return endpoints | {path: ConversionEndpoint(hooks) for path, hooks in converters.items()}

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
        if in_pod() or not any(watch.steps for watch in watches):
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
            names = Names(options.managed_certs)
            await ManagedCertificates(self._runtime, names, watches, serving, self._tasks).start()
        else:
            files = self._cert_folder / options.cert_name, self._cert_folder / options.cert_key
            serving.load(*files)
            self._tasks.spawn(serving.follow(*files), "follow the webhooks' certificate")
        server, address = review_server(self._endpoints), Address(options.host, options.port or 0)
        host, port = await self._listening.enter_async_context(
            listening(server, address, "--webhook-port", serving.context, _DRAIN_SECONDS)
        )
        log.info(f"Serving webhooks on {host}:{port}")
        return port
