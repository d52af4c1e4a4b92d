"""Starts, reloads and stops the controllers and servers of one operator."""

import asyncio
import functools
import gc
import signal
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import structlog

from watchkeeper import __version__
from watchkeeper.backends.provider import Providers
from watchkeeper.controller.controller import Controller
from watchkeeper.controller.daemons import Supervisor
from watchkeeper.controller.executor import Executor
from watchkeeper.controller.metrics import Outlook, OutlookCollector, QueueCollector, RolloutCollector
from watchkeeper.controller.rollout.roster import Roster
from watchkeeper.controller.runtime import Runtime
from watchkeeper.kube.objects import GVK
from watchkeeper.manager import tracing
from watchkeeper.manager.access import AccessReviews
from watchkeeper.manager.capacity import Capacity
from watchkeeper.manager.coordination import ControllerSet, Coordinator
from watchkeeper.manager.endpoints import Route, listening, metrics, metrics_tls, router
from watchkeeper.manager.health import ApiServerCheck, Readiness, probe, stuck_watch
from watchkeeper.manager.settings import Address, Registrar, Settings
from watchkeeper.project.project import Project
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.ownership import Policy
from watchkeeper.support.metrics import REGISTRY

if TYPE_CHECKING:
    from watchkeeper.manager.webhooks import Webhooks

log = structlog.get_logger("manager")

_ALLOCATIONS_BETWEEN_COLLECTIONS = 10_000  # With Python's 700, every run would start a collection.


