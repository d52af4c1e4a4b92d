"""One operator process, from start to shutdown."""

import asyncio
import gc
import signal
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import structlog

from watchkeeper import __version__
from watchkeeper.backends.provider import Environment, Providers
from watchkeeper.controller.controller import Controller
from watchkeeper.controller.metrics import QueueCollector
from watchkeeper.controller.queue.scheduler import SoleReplica
from watchkeeper.controller.runtime import Runtime
from watchkeeper.kube.client import Client, connect
from watchkeeper.kube.leases import LEASE
from watchkeeper.kube.objects import GVK, Ref
from watchkeeper.manager import endpoints, tracing
from watchkeeper.manager.access import AccessReviews
from watchkeeper.manager.capacity import Capacity
from watchkeeper.manager.coordination import Coordinator, Duties
from watchkeeper.manager.election import Election
from watchkeeper.manager.liveness import stuck_watch
from watchkeeper.manager.readiness import FirstContact, Readiness
from watchkeeper.manager.settings import Address, Settings
from watchkeeper.manager.sharding import Sharding
from watchkeeper.project.project import Project
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.proxy import Proxy
from watchkeeper.support import descriptors
from watchkeeper.support.errors import UserError
from watchkeeper.support.memory import limit_fragmentation
from watchkeeper.support.metrics import REGISTRY
from watchkeeper.support.scratch import ScratchFolder
from watchkeeper.support.tasks import Tasks, supervised

if TYPE_CHECKING:
    from watchkeeper.manager.webhooks import Webhooks

log = structlog.get_logger("manager")

_ALLOCATIONS_BETWEEN_COLLECTIONS = 10_000  # Python's 700 is less than one run makes.
_USUAL_CHILD_KINDS = 8  # Which there are shows only in the runs.


@dataclass
class Manager:
    settings: Settings
    runtime: Runtime
    providers: Providers
    capacity: Capacity
    coordinator: Coordinator | None
    controllers: dict[GVK, Controller] = field(default_factory=dict)
    addresses: dict[str, Address] = field(default_factory=dict)
    webhooks: "Webhooks | None" = None
    ready: bool = False
    contact: FirstContact = field(default_factory=FirstContact)

    def obstacle(self) -> str | None:
        """Tell what keeps the operator from its work at this instant."""
        if not self.ready:
            return "starting"
        # Listing a kind may need our own webhook, which gets calls only while the pod is ready.
        if self.contact.problem or (self.webhooks and self.webhooks.address):
            return self.contact.problem
        watches = map(self.runtime.watchers.problem_with, self.controllers)
        return next(filter(None, watches), self.coordinator.problem if self.coordinator else None)

    async def controller_for(self, watch: Watch) -> Controller:
        assert watch.content is not None
        backend = await (await self.providers.of(watch.content)).backend(watch)
        period, limit = self.settings.period_for(watch), _limit(self.settings, self.capacity, watch)
        return Controller(watch, backend, self.runtime, period=period, limit=limit)

    async def reload(self, watches: Sequence[Watch], changed: Sequence[Watch]) -> None:
        """Go on with `watches`, starting those in `changed` anew. After a UserError nothing has changed."""
        fresh = {watch.gvk: await self.controller_for(watch) for watch in changed if watch.content}
        await self.serve_webhooks(watches)
        kept = {watch.gvk for watch in watches if watch.content} - fresh.keys()
        for gvk in self.controllers.keys() - kept:
            await self.controllers.pop(gvk).stop(grace=0)
        for gvk, controller in fresh.items():
            self.controllers[gvk] = controller
            controller.start(reloaded=True)

    async def serve_webhooks(self, watches: Sequence[Watch]) -> None:
        """Serve these webhooks, in place of any before. After a UserError the earlier ones stay."""
        if self.webhooks is None and any(watch.webhooks for watch in watches):
            from watchkeeper.manager.webhooks import Webhooks  # Large, and most operators have none.

            self.webhooks = Webhooks(self.settings, self.runtime, self.providers)
        if self.webhooks:
            await self.webhooks.serve(watches)

    async def stop_webhooks(self) -> None:
        if self.webhooks:
            await self.webhooks.close()

    async def run_until_signal(self) -> None:
        """At SIGTERM or Ctrl-C, let runs finish within the grace period. At a second one, end them."""
        loop, signals = asyncio.get_running_loop(), asyncio.Queue[None]()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, signals.put_nowait, None)
        await signals.get()
        log.info("Stopping once the runs under way have finished")
        if self.coordinator:
            self.coordinator.begin_leaving()
        waits = [
            asyncio.create_task(self.runtime.scheduler.stop(self.settings.shutdown_grace)),
            asyncio.create_task(signals.get()),
        ]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        for wait in waits:
            wait.cancel()


def read_watches(settings: Settings) -> Sequence[Watch]:
    loaded = Project.beside(
        settings.watches_file,
        roles_path=settings.backends.ansible_roles_path,
        collections_path=settings.backends.ansible_collections_path,
    ).loaded_watches()
    for warning in loaded.warnings:
        log.warning(warning)
    return loaded.watches


