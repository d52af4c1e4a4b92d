"""The operator on a person's machine."""

import asyncio
import shlex
import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

import click
import structlog

from watchkeeper import binaries
from watchkeeper.controller.runtime import FinishedRun
from watchkeeper.devtools.live_table import LiveTable
from watchkeeper.devtools.reloading import Reloader
from watchkeeper.kube.client import Client
from watchkeeper.kube.credentials import CredentialSource, in_pod, kubeconfig_paths
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.manifests import find_samples
from watchkeeper.kube.objects import NAMESPACE, Obj, Ref
from watchkeeper.manager.manager import Manager, operating, read_watches
from watchkeeper.manager.settings import Settings
from watchkeeper.sandbox import Sandbox
from watchkeeper.support.errors import UserError
from watchkeeper.support.tasks import Tasks
from watchkeeper.watches.model import Watch

log = structlog.get_logger("local")


def run_locally(settings: Settings, *, use_context_namespace: bool, sandbox: bool, samples: bool) -> None:
    watches = read_watches(settings)
    project = settings.watches_file.absolute().parent
    objects = find_samples(project) if samples else []
    if samples and not objects:
        raise UserError(f"--samples found none in {project}; put them in deploy/crds or config/samples")
    source = settings.credentials
    if not sandbox and not (source.kubeconfig or source.context or kubeconfig_paths() or in_pod()):
        _say("There is no kubeconfig, so a sandbox is used.")
        sandbox = True

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        hint = None
        if sandbox:
            _say("Starting a sandbox: etcd, kube-apiserver and kube-controller-manager, on loopback.")
            started = stack.enter_context(Sandbox())
            started.install_project(project)
            settings = replace(settings, credentials=CredentialSource(started.kubeconfig), in_sandbox=True)
            hint = _kubectl_hint(started)
        credentials = settings.credentials.load()
        if use_context_namespace:
            settings = replace(settings, namespaces=(credentials.namespace,))
        name = "the sandbox" if sandbox else f"context {credentials.context or 'of this pod'}"
        namespaces = ", ".join(settings.namespaces) or "all"
        _say(f"Cluster: {credentials.server} ({name}). Namespaces: {namespaces}.")
        home = settings.namespaces[0] if settings.namespaces else credentials.namespace
        asyncio.run(_operate(settings, watches, objects, home, hint))


async def _operate(
    settings: Settings, watches: Sequence[Watch], samples: list[Obj], home: str, hint: str | None
) -> None:
    async with operating(settings, watches) as manager:
        manager.runtime.run_listeners.append(_log_created)
        if address := manager.addresses.get("metrics"):
            _say(
                f"Metrics: {'https' if settings.metrics_secure else 'http'}://{address.host}:{address.port}/metrics"
            )
        if hint:
            _say(hint)
        if settings.in_sandbox:
            for name in settings.namespaces:
                await manager.runtime.client.apply(
                    {"apiVersion": "v1", "kind": NAMESPACE.kind, "metadata": {"name": name}}
                )
        _announce_when_run(manager, samples, hint)
        await _apply(manager.runtime.client, samples, home)
        helpers, reloader = Tasks(), Reloader(manager, watches)
        helpers.spawn(reloader.run(), "reload")
        try:
            await reloader.watching.wait()
            log.info("Saved files are reloaded")
            if sys.stderr.isatty():
                helpers.spawn(LiveTable(manager).run(), "show the table")
            await manager.run_until_signal()
        finally:
            await helpers.close()


async def _apply(client: Client, samples: list[Obj], namespace: str) -> None:
    for sample in samples:
        try:
            applied = await client.apply(sample | {"metadata": sample["metadata"] | {"namespace": namespace}})
            log.info(f"Applied the sample {Ref.of(applied)}")
        except KubeError as error:
            log.error(
                f"Cannot apply the sample {sample['kind']} {sample['metadata'].get('name')}", error=str(error)
            )


def _announce_when_run(manager: Manager, samples: list[Obj], hint: str | None) -> None:
    reconciled = {(gvk.group, gvk.kind) for gvk in manager.controllers}
    refs = [Ref.of(sample) for sample in samples]
    waiting = {(ref.gvk.kind, ref.name) for ref in refs if (ref.gvk.group, ref.gvk.kind) in reconciled}

    def listener(finished: FinishedRun) -> None:
        key = finished.run.ref.gvk.kind, finished.run.ref.name
        if key in waiting and finished.outcome.failure is None:
            waiting.remove(key)
            if not waiting:
                _say(f"\nEvery sample is Ready. {hint or ''}\nPress Ctrl-C to stop.")

    manager.runtime.run_listeners.append(listener)


def _log_created(finished: FinishedRun) -> None:
    for ref, entry in finished.run.session.ledger.objects.items():
        if entry.created and entry.obj and ref.gvk.kind != "Event":
            log.info(f"Created {ref}")


def _kubectl_hint(sandbox: Sandbox) -> str:
    kubectl = "kubectl"
    if not shutil.which(kubectl):
        with suppress(UserError):
            kubectl = shlex.quote(str(binaries.find("kubectl")))
    kubeconfig = shlex.quote(str(sandbox.kubeconfig))
    return (
        f"To look around, in another terminal:\n\n    export KUBECONFIG={kubeconfig}\n    {kubectl} get all\n"
    )


def _say(text: str) -> None:
    click.echo(text, sys.stderr)  # Looked up now: the live table takes its place.
