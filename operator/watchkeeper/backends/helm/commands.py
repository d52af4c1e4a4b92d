"""Helm's commands for one release, sent through one run's proxy session."""

from watchkeeper.backends.helm import names
from watchkeeper.backends.helm.binary import Helm
from watchkeeper.backends.helm.chart import values
from watchkeeper.backends.helm.chart.folder import ChartFolder
from watchkeeper.backends.helm.objects.interception import Interceptor
from watchkeeper.backends.helm.release.hooks import HookMonitor
from watchkeeper.backends.helm.release.lookups import Reads
from watchkeeper.backends.helm.release.revision import INPUTS_LABEL, Release
from watchkeeper.controller.executor import Run
from watchkeeper.kube import codec
from watchkeeper.kube.objects import Obj

_HISTORY = "--history-max=10"
_NO_TIMEOUT = 365 * 86400  # The controller ends a run that passes its `timeout`.


class Commands:
    def __init__(self, helm: Helm, run: Run, name: str, chart: ChartFolder) -> None:
        self._helm = helm
        self._run = run
        self._name = name
        self._chart = chart
        self.reads: Reads | None = None  # If set, it is told what the next helm process reads.
        # Server-side apply conflicts with fields that helm-operator or a repair has set.
        self._client_side = ["--server-side=false"] if helm.major >= 4 else []
        self._force = "--force-replace" if helm.major >= 4 else "--force"

    async def install(self, given: Obj, inputs: str, *, skip_crds: bool) -> Release:
        options = (f"--labels={INPUTS_LABEL}={inputs}", f"--skip-crds={skip_crds}")
        return await self._deploy("install", given, *options)

    async def upgrade(self, given: Obj, inputs: str, *, force: bool) -> Release:
        options = (f"--labels={INPUTS_LABEL}={inputs}", f"{self._force}={force}", _HISTORY)
        return await self._deploy("upgrade", given, "--reset-values", *options)

    async def render_install(self, given: Obj) -> Release:
        return await self._deploy("install", given, "--dry-run=server")

    async def render_upgrade(self, given: Obj) -> Release:
        return await self._deploy("upgrade", given, "--dry-run=server", "--reset-values")

    async def rollback(self, revision: int, *, force: bool, hooks: bool) -> None:
        options = [*self._client_side, f"{self._force}={force}", f"--no-hooks={not hooks}", _HISTORY]
        await self._call("rollback", options, [str(revision)])

    async def uninstall(self, hook_seconds: float | None) -> None:
        await self._call("uninstall", [], [], timeout=hook_seconds or 0)

    async def _deploy(self, command: str, given: Obj, *options: str) -> Release:
        # With a server that can validate fields, Helm fetches and parses its schemas only to learn that.
        common = ["--output=json", "--disable-openapi-validation", "--values=-", *self._client_side]
        arguments = [*common, *options, *values.integer_arguments(given)]
        with self._chart.for_helm(self._helm.scratch()) as chart:
            output = await self._call(command, arguments, [str(chart)], values.as_file(given))
        release = Release(codec.loads(output))
        release.register_secrets(self._run.session.ledger.mask)
        return release

    async def _call(
        self, command: str, options: list[str], operands: list[str], stdin: bytes = b"", timeout: float = 0
    ) -> bytes:
        common = [f"--namespace={names.namespace_of(self._run.ref)}", f"--timeout={timeout or _NO_TIMEOUT}s"]
        kubeconfig = self._helm.scratch() / f"kubeconfig-{self._run.id}"
        session = self._run.session
        session.middleware, self.reads = Interceptor(self._run, self.reads), None
        try:
            self._run.write_kubeconfig(kubeconfig)
            arguments = [command, *common, *options, "--", self._name, *operands]
            helm = self._helm.run(arguments, stdin, kubeconfig)
            return await (helm if self._run.plan else HookMonitor(self._run).watch(helm))
        finally:
            session.middleware = None
            kubeconfig.unlink(missing_ok=True)
