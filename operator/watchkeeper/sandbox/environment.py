"""The environment for content under a sandbox, in which each usual way to a cluster leads to the sandbox."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from watchkeeper.sandbox.processes import LOOPBACK
from watchkeeper.support.programs import cache_folder
from watchkeeper.support.scratch import ScratchFolder

# While pods are simulated, this file beside the sandbox's kubeconfigs has the URL at which Services answer.
SERVICES_FILE = "services.url"

# What names a cluster or credentials for one: to client-go, kubernetes.core, Helm and Terraform.
_CLUSTER_VARIABLES = (
    *("KUBERNETES_SERVICE_", "KUBERNETES_PORT", "KUBERNETES_MASTER"),
    *("K8S_AUTH_", "HELM_KUBE", "KUBE_CONFIG_PATH"),
)
_NO_CLUSTER = {
    "current-context": "none",
    "clusters": [{"name": "none", "cluster": {"server": f"https://{LOOPBACK}:0"}}],
    "users": [{"name": "none", "user": {"token": "none"}}],
    "contexts": [{"name": "none", "context": {"cluster": "none", "user": "none"}}],
}


def confined_environment(kubeconfig: Path, folder: Path) -> dict[str, str]:
    """Return this process's environment with only that kubeconfig in it. A home is made in `folder`."""
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(_CLUSTER_VARIABLES)
    }
    kubeconfig = kubeconfig.absolute()
    environment |= {"KUBECONFIG": str(kubeconfig), "HOME": str(_home_with(kubeconfig, folder / "home"))}
    environment["WATCHKEEPER_SERVICES_FILE"] = str(kubeconfig.with_name(SERVICES_FILE))
    with suppress(RuntimeError):  # Programs that are fetched must outlast this home.
        environment["WATCHKEEPER_CACHE_DIR"] = str(cache_folder())
    # Unlike Go's, Python's clients send loopback through a proxy, which can't reach this machine's.
    for name, other in (("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")):
        listed = os.environ.get(name) or os.environ.get(other)
        environment[name] = listed if listed == "*" else ",".join(filter(None, (listed, LOOPBACK)))
    return environment


@contextmanager
def confined(kubeconfig: Path | None = None) -> Iterator[None]:
    """Give this process that environment. With no kubeconfig, clients get one that leads nowhere."""
    outer = dict(os.environ)
    with ScratchFolder() as folder:
        if kubeconfig is None:
            kubeconfig = folder / "kubeconfig"
            kubeconfig.write_text(json.dumps(_NO_CLUSTER))
        _use(confined_environment(kubeconfig, folder))
        try:
            yield
        finally:
            _use(outer)


def _home_with(kubeconfig: Path, home: Path) -> Path:
    """Link to all of the user's home but `.kube`: Ansible's collections and Python's packages are there."""
    (home / ".kube").mkdir(parents=True)
    (home / ".kube" / "config").symlink_to(kubeconfig)
    with suppress(OSError, RuntimeError):  # A container's user may have no home.
        for entry in Path.home().absolute().iterdir():
            if entry.name != ".kube":
                (home / entry.name).symlink_to(entry)
    return home


def _use(environment: Mapping[str, str]) -> None:
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)
    # The official clients read KUBECONFIG once, when they are imported.
    for name, module in sys.modules.copy().items():
        if name.startswith("kubernetes") and "KUBE_CONFIG_DEFAULT_LOCATION" in vars(module):
            vars(module)["KUBE_CONFIG_DEFAULT_LOCATION"] = environment.get("KUBECONFIG", "~/.kube/config")
