"""A real one-node cluster with a registry, in Linux namespaces of its own and with no route out.

Two ports on this machine's loopback lead to its API server and its registry, so that it is used just as a
kind cluster would be. `python -m e2e.node`, from tests/, keeps one running.
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from watchkeeper.sandbox.processes import LOOPBACK, Workspace
from watchkeeper.support import programs
from watchkeeper.testing import eventually

TOOLS = ("containerd", "runc", "docker-registry", "iptables", "ip", "unshare", "/usr/lib/cni/bridge")
UNSHARE = ["unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--fork", "--kill-child"]
CGROUPS = Path("/sys/fs/cgroup")
CGROUP_PREFIX = "watchkeeper-e2e-"


@dataclass(frozen=True)
class Node:
    kubeconfig: Path
    registry: str


def what_is_lacking():
    """Return why the node can't run here, or None."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "it needs root on Linux"
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        return f"it needs {', '.join(missing)} (.ci/run lists the Debian packages)"
    if (trial := subprocess.run([*UNSHARE, "true"], capture_output=True, text=True)).returncode:
        return f"it needs the privilege to create namespaces ({trial.stderr.strip()})"
    cgroups = own_cgroups()
    if "memory" not in cgroups or not all(os.access(path, os.W_OK) for path in cgroups.values()):
        return "it needs writable cgroups of version 1"
    return None


def own_cgroups():
    """Return this process's folder in each hierarchy of version 1."""
    rows = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return {name: CGROUPS / name.removeprefix("name=") / path.lstrip("/") for _, name, path in rows if name}


@contextmanager
def running_node():
    for name in ("etcd", "kubelet"):
        programs.find(name)  # There is no network to fetch them from inside.
    with ExitStack() as stack:
        cgroups = stack.enter_context(_child_cgroups())
        workspace = Workspace()
        stack.callback(workspace.close)  # All else dies with the namespaces' first process.
        api, registry = (stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(2))
        join = "".join(f"echo $$ > '{path}/cgroup.procs'; " for path in cgroups)
        inside = [sys.executable, Path(__file__).with_name("node_init.py"), *own_cgroups()]
        process = workspace.spawn(
            "init",
            ["sh", "-ec", f'{join}exec "$@"', "sh", *UNSHARE, "--mount-proc", *inside],
            env=os.environ | {"LISTENERS": f"{api.fileno()} {registry.fileno()}"},
            pass_fds=[api.fileno(), registry.fileno()],
        )
        ready = workspace.folder / "ready"
        eventually(lambda: ready.exists() or process.poll() is not None, timeout=400)
        if not ready.exists():
            logs = (f"--- {log.name}\n{log.read_text()[-1000:]}" for log in workspace.folder.glob("*.log"))
            raise RuntimeError("the node did not start\n" + "\n".join(logs))
        yield Node(workspace.folder / "kubeconfig", f"{LOOPBACK}:{registry.getsockname()[1]}")


@contextmanager
def _child_cgroups():
    """Below our own, so that the limits on this process hold for the node too."""
    name = f"{CGROUP_PREFIX}{os.getpid()}-{secrets.token_hex(3)}"
    children = []
    try:
        for hierarchy, parent in own_cgroups().items():
            for abandoned in parent.glob(f"{CGROUP_PREFIX}*"):
                if not Path("/proc", abandoned.name.split("-")[2]).exists():
                    with suppress(OSError):
                        _remove_cgroup(abandoned)
            (child := parent / name).mkdir()
            children.append(child)
            for setting in ("cpuset.cpus", "cpuset.mems") if "cpuset" in hierarchy else ():
                (child / setting).write_text((parent / setting).read_text())
        yield children
    finally:
        for child in children:
            eventually(lambda child=child: _remove_cgroup(child))


def _remove_cgroup(root):
    for folder, _, _ in os.walk(root, topdown=False):
        Path(folder).rmdir()
    return True


if __name__ == "__main__":
    from e2e.toolbox import Toolbox

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), running_node() as node:
        with Toolbox.with_buildah() as toolbox:
            toolbox.push_pause_image(node.registry)
        print(f"E2E_KUBECONFIG={node.kubeconfig} E2E_REGISTRY={node.registry}", flush=True)
        signal.pause()
