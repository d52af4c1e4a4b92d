"""The one place that wires an operator, for `run`, `up`, `test`, `rbac` and `plan`."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

import structlog

from watchkeeper.backends.provider import Environment, Providers
from watchkeeper.controller.queue.scheduler import Authority, SoleReplica
from watchkeeper.controller.runtime import Runtime
from watchkeeper.kube.client import Client, connect
from watchkeeper.kube.leases import LEASE
from watchkeeper.kube.objects import Ref
from watchkeeper.kube.transport import Transport
from watchkeeper.manager.capacity import Capacity
from watchkeeper.manager.election import LeaderElector
from watchkeeper.manager.manager import Manager, concurrency_of
from watchkeeper.manager.settings import Registrar, Settings
from watchkeeper.manager.sharding import Sharding
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.proxy import Interceptor, Proxy
from watchkeeper.support import descriptors
from watchkeeper.support.errors import UserError
from watchkeeper.support.memory import limit_fragmentation
from watchkeeper.support.scratch import ScratchFolder
from watchkeeper.support.tasks import Tasks, supervised

log = structlog.get_logger("manager")

_USUAL_CHILD_KINDS = 8  # An estimate, since only the runs show which kinds they use.


@asynccontextmanager
async def build_manager(
    settings: Settings,
    watches: Sequence[Watch],
    *,
    transport: Callable[[Transport], Interceptor] | None = None,
    registrar: Callable[[Client], Registrar] | None = None,
    authority: Authority | None = None,
) -> AsyncIterator[Manager]:
    """Yield a manager that does nothing until `Manager.running` is entered.

    `transport` is given the connection. What it returns gets every call of the operator and of its runs,
    apart from the operator's own watches. `registrar` is given the operator's client. Without one, the
    webhooks are served but not registered. `authority` says which resources may run where no Lease does.
    """
    limit_fragmentation()
    _make_room_for_watches(settings, watches)
    async with AsyncExitStack() as stack, supervised() as on_crash:
        workspace = stack.enter_context(ScratchFolder())
        connection, client = await stack.enter_async_context(connect(settings.credentials))
        if interceptor := transport(connection) if transport else None:
            client = Client(interceptor, interceptor.discovery)
        proxy = Proxy(connection, client.discovery, workspace, settings.proxy_port, interceptor)
        stack.push_async_callback(proxy.close)
        project = settings.watches_file.absolute().parent
        providers = Providers(Environment(settings.backends, workspace, client, proxy, project))
        stack.push_async_callback(providers.close)

        capacity = Capacity.detect()
        if shortage := capacity.shortage(watches):
            log.warning(shortage)
        limits = [concurrency_of(each, settings, capacity) for each in watches if each.steps]
        runs = settings.max_concurrent_runs or capacity.runs_in_all(watches, max(limits, default=1))
        coordinator = None
        if election := settings.election:
            lease = Ref(LEASE, election.namespace or connection.credentials.namespace, election.lease_name)
            mode = Sharding if election.sharded else LeaderElector
            coordinator = mode(client, lease, election.timing, Tasks(on_crash))
            # It closes after the runtime, so that the Lease is held until the last run has ended.
            stack.push_async_callback(coordinator.close)
        runtime = Runtime(
            connection,
            client,
            proxy,
            coordinator or authority or SoleReplica(),
            namespaces=settings.namespaces,
            max_concurrent_runs=runs,
            inject_owner=settings.inject_owner_ref,
            runs_kept=settings.run_history,
        )
        runtime.tasks.on_crash = on_crash
        stack.push_async_callback(runtime.close)
        own_registrar = registrar(client) if registrar else None
        yield Manager(settings, watches, runtime, providers, capacity, coordinator, own_registrar)


async def run_operator(settings: Settings, watches: Sequence[Watch]) -> None:
    """Run as a pod does, until a signal comes."""
    async with build_manager(settings, watches) as manager, manager.running():
        used, kube_log = manager.runtime.connection.credentials, structlog.get_logger("kube")
        kube_log.info("Using a cluster", context=used.context or "in-cluster", server=used.route)
        await manager.run_until_signal()


def _make_room_for_watches(settings: Settings, watches: Sequence[Watch]) -> None:
    descriptors.raise_limit()
    scopes = len(settings.namespaces) or 1
    kinds = sum(1 + len(watch.triggers) for watch in watches if watch.steps)
    if shortage := descriptors.shortage(scopes * kinds):
        raise UserError(shortage)
    if shortage := descriptors.shortage(scopes * (kinds + _USUAL_CHILD_KINDS)):
        log.warning(f"If runs make or read {_USUAL_CHILD_KINDS} more kinds in each namespace, {shortage}")
