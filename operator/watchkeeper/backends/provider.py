"""The part of a backend that runs content. Each is imported and started only if watches.yaml needs it."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from watchkeeper.controller.executor import Daemon, Executor
from watchkeeper.controller.reconcilers import Reconcilers
from watchkeeper.controller.steps import Steps, Sweeper
from watchkeeper.kube.client import Client
from watchkeeper.project.backend import Backend, backends
from watchkeeper.project.watches.model import Watch
from watchkeeper.project.watches.webhooks import Webhook
from watchkeeper.proxy.proxy import Proxy

if TYPE_CHECKING:  # Most operators have no webhooks, and never load them.
    from watchkeeper.webhooks.hooks import Runner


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
    # A local run stands for a pod in each resource's namespace, and these variables say which that is.
    namespace_variables: tuple[str, ...] = ()


@dataclass(frozen=True)
class Environment:
    settings: BackendSettings
    workspace: Path  # A private temp folder that goes with the process.
    client: Client  # The operator's own. A run uses its session's.
    proxy: Proxy  # A provider whose runs start processes calls `listen`.
    project: Path  # The folder of watches.yaml.


class Provider(ABC):
    """Holds what all the entries of one backend share in a process, such as the Ansible engine."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment

    async def start(self) -> None:
        """Raises UserError. It must not need the cluster to answer."""

    async def close(self) -> None:
        """It is called even if `start` failed."""

    @abstractmethod
    async def executor(self, watch: Watch) -> Executor:
        """Serve one of `Watch.steps`. Raises UserError. It is called again for an entry that is reloaded."""

    def sweeper(self, watch: Watch) -> Sweeper:
        """Return what removes the work of steps that the entry no longer has, if the declaration `sweeps`."""
        raise NotImplementedError

    async def webhook(self, watch: Watch, webhook: Webhook) -> "Runner":
        """Raises UserError. A backend whose declaration says `serves_webhooks` must define it."""
        raise NotImplementedError

    def daemons(self) -> Sequence[Daemon]:
        """Return those of the whole process, as the content that is loaded has them."""
        return ()

    async def problem(self, *, liveness: bool) -> str | None:
        """Tell why the content fails the readiness probe, or the liveness probe."""
        return None

    async def reloaded(self) -> None:
        """Release what only the content from before a reload used."""


class Providers:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._started: dict[str, Provider] = {}
        self._closing = AsyncExitStack()

    async def of(self, backend: Backend) -> Provider:
        name = backend.provider
        if name not in self._started:
            provider: Provider = pkgutil.resolve_name(name)(self._environment)
            self._closing.push_async_callback(provider.close)
            await provider.start()
            self._started[name] = provider
        return self._started[name]

    async def webhook(self, watch: Watch, webhook: Webhook) -> "Runner":
        return await (await self.of(webhook.content.backend())).webhook(watch, webhook)

    async def executor(self, watch: Watch) -> Executor:
        steps = {step.step: await (await self.of(step.backends[0])).executor(step) for step in watch.steps}
        # The step that is gone may have been the last of its type. Only a status of our own can show that.
        concerned = backends().values() if watch.listed_steps and watch.manage_status else watch.backends
        sweepers = [(await self.of(each)).sweeper(watch) for each in concerned if each.sweeps]
        return (Reconcilers if watch.reconcilers else Steps)(watch, steps, sweepers)

    def daemons(self) -> list[Daemon]:
        return [daemon for provider in self._started.values() for daemon in provider.daemons()]

    async def problem(self, *, liveness: bool) -> str | None:
        for provider in list(self._started.values()):
            if problem := await provider.problem(liveness=liveness):
                return problem
        return None

    async def reloaded(self) -> None:
        for provider in self._started.values():
            await provider.reloaded()

    async def close(self) -> None:
        await self._closing.aclose()
