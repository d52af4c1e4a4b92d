"""Keeps kubernetes.core and its client from working out the same things for each task."""

import contextlib
import functools
import importlib
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import yaml

from ..compat import Function

_CHANGING_CREDENTIALS = (b"exec", b"auth-provider", b"tokenFile")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
YAML = SimpleNamespace(**vars(yaml) | {"safe_load": lambda stream: yaml.load(stream, _LOADER)})

_configurations: dict[tuple[str, bytes, str], Any] = {}


def alias_apis() -> None:
    sys.modules.setdefault("kubernetes.client.apis", importlib.import_module("kubernetes.client.api"))


@functools.cache
def gather_versions(original: Function) -> Any:
    return original()


def preload_versions() -> None:
    with contextlib.suppress(ImportError):  # kubernetes.core is missing, or older than 2.4.
        from ansible_collections.kubernetes.core.plugins.module_utils.k8s import core

        core.gather_versions()


def create_configuration(original: Function, auth: dict[str, Any]) -> Any:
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
