"""Helm's commands for one release, sent through one run's proxy session."""

from collections.abc import Mapping, Sequence

from watchkeeper.backends.helm import names
from watchkeeper.backends.helm.binary import Helm
from watchkeeper.backends.helm.chart import values
from watchkeeper.backends.helm.names import ReleaseId
from watchkeeper.backends.helm.objects.interception import Interceptor
from watchkeeper.backends.helm.patching.patcher import Patcher
from watchkeeper.backends.helm.release.hooks import HookMonitor
from watchkeeper.backends.helm.release.lookups import Reads
from watchkeeper.backends.helm.release.revision import Release
from watchkeeper.backends.helm.wanted import Wanted
from watchkeeper.controller.executor import Run
from watchkeeper.kube import codec
from watchkeeper.kube.discovery import Reader
from watchkeeper.project.watches.drift import DriftDetection
from watchkeeper.proxy.session import Middleware

_DISCOVERY_SECONDS = 1.0  # Helm 3 asks for all of discovery again for each object that it updates.
_HISTORY = "--history-max=10"
_NO_TIMEOUT = 365 * 86400  # The controller ends a run that passes its `timeout`.


class Commands:
    def __init__(
        self,
        helm: Helm,
        run: Run,
        release: ReleaseId,
        patcher: Patcher | None = None,
        drift_detection: DriftDetection | None = None,
    ) -> None:
        self._helm = helm
        self._run = run
        self._release = release
        self._patcher = patcher or Patcher()
        self._drift_detection = drift_detection
        self.reads: Reads | None = None  # If set, it is told what the next helm process reads.
        # Server-side apply conflicts with fields that helm-operator or a repair has set.
        self._client_side = ["--server-side=false"] if helm.major >= 4 else []
        self._force = "--force-replace" if helm.major >= 4 else "--force"

    async def install(self, wanted: Wanted, labels: Mapping[str, str], *, skip_crds: bool) -> Release:
        return await self._deploy("install", wanted, _labelled(labels), f"--skip-crds={skip_crds}")

    async def upgrade(self, wanted: Wanted, labels: Mapping[str, str], *, force: bool) -> Release:
        options = (_labelled(labels), f"{self._force}={force}", _HISTORY)
        return await self._deploy("upgrade", wanted, "--reset-values", *options)

    async def render_install(self, wanted: Wanted) -> Release:
        return await self._deploy("install", wanted, "--dry-run=server")

    async def render_upgrade(self, wanted: Wanted) -> Release:
        return await self._deploy("upgrade", wanted, "--dry-run=server", "--reset-values")

    async def test(self, seconds: float) -> None:
        await self._call("test", [], [], timeout=seconds)

    async def rollback(self, revision: int, *, force: bool, hooks: bool) -> None:
        options = [*self._client_side, f"{self._force}={force}", f"--no-hooks={not hooks}", _HISTORY]
        await self._call("rollback", options, [str(revision)])

    async def uninstall(self, hook_seconds: float | None) -> None:
        await self._call("uninstall", [], [], timeout=hook_seconds or 0)

    async def _deploy(self, command: str, wanted: Wanted, *options: str) -> Release:
        # With a server that can validate fields, Helm fetches and parses its schemas only to learn that.
        common = ["--output=json", "--disable-openapi-validation", "--values=-", *self._client_side]
        arguments = [*common, *options, *values.integer_arguments(wanted.values)]
        with wanted.chart.for_helm(self._helm.scratch()) as chart:
            given, middleware = values.as_file(wanted.values), self._interceptor(wanted)
            async with self._patcher.for_helm(self._helm, self._run, self._release.namespace) as renderer:
                arguments += renderer.options
                output = await self._call(
                    command, arguments, [str(chart)], given, middleware=middleware, pipes=renderer.descriptors
                )
        release = Release(codec.loads(output))
        release.register_secrets(self._run.session.ledger.mask)
        return release

    def _interceptor(self, wanted: Wanted | None = None) -> Interceptor:
        near = self._release.namespace, names.namespace_of(self._run.ref)
        confined_to = near if wanted and wanted.has_foreign_templates else ()
        return Interceptor(self._run, self.reads, confined_to, self._drift_detection, renders=bool(wanted))

    async def _call(
        self,
        command: str,
        options: list[str],
        operands: list[str],
        stdin: bytes = b"",
        timeout: float = 0,
        *,
        middleware: Middleware | None = None,
        pipes: Sequence[int] = (),
    ) -> bytes:
        name, namespace = self._release
        common = [f"--namespace={namespace}", f"--timeout={timeout or _NO_TIMEOUT}s"]
        kubeconfig = self._helm.scratch() / f"kubeconfig-{self._run.id}"
        session = self._run.session
        session.middleware, self.reads = middleware or self._interceptor(), None
        reader, session.reader = session.reader, Reader(_DISCOVERY_SECONDS)
        try:
            self._run.write_kubeconfig(kubeconfig)
            arguments = [command, *common, *options, "--", name, *operands]
            helm = self._helm.run(arguments, stdin, kubeconfig, pipes)
            return await (helm if self._run.plan else HookMonitor(self._run).watch(helm))
        finally:
            session.middleware, session.reader = None, reader
            kubeconfig.unlink(missing_ok=True)


def _labelled(labels: Mapping[str, str]) -> str:
    return "--labels=" + ",".join(map("=".join, labels.items()))
