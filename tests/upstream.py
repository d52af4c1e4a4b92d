"""operator-sdk's own programs, for the tests that run beside them if a variable names them."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest

from watchkeeper.sandbox.environment import confined_environment
from watchkeeper.sandbox.processes import LOOPBACK, Workspace, end


def program_in(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} names no program")
    return Path(os.environ[variable]).absolute()


@contextmanager
def running(program, project, sandbox, *args, env=None):
    """Yield a function that returns its log. Programs beside `program` come first on its PATH."""
    workspace = Workspace()
    inherited = confined_environment(sandbox.kubeconfig, workspace.folder)
    path = f"{program.parent}{os.pathsep}{os.environ['PATH']}"
    ports = f"--health-probe-bind-address={LOOPBACK}:0", f"--metrics-bind-address={LOOPBACK}:0"
    try:
        process = workspace.spawn(
            "upstream",
            [program, "run", *ports, *args],
            env={**inherited, "PATH": path, "WATCH_NAMESPACE": "", **(env or {})},
            cwd=project,
        )
        yield lambda: workspace.log("upstream")
        end(process, 30)
    finally:
        print(workspace.log("upstream")[-8000:])  # A failed test shows this.
        workspace.close()
