"""An operator in a process of its own."""

import http.client
import json
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from prometheus_client.parser import text_string_to_metric_families

from watchkeeper.kube.objects import Obj
from watchkeeper.kube.waiting import Poll
from watchkeeper.project.watches.document import read_text
from watchkeeper.project.watches.problems import Problems
from watchkeeper.sandbox import Sandbox
from watchkeeper.sandbox.environment import confined_environment
from watchkeeper.sandbox.processes import CONNECTION_ERRORS, LOOPBACK, Workspace, end, free_ports
from watchkeeper.support.errors import UserError

if TYPE_CHECKING:
    from watchkeeper.testing.registration import Registration

_LOG = "operator"
_START_SECONDS = 120
_STOP_SECONDS = 45


class Operator:
    """`operator run` for a project folder, with its CRDs installed. Entering it waits for /readyz.

    It watches `namespace`, which may be a comma-separated list, or empty for all. On exit it is killed, with
    what it started; call `stop` to see a graceful shutdown.

    The project's webhooks are registered until the exit, unless `webhooks` is false, or `args` or `command`
    see to them. As in a cluster, their calls fail while it is stopped.
    """

    def __init__(
        self,
        project: Path,
        sandbox: Sandbox,
        *,
        namespace: str = "",
        args: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        kubeconfig: Path | None = None,
        watches_file: str = "watches.yaml",
        install_crds: bool = True,
        webhooks: bool = True,
        command: Sequence[str] = ("run",),
    ) -> None:
        self.project = Path(project).absolute()
        self._sandbox = sandbox
        self._install_crds = install_crds
        self._watches_file = self.project / watches_file
        self._registers = webhooks and not _sees_to_webhooks([*command, *args])
        self._registration: Registration | None = None
        self.health_port, self.metrics_port = free_ports(2)
        self._command = [
            *(sys.executable, "-P", "-m", "watchkeeper", *command),
            f"--watches-file={self._watches_file}",
            f"--health-probe-bind-address={LOOPBACK}:{self.health_port}",
            f"--metrics-bind-address={LOOPBACK}:{self.metrics_port}",
            *args,
        ]
        self._kubeconfig = Path(kubeconfig or sandbox.kubeconfig)
        self._env = {"WATCH_NAMESPACE": namespace, **(env or {})}
        self._final_logs: str | None = None

    def __enter__(self) -> Self:
        if self._install_crds:
            self._sandbox.install_project(self.project)
        self._workspace = Workspace()
        try:
            self._inherited = confined_environment(self._kubeconfig, self._workspace.folder)
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._final_logs = self.logs
        try:
            if self._registration:
                self._registration.close()
        finally:
            self._registration = None
            self._workspace.close()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def exit_code(self) -> int | None:
        """None while it runs."""
        return self._process.poll()

    @property
    def temp_folder(self) -> Path:
        """The operator's TMPDIR."""
        return self._workspace.folder / "tmp"

    @property
    def logs(self) -> str:
        """Everything that it wrote, across restarts."""
        return self._workspace.log(_LOG) if self._final_logs is None else self._final_logs

    @property
    def records(self) -> list[Obj]:
        """The lines of the log that are JSON objects, parsed."""
        records = []
        for line in self.logs.split("\n"):
            if line.startswith("{"):
                with suppress(ValueError):
                    records.append(json.loads(line))
        return records

    def start(self) -> None:
        """Start it again after `stop` or `kill`, and wait for /readyz. Its webhooks answer by then."""
        if hasattr(self, "_process") and self.exit_code is None:
            return
        problems = self._register() if self._registers else []
        self._run(self._registration.flags if self._registration else [])
        self._set_running(True)
        for problem in problems:  # An operator that can't start has given a better account of these.
            warnings.warn(f"{problem}\nTo test without webhooks, pass webhooks=False.", stacklevel=2)

    def _register(self) -> list[str]:
        """This comes before the start, since the first list of a kind may need its conversion."""
        if self._registration is None:
            if not _may_have_webhooks(self._watches_file):
                return []
            from watchkeeper.testing.registration import Registration  # Most projects need none of it.

            folder = self._workspace.folder / "webhooks"
            self._registration = Registration(self._sandbox, self._watches_file, self._env, folder)
        return self._registration.renew()

    def _run(self, flags: Sequence[str]) -> None:
        self.temp_folder.mkdir(exist_ok=True)
        env = {**self._inherited, "TMPDIR": str(self.temp_folder), "PYTHONUNBUFFERED": "1", **self._env}
        self._process = self._workspace.spawn(_LOG, [*self._command, *flags], env=env, cwd=self.project)
        poll = Poll(_START_SECONDS, longest=0.1)
        while self.exit_code is None and poll.again_blocking():
            with suppress(*CONNECTION_ERRORS):
                if self.probe("/readyz") == 200:
                    return
        fault = "did not become ready" if self.exit_code is None else f"exited with status {self.exit_code}"
        raise UserError(f"the operator {fault}. Its log:\n{self.logs}")

    def stop(self, timeout: float = _STOP_SECONDS) -> int:
        """Send SIGTERM, then SIGKILL after `timeout`, and return the exit status."""
        self._set_running(False)  # Another replica takes the calls before this one stops answering.
        return end(self._process, timeout)

    def kill(self) -> None:
        """Send SIGKILL to the operator alone."""
        self._process.kill()
        self._process.wait()
        self._set_running(False)

    def _set_running(self, is_running: bool) -> None:
        if self._registration:
            self._registration.set_running(is_running)

    def _withdraw_if_down(self) -> None:
        """For the plugin: the webhooks of an operator that is down would refuse the next test's writes."""
        if self._registration and self.exit_code is not None:
            self._registration.withdraw()

    def restart(self) -> None:
        self.stop()
        self.start()

    def probe(self, path: str) -> int:
        """Return the HTTP status of /healthz or /readyz."""
        return _get(self.health_port, path)[0]

    def metrics_text(self) -> str:
        return _get(self.metrics_port, "/metrics")[1]

    def metric(self, name: str, /, **labels: str) -> float:
        """Return the sum of the samples of that name that have these labels, or 0 if there is none."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.metrics_text())
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )


def _sees_to_webhooks(arguments: Sequence[str]) -> bool:
    """`up local` registers them itself, and a test that gives a webhook flag has arrangements of its own."""
    return "run" not in arguments[:1] or any(
        str(each).startswith(("--local", "--webhook-")) for each in arguments
    )


def _may_have_webhooks(watches_file: Path) -> bool:
    try:
        return "webhooks" in read_text(watches_file, Problems(watches_file.name))
    except UserError:  # The operator then fails to start, and says why.
        return False


def _get(port: int, path: str) -> tuple[int, str]:
    with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=30)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()
