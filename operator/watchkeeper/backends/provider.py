"""How a process starts a kind of backend. Each is imported and started only if watches.yaml needs it."""

import importlib
from abc import ABC, abstractmethod
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from watchkeeper.controller.backend import Backend
from watchkeeper.kube.client import Client
from watchkeeper.project.watches.model import Chart, Content, Handler, Watch
from watchkeeper.proxy.proxy import Proxy


@dataclass(frozen=True)
class BackendSettings:
    engine: Literal["fast", "stock"] = "fast"
    ansible_verbosity: int = 2
    ansible_args: str = ""
    ansible_log_events: Literal["tasks", "everything", "nothing"] = "tasks"
    ansible_roles_path: str | None = None
    ansible_collections_path: str | None = None
    suppress_override_values: bool = False
    logs_for_people: bool = False


@dataclass(frozen=True)
class Environment:
    settings: BackendSettings
    workspace: Path  # A private temp folder that goes with the process.
    client: Client  # The operator's own. A run uses its session's.
    proxy: Proxy  # A provider whose runs start processes calls `listen`.


class Provider(ABC):
    """Holds what all the backends of one kind share, such as the Ansible engine."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment

    async def start(self) -> None:
        """Raises UserError. It must not need the cluster to answer."""
        return

    async def close(self) -> None:
        return

    @abstractmethod
    async def backend(self, watch: Watch) -> Backend:
        """Raises UserError. It is called again for an entry that is reloaded."""


class Providers:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._started: dict[str, Provider] = {}
        self._closing = AsyncExitStack()

    async def of(self, content: Content) -> Provider:
        name = (
            "helm" if isinstance(content, Chart) else "python" if isinstance(content, Handler) else "ansible"
        )
        if name not in self._started:
            module = importlib.import_module(f"watchkeeper.backends.{name}.provider")
            provider: Provider = getattr(module, f"{name.title()}Provider")(self._environment)
            self._closing.push_async_callback(provider.close)
            await provider.start()
            self._started[name] = provider
        return self._started[name]

    async def close(self) -> None:
        await self._closing.aclose()