@dataclass
class Manager:
    """`build_manager` makes it."""

    settings: Settings
    watches: Sequence[Watch]
    runtime: Runtime
    providers: Providers
    capacity: Capacity
    coordinator: Coordinator | None
    registrar: Registrar | None
    controllers: dict[GVK, Controller] = field(default_factory=dict)
    metrics_address: Address | None = None
    is_signalled: bool = False
    _webhooks: "Webhooks | None" = None
    _started: bool = False
    _api_server: ApiServerCheck = field(default_factory=ApiServerCheck)

    def __post_init__(self) -> None:
        self._daemons = Supervisor(self.runtime)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Start everything. Nothing here waits for the cluster: listing a kind may need our own webhook."""
        runtime = self.runtime
        async with AsyncExitStack() as stack:
            if tracing.is_requested():
                runtime.run_listeners.append(stack.enter_context(tracing.exporting()))
            queue = QueueCollector(runtime.scheduler.queue)
            for collector in (queue, OutlookCollector(self._outlooks), RolloutCollector(self._rosters)):
                REGISTRY.register(collector)
                stack.callback(REGISTRY.unregister, collector)
            runtime.tasks.spawn(self._api_server.run(runtime.client), "reach the API server")
            await self._serve_endpoints(stack)
            stack.push_async_callback(self._stop_webhooks)
            await self._serve_webhooks(self.watches)
            self.controllers |= await self._controllers_for(self.watches)
            for controller in self.controllers.values():
                controller.start()
            stack.push_async_callback(self._stop_daemons)
            self._tend_daemons()
            if self.coordinator:
                self.coordinator.start(ControllerSet(self.controllers, runtime.scheduler, self._tend_daemons))
            gc.freeze()  # What start-up made lives for ever, so the collector need not walk it again.
            gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
            self._started = True
            log.info(
                f"Watching {', '.join(gvk.kind for gvk in self.controllers) or 'nothing'} "
                f"in {', '.join(self.settings.namespaces) or 'all namespaces'}",
                version=__version__,
                max_concurrent_runs=runtime.max_concurrent_runs,
            )
            yield

    def _tend_daemons(self) -> None:
        if self.runtime.authority.holds_any():
            self._daemons.start(None, None, self.providers.daemons(), Policy(inject=False))
        else:
            self._daemons.stop(None)

    async def _stop_daemons(self) -> None:
        await asyncio.gather(
            self._daemons.close(), *(each.daemons.close() for each in self.controllers.values())
        )

    async def _content_problem(self, *, liveness: bool) -> str | None:
        """The content's checks may use its lifespans, so they wait until those have started."""
        return await self.providers.problem(liveness=liveness) if self._started else None

    def _outlooks(self) -> list[Outlook]:
        return [each for controller in list(self.controllers.values()) for each in controller.outlooks()]

    def _rosters(self) -> dict[GVK, Roster]:
        return {gvk: each.roster for gvk, each in list(self.controllers.items()) if each.roster}

    async def executor_for(self, watch: Watch) -> Executor:
        return await self.providers.executor(watch)

    async def reload(self, watches: Sequence[Watch], changed: Sequence[Watch]) -> None:
        """Go on with `watches`, starting those in `changed` anew. After a UserError nothing has changed."""
        fresh = await self._controllers_for(changed)
        await self._serve_webhooks(watches)
        self.watches = watches
        kept = {watch.gvk for watch in watches if watch.steps} - fresh.keys()
        for gvk in self.controllers.keys() - kept:
            await self.controllers.pop(gvk).stop(grace=0)
        if stopped := self._daemons.stop(None):
            await asyncio.wait(stopped)
        await self.providers.reloaded()
        for gvk, controller in fresh.items():
            self.controllers[gvk] = controller
            controller.start(reloaded=True)
        self._tend_daemons()

    async def run_until_signal(self) -> None:
        """At SIGTERM or Ctrl-C, let runs finish within the grace period. At a second one, end them."""
        loop, signals = asyncio.get_running_loop(), asyncio.Queue[None]()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, signals.put_nowait, None)
        await signals.get()
        self.is_signalled = True
        log.info("Stopping once the runs under way have finished")
        if self.coordinator:
            self.coordinator.begin_leaving()
        waits = [asyncio.create_task(self._finish()), asyncio.create_task(signals.get())]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        for wait in waits:
            wait.cancel()

    async def _finish(self) -> None:
        await asyncio.gather(self.runtime.scheduler.stop(self.settings.shutdown_grace), self._stop_daemons())

    async def _controllers_for(self, watches: Sequence[Watch]) -> dict[GVK, Controller]:
        return {
            watch.gvk: Controller(
                watch,
                await self.executor_for(watch),
                self.runtime,
                period=self.settings.period_for(watch),
                limit=concurrency_of(watch, self.settings, self.capacity),
            )
            for watch in watches
            if watch.steps
        }

    async def _serve_webhooks(self, watches: Sequence[Watch]) -> None:
        if self._webhooks is None and any(watch.webhooks for watch in watches):
            from watchkeeper.manager.webhooks import Webhooks  # It is large, and most operators need none.

            self._webhooks = Webhooks(self.settings.webhooks, self.runtime, self.providers, self.registrar)
        if self._webhooks:
            await self._webhooks.serve(watches)

    async def _stop_webhooks(self) -> None:
        if self._webhooks:
            await self._webhooks.close()

    async def _serve_endpoints(self, stack: AsyncExitStack) -> None:
        settings, runtime = self.settings, self.runtime
        if address := settings.health_address:
            is_live, is_ready = (
                functools.partial(self._content_problem, liveness=each) for each in (True, False)
            )
            routes = {
                "/healthz": probe(lambda: stuck_watch(runtime.watchers.open), is_live),
                "/readyz": probe(Readiness(self._readiness_problem), is_ready),
            }
            await stack.enter_async_context(listening(router(routes), address, "--health-probe-bind-address"))
        if address := settings.metrics_address:
            route: Route = metrics
            if settings.metrics_require_rbac:
                route = AccessReviews(runtime.client).protect(route)
            tls = metrics_tls(runtime.tasks) if settings.metrics_secure else None
            server = listening(router({"/metrics": route}), address, "--metrics-bind-address", tls)
            self.metrics_address = await stack.enter_async_context(server)

    def _readiness_problem(self) -> str | None:
        if not self._started:
            return "starting"
        # Listing a kind may need our own webhook, which gets calls only while the pod is ready.
        if self._api_server.problem or (self._webhooks and self._webhooks.port):
            return self._api_server.problem
        watches = map(self.runtime.watchers.problem_with, self.controllers)
        return next(filter(None, watches), self.coordinator.problem if self.coordinator else None)


def concurrency_of(watch: Watch, settings: Settings, capacity: Capacity) -> int:
    return settings.concurrency_for(watch) or capacity.runs_per_kind(watch)


def read_project(settings: Settings) -> Project:
    """Read watches.yaml anew, and log its warnings."""
    roles, collections = settings.backends.ansible_roles_path, settings.backends.ansible_collections_path
    project = Project.beside(settings.watches_file, roles_path=roles, collections_path=collections)
    for warning in project.loaded_watches().warnings:
        log.warning(warning)
    return project
