"""What a manager is built with. Durations are seconds."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from watchkeeper.backends.provider import BackendSettings
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.kube.leases import Timing
from watchkeeper.project.backend import Backend
from watchkeeper.project.watches.model import Watch

if TYPE_CHECKING:
    from watchkeeper.support.certificates import KeyPair
    from watchkeeper.webhooks.server import Endpoint

LOOPBACK = "127.0.0.1"


class Address(NamedTuple):
    host: str  # Empty for every interface.
    port: int


@dataclass(frozen=True)
class ElectionSettings:
    lease_name: str
    namespace: str | None = None  # None is the pod's, or the context's.
    timing: Timing = field(default_factory=Timing)
    sharded: bool = False


@dataclass(frozen=True)
class WebhookSettings:
    host: str = LOOPBACK  # Empty for every interface.
    port: int | None = 0  # None serves no webhooks, and 0 takes a free port.
    cert_path: Path | None = None
    cert_name: str = "tls.crt"
    cert_key: str = "tls.key"
    managed_certs: str | None = None  # The project's name, which starts the names of its objects.
    register_conversion: bool = False


class Registrar(Protocol):
    """Makes the cluster call the webhook server, where no deployed configuration does."""

    def issue_certificate(self) -> "KeyPair":
        """Return the certificate to serve. It is not called if the settings have a `cert_path`."""

    async def register(self, watches: Sequence[Watch], endpoints: "dict[str, Endpoint]", port: int) -> None:
        """Return once these webhooks are in force, in place of any before. It may add to `endpoints`."""

    async def unregister(self) -> None: ...


@dataclass(frozen=True)
class Settings:
    watches_file: Path = Path("watches.yaml")
    credentials: CredentialSource = field(default_factory=CredentialSource)
    namespaces: tuple[str, ...] = ()  # Empty for all.

    reconcile_period: float | None = None
    max_concurrent_reconciles: int | None = None
    max_concurrent_runs: int | None = None
    inject_owner_ref: bool = True
    run_history: int = 5
    shutdown_grace: float = 30.0
    backends: BackendSettings = field(default_factory=BackendSettings)

    proxy_port: int = 0
    health_address: Address | None = None
    metrics_address: Address | None = None
    metrics_secure: bool = False
    metrics_require_rbac: bool = False
    election: ElectionSettings | None = None
    webhooks: WebhookSettings = field(default_factory=WebhookSettings)

    def period_for(self, watch: Watch) -> float:
        if watch.reconcile_period:
            return watch.reconcile_period
        if self.reconcile_period is not None:
            return self.reconcile_period
        return max((backend.period for backend in watch.backends), default=Backend.period)

    def concurrency_for(self, watch: Watch) -> int | None:
        suffix = f"{watch.gvk.kind}_{watch.gvk.group}".upper().replace(".", "_")
        for prefix in ("MAX_CONCURRENT_RECONCILES", "WORKER"):
            value = os.environ.get(f"{prefix}_{suffix}", "").strip()
            if value.isdecimal() and int(value) > 0:
                return int(value)
        return watch.max_concurrent_reconciles or self.max_concurrent_reconciles