@asynccontextmanager
async def operating(settings: Settings, watches: Sequence[Watch]) -> AsyncIterator[Manager]:
    """Start everything. Nothing here waits for the cluster: listing a kind may need our own webhook."""
    limit_fragmentation()
    _make_room_for_watches(settings, watches)
    async with AsyncExitStack() as stack, supervised() as on_crash:
        workspace = stack.enter_context(ScratchFolder())
        connection, client = await stack.enter_async_context(connect(settings.credentials))
        proxy = Proxy(connection, client.discovery, workspace, settings.proxy_port)
        stack.push_async_callback(proxy.close)
        providers = Providers(Environment(settings.backends, workspace, client, proxy))
        stack.push_async_callback(providers.close)

        capacity = Capacity.detect()
        if shortage := capacity.shortage(watches):
            log.warning(shortage)
        reconciled = [watch for watch in watches if watch.content]
        wanted = max((_limit(settings, capacity, watch) for watch in reconciled), default=1)
        runs = settings.max_concurrent_runs or capacity.runs_in_all(watches, wanted)
        trace = stack.enter_context(tracing.exporting()) if tracing.is_requested() else None
        coordinator = _coordinator(settings, client, connection.credentials.namespace)
        coordinating = Tasks(on_crash)
        if coordinator:  # These unwind after the runtime, so that the Lease is held until the last run ends.
            stack.push_async_callback(coordinator.resign)
            stack.push_async_callback(coordinating.close)
        runtime = Runtime(
            connection,
            client,
            proxy,
            coordinator or SoleReplica(),
            namespaces=settings.namespaces,
            max_concurrent_runs=runs,
            inject_owner=settings.inject_owner_ref,
            runs_kept=settings.run_history,
        )
        runtime.tasks.on_crash = on_crash
        stack.push_async_callback(runtime.close)
        if trace:
            runtime.run_listeners.append(trace)
        REGISTRY.register(collector := QueueCollector(runtime.scheduler.queue))
        stack.callback(REGISTRY.unregister, collector)

        manager = Manager(settings, runtime, providers, capacity, coordinator)
        runtime.tasks.spawn(manager.contact.make(client), "reach the API server")
        await _serve_endpoints(manager, stack)
        stack.push_async_callback(manager.stop_webhooks)
        await manager.serve_webhooks(watches)
        for watch in reconciled:
            manager.controllers[watch.gvk] = await manager.controller_for(watch)
        for controller in manager.controllers.values():
            controller.start()
        if coordinator:
            coordinating.spawn(coordinator.run(Duties(manager.controllers, runtime.scheduler)), "coordinate")
        gc.freeze()  # What start-up made lives for ever, so the collector need not walk it again.
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        manager.ready = True
        log.info(
            f"Watching {', '.join(watch.gvk.kind for watch in reconciled) or 'nothing'} "
            f"in {', '.join(settings.namespaces) or 'all namespaces'}",
            version=__version__,
            max_concurrent_runs=runs,
        )
        yield manager


def _make_room_for_watches(settings: Settings, watches: Sequence[Watch]) -> None:
    descriptors.raise_limit()
    scopes = len(settings.namespaces) or 1
    kinds = sum(1 + len(watch.triggers) for watch in watches if watch.content)
    if shortage := descriptors.shortage(scopes * kinds):
        raise UserError(shortage)
    if shortage := descriptors.shortage(scopes * (kinds + _USUAL_CHILD_KINDS)):
        log.warning(f"If runs make or read {_USUAL_CHILD_KINDS} more kinds in each namespace, {shortage}")


def _coordinator(settings: Settings, client: Client, own_namespace: str) -> Coordinator | None:
    if (election := settings.election) is None:
        return None
    lease = Ref(LEASE, election.namespace or own_namespace, election.lease_name)
    return (Sharding if election.sharded else Election)(client, lease, election.timing)


def _limit(settings: Settings, capacity: Capacity, watch: Watch) -> int:
    return settings.concurrency_for(watch) or capacity.runs_per_kind(watch)


async def _serve_endpoints(manager: Manager, stack: AsyncExitStack) -> None:
    if address := manager.settings.health_address:
        routes = {
            "/healthz": endpoints.probe(lambda: stuck_watch(manager.runtime.watchers.open)),
            "/readyz": endpoints.probe(Readiness(manager.obstacle)),
        }
        server = endpoints.serving(address, routes, "--health-probe-bind-address")
        manager.addresses["health"] = await stack.enter_async_context(server)
    if address := manager.settings.metrics_address:
        route: endpoints.Route = endpoints.metrics
        if manager.settings.metrics_require_rbac:
            route = AccessReviews(manager.runtime.client).protect(route)
        tls = endpoints.metrics_tls(manager.runtime.tasks) if manager.settings.metrics_secure else None
        server = endpoints.serving(address, {"/metrics": route}, "--metrics-bind-address", tls)
        manager.addresses["metrics"] = await stack.enter_async_context(server)
