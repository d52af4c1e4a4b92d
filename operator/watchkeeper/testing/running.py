"""An operator in a process of its own."""

import http.client
import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Self

from prometheus_client.parser import text_string_to_metric_families

from watchkeeper.kube.objects import Obj
from watchkeeper.kube.waiting import Poll
from watchkeeper.sandbox import Sandbox
from watchkeeper.sandbox.environment import confined_environment
from watchkeeper.sandbox.processes import CONNECTION_ERRORS, LOOPBACK, Workspace, end, free_ports
from watchkeeper.support.errors import UserError

_LOG = "operator"
_START_SECONDS = 120
_STOP_SECONDS = 45


class Operator:
    """`operator run` for a project folder, with its CRDs installed. Entering it waits for /readyz.

    It watches `namespace`, which may be a comma-separated list, or empty for all. On exit it is killed, with
    what it started; call `stop` to see a graceful shutdown.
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
        command: Sequence[str] = ("run",),
    ) -> None:
        self.project = Path(project).absolute()
        self._sandbox = sandbox
        self._install_crds = install_crds
        self.health_port, self.metrics_port = free_ports(2)
        self._command = [
            *(sys.executable, "-P", "-m", "watchkeeper", *command),
            f"--watches-file={self.project / watches_file}",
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
        """Start it again after `stop` or `kill`, and wait for /readyz."""
        self.temp_folder.mkdir(exist_ok=True)
        env = {**self._inherited, "TMPDIR": str(self.temp_folder), "PYTHONUNBUFFERED": "1", **self._env}
        self._process = self._workspace.spawn(_LOG, self._command, env=env, cwd=self.project)
        poll = Poll(_START_SECONDS, longest=0.1)
        while self.exit_code is None and poll.again_blocking():
            with suppress(*CONNECTION_ERRORS):
                if self.probe("/readyz") == 200:
                    return
        fault = "did not become ready" if self.exit_code is None else f"exited with status {self.exit_code}"
        raise UserError(f"the operator {fault}. Its log:\n{self.logs}")

    def stop(self, timeout: float = _STOP_SECONDS) -> int:
        """Send SIGTERM, then SIGKILL after `timeout`, and return the exit status."""
        return end(self._process, timeout)

    def kill(self) -> None:
        """Send SIGKILL to the operator alone."""
        self._process.kill()
        self._process.wait()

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


def _get(port: int, path: str) -> tuple[int, str]:
    with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=30)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()
