"""Starts and stops the simulated node."""

import asyncio
import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from aiohttp import web

from watchkeeper.kube.blocking import BlockingConnection
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import KubeError, suppress_status
from watchkeeper.kube.kinds import BY_NAME
from watchkeeper.kube.objects import GVK, NAMESPACE, POD, Obj, Ref
from watchkeeper.project.pod_rules import PodRules, rules_from
from watchkeeper.sandbox.node.control_loop import ControlLoop, Sync
from watchkeeper.sandbox.node.extensions import Extensions
from watchkeeper.sandbox.node.kubelet import NODE_NAME, Kubelet
from watchkeeper.sandbox.node.objects import CANARY, node_object
from watchkeeper.sandbox.node.provisioner import CLAIM, DEFAULT_CLASS, VOLUME, Provisioner
from watchkeeper.sandbox.node.server import Exec, KubeletServer
from watchkeeper.sandbox.node.services import ServiceServer
from watchkeeper.sandbox.processes import LOOPBACK
from watchkeeper.support.tasks import Tasks
from watchkeeper.webhooks.configurations import MUTATING, VALIDATING

_NODE = Ref(BY_NAME["Node"], "", NODE_NAME)


class SimulatedNode:
    """What `Sandbox.simulated_node` yields. Only `add_rules`, `execs` and `commands` are public."""

    def __init__(self, admin: BlockingConnection, say: Callable[[str], None]) -> None:
        self._admin = admin
        self._client = client = Client(admin.connection, admin.client.discovery, field_manager="kubelet")
        self._tasks = Tasks()
        self._kubelet = Kubelet(client)
        self._server = KubeletServer(client, self._kubelet, say)
        self._runner = web.AppRunner(
            self._server.app,
            access_log=None,
            handler_cancellation=True,
            shutdown_timeout=0.1,
            max_line_size=1 << 20,
        )
        services = ServiceServer(client, self._kubelet, say)
        self._services = web.AppRunner(services.app, access_log=None, shutdown_timeout=0.1)
        provisioner, extensions = Provisioner(client), Extensions(client, say)
        syncs: dict[GVK, Sync] = {
            POD: self._kubelet.sync,
            CLAIM: provisioner.sync_claim,
            VOLUME: provisioner.sync_volume,
            BY_NAME["Service"]: provisioner.sync_service,
            MUTATING: extensions.sync_webhooks,
            VALIDATING: extensions.sync_webhooks,
            BY_NAME["APIService"]: extensions.sync_api_service,
            NAMESPACE: extensions.sync_namespace,
        }
        self._loops = {gvk: ControlLoop(admin.connection, client, gvk, sync) for gvk, sync in syncs.items()}

    @property
    def execs(self) -> list[Exec]:
        """Every command that was sent to a running container, oldest first."""
        return list(self._server.execs)

    @property
    def commands(self) -> list[str]:
        """The same, as text."""
        return [each.command for each in self.execs]

    @property
    def services_url(self) -> str:
        """A Service answers below this URL, at /NAMESPACE/NAME/."""
        return f"http://{LOOPBACK}:{self._services.addresses[0][1]}"

    def add_rules(self, *rules: Mapping[str, Any]) -> None:
        """Put rules ahead of the others. They also apply to the pods that have not yet ended."""
        self.use(rules_from(rules) + self.rules)

    @property
    def rules(self) -> PodRules:
        return self._kubelet.rules

    def use(self, rules: PodRules) -> None:
        async def change() -> None:
            self._kubelet.rules = rules
            self._loops[POD].resync()

        self._admin.run(change())

    async def start(self, tls: ssl.SSLContext) -> None:
        await self._runner.setup()
        await web.TCPSite(self._runner, LOOPBACK, 0, ssl_context=tls).start()
        await self._services.setup()
        await web.TCPSite(self._services, LOOPBACK, 0).start()
        await self._client.apply(DEFAULT_CLASS)
        version = await self._client.discovery.server_version()
        await self._client.create(node_object(self._runner.addresses[0][1], version))
        # The API server taints each new node, for a controller that we don't run to find it ready.
        await self._client.patch(_NODE, {"spec": {"taints": None}})
        for gvk, loop in self._loops.items():
            self._tasks.spawn(loop.run(), f"simulate {gvk.kind}")
        await self._client.apply(CANARY)

    async def has_controllers(self) -> bool:
        canary = await self._client.get(ref := Ref.of(CANARY))
        return "observedGeneration" in canary["status"] and await self._client.delete(ref)

    async def stop(self) -> None:
        """Take the pods along, since nothing could finish their deletion afterwards."""
        await self._tasks.close()
        await self._runner.cleanup()
        await self._services.cleanup()
        with suppress(KubeError):
            for obj in (CANARY, DEFAULT_CLASS):
                await self._client.delete(Ref.of(obj))
            await self._client.delete(_NODE)
            pods = await self._client.list(POD, fields=f"spec.nodeName={NODE_NAME}", metadata_only=True)
            await asyncio.gather(*map(self._remove_pods, {pod["metadata"]["namespace"] for pod in pods}))

    async def _remove_pods(self, namespace: str) -> None:
        options: Obj = {"gracePeriodSeconds": 0}
        path, params = f"/api/v1/namespaces/{namespace}/pods", {"fieldSelector": f"spec.nodeName={NODE_NAME}"}
        with suppress_status(404):
            await self._client.call("DELETE", path, options, params=params)
