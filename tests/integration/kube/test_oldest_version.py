"""The oldest Kubernetes that is supported, which is the oldest that conda-forge serves."""

import subprocess
import sys

import pytest

from commands import run_command
from helpers import Kind
from scripted_operator import new, scripted_project
from watchkeeper.sandbox import commands
from watchkeeper.support import programs
from watchkeeper.testing import Cluster, Operator, Sandbox

OLDEST = "1.17"
# The sandbox is made for newer servers. Old ones also listen on plain HTTP unless they are told not to.
UNKNOWN_FLAGS = ("--enable-priority-and-fairness", "--egress-selector", "--feature-gates")
OLD_FLAGS = {"api_server": ["--insecure-port=0", "--cert-dir=."], "controller_manager": ["--port=0"]}


@pytest.fixture
def old_sandbox(monkeypatch):
    prefix = programs.cache_folder() / "programs" / f"kubernetes-server-{OLDEST}"
    if not (prefix / "bin/kube-controller-manager").exists():
        prefix.parent.mkdir(parents=True, exist_ok=True)
        fetch = [
            sys.executable,
            "-m",
            "watchkeeper.support.programs.fetch",
            f"kubernetes-server {OLDEST}.*",
            prefix,
        ]
        subprocess.run(fetch, check=True)
    for name, flags in OLD_FLAGS.items():

        def old_command(*args, usual=getattr(commands, name), flags=flags, **options):  # noqa: B008
            program, *rest = usual(*args, **options)
            kept = [flag for flag in rest if not flag.startswith(UNKNOWN_FLAGS)]
            return [prefix / "bin" / program.rpartition("/")[2], *kept, *flags]

        monkeypatch.setattr(commands, name, old_command)
    with Sandbox(workloads=False) as sandbox:
        yield sandbox


@pytest.mark.slow
def test_an_operator_runs_and_is_explained_and_planned(old_sandbox, tmp_path):
    kind = Kind()
    project = scripted_project(tmp_path, {kind: {}})
    script = 'await client.apply(cm("child", {"size": str(spec["size"])}))'
    with Operator(project, old_sandbox), Cluster(old_sandbox.kubeconfig) as cluster:
        assert cluster._run(cluster._client.call("GET", "/version"))["gitVersion"].startswith(f"v{OLDEST}.")
        resource = cluster.wait_ready(cluster.create(new(kind, script, spec={"size": 1})))
        for command, expected in (("explain", "Ready"), ("plan", "No changes")):
            done = run_command(project, command, "widget/sample", f"--kubeconfig={old_sandbox.kubeconfig}")
            assert done.returncode == 0 and expected in done.stdout, done.stdout + done.stderr
        cluster.delete("v1/ConfigMap", "child")
        assert cluster.wait_for("ConfigMap", "child")["data"] == {"size": "1"}
        cluster.delete(resource)
        cluster.wait_gone("ConfigMap", "child")
