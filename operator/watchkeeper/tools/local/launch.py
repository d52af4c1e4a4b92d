"""Chooses a cluster, runs the operator on it, until a signal or for one run."""

import asyncio
import shlex
import shutil
import signal
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

import structlog

from watchkeeper.controller.queue.scheduler import Authority
from watchkeeper.kube.credentials.kubeconfig import kubeconfig_paths
from watchkeeper.kube.credentials.loading import CredentialSource, in_pod
from watchkeeper.manager.builder import build_manager
from watchkeeper.manager.manager import Manager
from watchkeeper.manager.registrar import LocalRegistrar
from watchkeeper.manager.settings import Settings
from watchkeeper.project.pod_rules import PodRules, load_pod_rules
from watchkeeper.project.project import Project
from watchkeeper.project.samples import namespaces_of
from watchkeeper.project.watches.model import Watch
from watchkeeper.sandbox import Sandbox
from watchkeeper.sandbox.node.node import SimulatedNode
from watchkeeper.support import programs
from watchkeeper.support.errors import UserError
from watchkeeper.support.tasks import Tasks
from watchkeeper.tools.local.crds import Crds
from watchkeeper.tools.local.live_table import LiveTable, say
from watchkeeper.tools.local.narration import narrate
from watchkeeper.tools.local.once import INTERRUPTED, Once, Subject
from watchkeeper.tools.local.reloading import Reloader
from watchkeeper.tools.local.samples import Samples, apply_and_announce
from watchkeeper.tools.local.sandbox import prepared

log = structlog.get_logger("local")


def has_no_cluster(source: CredentialSource) -> bool:
    return not (source.kubeconfig or source.context or kubeconfig_paths() or in_pod())


def run_locally(
    settings: Settings,
    project: Project,
    *,
    use_context_namespace: bool,
    sandbox: bool,
    pods: str | None,
    samples: bool,
    once: Subject | None,
) -> None:
    """With `once`, raise UserError unless that resource's run succeeds."""
    for warning in (*project.loaded_watches().warnings, *(project.sample_warnings() if samples else ())):
        log.warning(warning)
    if samples and not project.samples():
        fix = "put them in deploy/crds or config/samples, or name their files with --sample"
        raise UserError(f"--samples found none in {project.root}; {fix}")
    if pods == "simulated" and not sandbox:
        raise UserError("only a sandbox has simulated pods; add --sandbox, or leave out --pods")
    has_node = sandbox and pods != "none"
    rules = load_pod_rules(project.root) if has_node else PodRules()
    # On the user's own cluster, a sample's file must not widen what the command acts on.
    places = tuple(namespaces_of(project.placed_samples())) if samples and sandbox else ()
    if not use_context_namespace and settings.namespaces:
        places = tuple(name for name in places if name in settings.namespaces)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        started = node = None
        if sandbox:
            say("Starting a sandbox: etcd, kube-apiserver and kube-controller-manager, on loopback.")
            started, prerequisites = Sandbox(workloads=not has_node), project.prerequisites()
            source = stack.enter_context(
                prepared(started, prerequisites, project.crds(), (*settings.namespaces, *places))
            )
            if has_node:
                node = stack.enter_context(started.simulated_node())
                node.use(rules)
            settings = replace(settings, credentials=source)
        credentials = settings.credentials.load()
        if use_context_namespace:
            settings = replace(settings, namespaces=(credentials.namespace, *places))
        name = "the sandbox" if sandbox else f"context {credentials.context or 'of this pod'}"
        namespaces = ", ".join(settings.namespaces) or "all"
        say(f"Cluster: {credentials.route} ({name}). Namespaces: {namespaces}.")
        namespace = settings.namespaces[0] if settings.namespaces else credentials.namespace
        launch = _Launch(settings, project, started, node, namespace, places, samples)
        asyncio.run(launch.run_once(once) if once else launch.operate())
        return
    if once:
        raise UserError(INTERRUPTED)


@dataclass(frozen=True)
class _Launch:
    settings: Settings
    project: Project
    sandbox: Sandbox | None
    node: SimulatedNode | None
    namespace: str  # Of the samples, and of the resource that `--once` names.
    places: Sequence[str]  # A sample that names one of these namespaces goes there.
    with_samples: bool

    async def operate(self) -> None:
        async with self._running(self.project.watches()) as manager:
            if address := manager.metrics_address:
                scheme = "https" if self.settings.metrics_secure else "http"
                say(f"Metrics: {scheme}://{address.host}:{address.port}/metrics")
            if hint := _kubectl_hint(self.sandbox) if self.sandbox else "":
                say(hint)
            client = manager.runtime.client
            samples = Samples(client, self.namespace, self.places) if self.with_samples else None
            if samples:
                await apply_and_announce(samples, self.project, manager, hint)
            tasks, crds = Tasks(), Crds(client, self.project, self.sandbox)
            reloader = Reloader(manager, self.project, crds, samples, self.node)
            tasks.spawn(reloader.run(), "reload")
            try:
                await reloader.watching.wait()
                log.info("Saved files are reloaded")
                if sys.stderr.isatty():
                    tasks.spawn(LiveTable(manager).run(), "show the table")
                await manager.run_until_signal()
            finally:
                await tasks.close()

    async def run_once(self, subject: Subject) -> None:
        samples = self.project.placed_samples() if self.places else []
        named = namespaces_of([each for each in samples if each["metadata"].get("name") == subject.name])
        namespace = next((name for name in named if name in self.places), self.namespace)
        once = await Once.find(subject, self.settings, self.project.watches(), namespace)
        async with self._running(once.watches, once) as manager:
            if self.with_samples:
                applying = Samples(manager.runtime.client, self.namespace, self.places)
                refused = await applying.update(self.project)
                if any(map(once.is_about, refused)):
                    raise UserError(f"{once.ref} was not run, since the cluster refused its sample")
            await once.run(manager, is_empty=bool(self.sandbox) and not self.with_samples)

    @asynccontextmanager
    async def _running(
        self, watches: Sequence[Watch], authority: Authority | None = None
    ) -> AsyncIterator[Manager]:
        registrar = partial(LocalRegistrar, settings=self.settings, in_sandbox=bool(self.sandbox))
        building = build_manager(self.settings, watches, registrar=registrar, authority=authority)
        async with building as manager, manager.running():
            narrate(manager.runtime, in_sandbox=bool(self.sandbox))
            yield manager


def _kubectl_hint(sandbox: Sandbox) -> str:
    kubectl = "kubectl"
    if not shutil.which(kubectl):
        with suppress(UserError):
            kubectl = shlex.quote(str(programs.find("kubectl")))
    kubeconfig = shlex.quote(str(sandbox.kubeconfig))
    return (
        f"To look around, in another terminal:\n\n    export KUBECONFIG={kubeconfig}\n    {kubectl} get all\n"
    )
