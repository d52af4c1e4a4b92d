"""The webhook registrar of `up local`, `test` and `rbac`, whose operators have no Service."""

from collections.abc import Sequence

from watchkeeper.kube.client import Client
from watchkeeper.manager.settings import LOOPBACK, Settings
from watchkeeper.project.watches.model import Watch
from watchkeeper.support import certificates
from watchkeeper.webhooks.registration import CANARY_PATH, Registration
from watchkeeper.webhooks.server import WebhookServer


class LocalRegistrar:
    """Registers webhooks by their URL on this machine, until the operator stops."""

    def __init__(self, settings: Settings, *, in_sandbox: bool, client: Client | None = None) -> None:
        """A `client` registers in place of the operator's, which may have only the rights of its pod."""
        self._settings = settings
        self._in_sandbox = in_sandbox
        self._client = client
        self._host = LOOPBACK if settings.webhooks.host in ("", "0.0.0.0", "::") else settings.webhooks.host
        self._authority = b""
        self._registration: Registration | None = None

    def issue_certificate(self) -> certificates.KeyPair:
        authority = certificates.create_authority("watchkeeper-local-ca")
        self._authority = authority.certificate
        return certificates.issue(authority, "watchkeeper-local", hosts=[self._host])

    async def register(
        self, watches: Sequence[Watch], server: WebhookServer, port: int, client: Client
    ) -> None:
        if self._registration is None:
            options = self._settings.webhooks
            if folder := options.cert_path:
                beside = folder / "ca.crt"
                self._authority = (beside if beside.exists() else folder / options.cert_name).read_bytes()
            self._registration = Registration(
                self._client or client,
                self._settings.watches_file,
                f"https://{f'[{self._host}]' if ':' in self._host else self._host}:{port}",
                self._authority,
                strict=self._in_sandbox,
                converts=self._in_sandbox or options.register_conversion,
            )
        server.endpoints[CANARY_PATH] = self._registration.canary
        await self._registration.register(watches)

    async def unregister(self) -> None:
        if self._registration:
            await self._registration.remove()
