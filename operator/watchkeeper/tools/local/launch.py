"""Chooses a cluster, runs the operator on it, and applies the samples."""

import asyncio
import shlex
import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

import click
import structlog

from watchkeeper.controller.runtime import FinishedRun
from watchkeeper.kube.credentials.kubeconfig import kubeconfig_paths
from watchkeeper.kube.credentials.loading import in_pod
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import Obj, Ref, with_metadata
from watchkeeper.manager.builder import build_manager
from watchkeeper.manager.manager import Manager, read_project
from watchkeeper.manager.settings import Settings
from watchkeeper.project.watches.model import Watch
from watchkeeper.sandbox import Sandbox
from watchkeeper.support import programs
from watchkeeper.support.errors import UserError
from watchkeeper.support.tasks import Tasks
from watchkeeper.tools.local.live_table import LiveTable
from watchkeeper.tools.local.registrar import LocalRegistrar
from watchkeeper.tools.local.reloading import Reloader
from watchkeeper.tools.local.sandbox import prepared

log = structlog.get_logger("local")

_ALL_APPLIED = "all applied"  # It is awaited beside the first successful run of each sample.


def run_locally(settings: Settings, *, use_context_namespace: bool, sandbox: bool, samples: bool) -> None:
    project = read_project(settings)
    objects = project.samples() if samples else []
    if samples and not objects:
        raise UserError(f"--samples found none in {project.root}; put them in deploy/crds or config/samples")
    source = settings.credentials
    if not sandbox and not (source.kubeconfig or source.context or kubeconfig_paths() or in_pod()):
        _say("There is no kubeconfig, so a sandbox is used.")
        sandbox = True

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        hint = ""
        if sandbox:
            _say("Starting a sandbox: etcd, kube-apiserver and kube-controller-manager, on loopback.")
            started = Sandbox()
            source = stack.enter_context(
                prepared(started, project.prerequisites(), project.crds(), settings.namespaces)
            )
            settings, hint = replace(settings, credentials=source), _kubectl_hint(started)
        credentials = settings.credentials.load()
        if use_context_namespace:
            settings = replace(settings, namespaces=(credentials.namespace,))
        name = "the sandbox" if sandbox else f"context {credentials.context or 'of this pod'}"
        namespaces = ", ".join(settings.namespaces) or "all"
        _say(f"Cluster: {credentials.route} ({name}). Namespaces: {namespaces}.")
        namespace = settings.namespaces[0] if settings.namespaces else credentials.namespace
        objects = [with_metadata(obj, namespace=namespace) for obj in objects]
        asyncio.run(_operate(settings, project.watches(), objects, hint, in_sandbox=sandbox))


async def _operate(
    settings: Settings, watches: Sequence[Watch], samples: list[Obj], hint: str, *, in_sandbox: bool
) -> None:
    registrar = partial(LocalRegistrar, settings=settings, in_sandbox=in_sandbox)
    async with build_manager(settings, watches, registrar=registrar) as manager, manager.running():
        manager.runtime.run_listeners.append(_log_created)
        if address := manager.metrics_address:
            scheme = "https" if settings.metrics_secure else "http"
            _say(f"Metrics: {scheme}://{address.host}:{address.port}/metrics")
        if hint:
            _say(hint)
        await _apply_samples(manager, samples, hint)
        tasks, reloader = Tasks(), Reloader(manager)
        tasks.spawn(reloader.run(), "reload")
        try:
            await reloader.watching.wait()
            log.info("Saved files are reloaded")
            if sys.stderr.isatty():
                tasks.spawn(LiveTable(manager).run(), "show the table")
            await manager.run_until_signal()
        finally:
            await tasks.close()


async def _apply_samples(manager: Manager, samples: list[Obj], hint: str) -> None:
    """Say which were refused or else, later and once, that every one is Ready."""
    reconciled = {(gvk.group, gvk.kind) for gvk in manager.controllers}
    refs = [ref for ref in map(Ref.of, samples) if (ref.gvk.group, ref.gvk.kind) in reconciled]
    pending = {_ALL_APPLIED, *(f"{ref.gvk.kind}/{ref.name}" for ref in refs)} if refs else set()

    def finish(item: str) -> None:
        if pending == {item}:
            _say(f"\nEvery sample is Ready. {hint}\nPress Ctrl-C to stop.")
        pending.discard(item)

    def note_run(finished: FinishedRun) -> None:
        if finished.outcome.failure is None:
            finish(f"{finished.run.ref.gvk.kind}/{finished.run.ref.name}")

    manager.runtime.run_listeners.append(note_run)
    refused = []
    for sample in samples:
        try:
            log.info(f"Applied the sample {Ref.of(await manager.runtime.client.apply(sample))}")
        except KubeError as error:
            kind, name = sample["kind"], Ref.of(sample).name
            log.error(f"Cannot apply the sample {kind} {name}", error=str(error))
            refused.append(f"{kind}/{name}")
    if names := ", ".join(refused):
        _say(f"\nNot every sample was applied: the cluster refused {names}. Correct that and start again.")
    else:
        finish(_ALL_APPLIED)


def _log_created(finished: FinishedRun) -> None:
    for ref, entry in finished.run.session.ledger.objects.items():
        if entry.created and entry.obj and ref.gvk.kind != "Event":
            log.info(f"Created {ref}")


def _kubectl_hint(sandbox: Sandbox) -> str:
    kubectl = "kubectl"
    if not shutil.which(kubectl):
        with suppress(UserError):
            kubectl = shlex.quote(str(programs.find("kubectl")))
    kubeconfig = shlex.quote(str(sandbox.kubeconfig))
    return (
        f"To look around, in another terminal:\n\n    export KUBECONFIG={kubeconfig}\n    {kubectl} get all\n"
    )


def _say(text: str) -> None:
    click.echo(text, sys.stderr)  # It is looked up at each call, because the live table replaces it.
