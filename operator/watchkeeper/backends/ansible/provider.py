"""What all of a process's roles and playbooks share."""

import asyncio
import os
from typing import TYPE_CHECKING

import structlog

from watchkeeper.backends.ansible import search_paths
from watchkeeper.backends.ansible.artifacts import Artifacts
from watchkeeper.backends.ansible.engine import Engine
from watchkeeper.backends.ansible.executor import AnsibleExecutor
from watchkeeper.backends.ansible.output.user_metrics import UserMetrics
from watchkeeper.backends.ansible.proxy_variables import exempting_our_proxy
from watchkeeper.backends.ansible.runner import AnsibleRunner
from watchkeeper.backends.provider import Environment, Provider
from watchkeeper.project.watches.model import Watch
from watchkeeper.project.watches.webhooks import Webhook
from watchkeeper.support.metrics import REGISTRY

if TYPE_CHECKING:
    from watchkeeper.webhooks.hooks import Runner

log = structlog.get_logger("runner")


class AnsibleProvider(Provider):
    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        settings = environment.settings
        env = search_paths.engine_environment(settings.ansible_collections_path)
        env |= exempting_our_proxy(os.environ)
        env |= search_paths.stand_in_for_the_image(environment.project, os.environ)
        self.engine = Engine(settings.engine, env, [search_paths.OUR_COLLECTIONS])
        self.runner = AnsibleRunner(self.engine, environment)
        self._artifacts = Artifacts(environment.workspace)
        self._user_metrics = UserMetrics(REGISTRY)

    async def start(self) -> None:
        for name in ("K8S_AUTH_HOST", "HELM_KUBEAPISERVER"):
            if host := os.environ.get(name):
                log.warning(f"{name} sends tasks to {host}, past the operator; unset it unless you mean that")
        self._artifacts.link_from_upstream_path()
        self.runner.env["WATCHKEEPER_USER_METRICS_URL"] = await self._user_metrics.listen()
        await asyncio.gather(self.engine.start(), self.environment.proxy.listen())

    async def close(self) -> None:
        await self.engine.close()
        await self._user_metrics.close()
        self._artifacts.close()

    async def executor(self, watch: Watch) -> AnsibleExecutor:
        return AnsibleExecutor(watch, self.environment.settings, self.runner, self._artifacts)

    async def webhook(self, watch: Watch, webhook: Webhook) -> "Runner":
        from watchkeeper.backends.ansible.webhooks import PlaybookRunner

        return PlaybookRunner(watch, webhook, self.runner)
