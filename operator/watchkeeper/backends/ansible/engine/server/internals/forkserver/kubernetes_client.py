"""Lets kubernetes.core and its client, which expect a new process for each task, serve a whole run."""

import linecache
import os
import re
import ssl
import sys

_PLUGIN = re.compile(
    r"/ansible_collections/(kubernetes/core|operator_sdk/util|watchkeeper/core)/plugins/\w+/(\w+)\.py$"
)
_UTILS = "ansible_collections.kubernetes.core.plugins.module_utils"


def prepare_server() -> None:
    import kubernetes  # Here and below it is imported late, so that `late-imports` can do so first.

    os.register_at_fork(after_in_child=_drop_connections)
    # Each run's first request would otherwise set up OpenSSL, and read these files for a 404's traceback.
    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for module in (kubernetes.dynamic.client, kubernetes.client.api_client, kubernetes.client.rest):
        linecache.getlines(module.__file__)


def owning_collection(path: str) -> str | None:
    """The collection of a plugin's file, if it is one whose plugins we have checked."""
    return match[1] if (match := _PLUGIN.search(path)) else None


def is_api_module(path: str) -> bool:
    return (match := _PLUGIN.search(path)) is not None and not match[2].startswith("helm")


def adopt_environment() -> None:
    """The client read KUBECONFIG when the server imported it, before the run's value was set."""
    import kubernetes
    from kubernetes.config import kube_config

    kube_config.KUBE_CONFIG_DEFAULT_LOCATION = os.environ.get("KUBECONFIG", "~/.kube/config")
    kubernetes.config.KUBE_CONFIG_DEFAULT_LOCATION = kube_config.KUBE_CONFIG_DEFAULT_LOCATION


def forget_credentials() -> None:
    """Loading a kubeconfig makes it the default, which a task with other credentials would build on."""
    from kubernetes.client.configuration import Configuration

    Configuration._default = None


def _drop_connections() -> None:
    """Two processes cannot share a TLS connection."""
    if client := sys.modules.get(f"{_UTILS}.k8s.client"):
        client._pool.clear()
    if common := sys.modules.get(f"{_UTILS}.common"):  # Before kubernetes.core 2.4.
        getattr(getattr(common, "get_api_client", None), "_pool", {}).clear()
