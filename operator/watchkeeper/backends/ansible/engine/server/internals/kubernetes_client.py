"""What it takes for kubernetes.core and its client, made for one task a process, to serve a whole run."""

import functools
import importlib
import linecache
import os
import re
import ssl
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import kubernetes
import yaml
from kubernetes.config import kube_config

from .patching import Function, around

_PLUGIN = re.compile(r"/ansible_collections/(kubernetes/core|operator_sdk/util)/plugins/\w+/(\w+)\.py$")
_UTILS = "ansible_collections.kubernetes.core.plugins.module_utils"
_CHANGING_CREDENTIALS = (b"exec", b"auth-provider", b"tokenFile")

_configurations: dict[tuple[str, bytes, str], Any] = {}


def install() -> None:
    # The old name, which k8s_exec uses, would load every API group: 130 MiB, for the sake of one.
    sys.modules.setdefault("kubernetes.client.apis", importlib.import_module("kubernetes.client.api"))
    os.register_at_fork(after_in_child=_drop_connections)
    kube_config.yaml = SimpleNamespace(**vars(yaml) | {"safe_load": _parse_kubeconfig})
    # What the first request would do: set up OpenSSL, and read the source lines for a 404's traceback.
    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for module in (kubernetes.dynamic.client, kubernetes.client.api_client, kubernetes.client.rest):
        linecache.getlines(module.__file__)


def tune() -> None:
    """Keep kubernetes.core from working out the same things for each task, in the versions that allow it."""
    core: Any = sys.modules.get(f"{_UTILS}.k8s.core")
    client: Any = sys.modules.get(f"{_UTILS}.k8s.client")
    if hasattr(core, "gather_versions") and not hasattr(core.gather_versions, "__wrapped__"):
        core.gather_versions = functools.cache(core.gather_versions)
        core.gather_versions()
    if hasattr(client, "_create_configuration") and not hasattr(client._create_configuration, "__wrapped__"):
        around(client, "_create_configuration")(_configuration)


def _configuration(original: Function, auth: dict[str, Any]) -> Any:
    path = auth.get("kubeconfig")
    if not isinstance(path, str) or any(value for name, value in auth.items() if name != "kubeconfig"):
        return original(auth)
    try:
        text = Path(path).read_bytes()
    except OSError:
        return original(auth)
    if any(mark in text for mark in _CHANGING_CREDENTIALS):
        return original(auth)
    key = (str(Path(path).absolute()), text, repr(auth))
    if key not in _configurations:
        _configurations[key] = original(auth)
        _configurations[key].refresh_api_key_hook = None  # It would load the same token for each request.
    return _configurations[key]


def _parse_kubeconfig(stream: Any) -> Any:
    return yaml.load(stream, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def owning_collection(path: str) -> str | None:
    """The collection of a plugin's file, if it is one whose plugins we have checked."""
    return match[1] if (match := _PLUGIN.search(path)) else None


def is_api_module(path: str) -> bool:
    return (match := _PLUGIN.search(path)) is not None and not match[2].startswith("helm")


def adopt_environment() -> None:
    """The client reads this as it is imported, which was before the run's own was set."""
    kube_config.KUBE_CONFIG_DEFAULT_LOCATION = os.environ.get("KUBECONFIG", "~/.kube/config")
    kubernetes.config.KUBE_CONFIG_DEFAULT_LOCATION = kube_config.KUBE_CONFIG_DEFAULT_LOCATION


def forget_credentials() -> None:
    """Loading a kubeconfig makes it the default, which a task with other credentials would build on."""
    kubernetes.client.Configuration._default = None


def _drop_connections() -> None:
    """Two processes cannot share a TLS connection."""
    if client := sys.modules.get(f"{_UTILS}.k8s.client"):
        client._pool.clear()
    if common := sys.modules.get(f"{_UTILS}.common"):  # Before kubernetes.core 2.4.
        getattr(getattr(common, "get_api_client", None), "_pool", {}).clear()
