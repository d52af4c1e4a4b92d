"""Keeps kubernetes.core and its client from working out the same things for each task."""

import contextlib
import functools
import importlib
import os
import sys
import traceback
from pathlib import Path
from types import SimpleNamespace, TracebackType
from typing import Any

import yaml

from ..compat import Function
from ..forkserver import preload

_CHANGING_CREDENTIALS = (b"exec", b"auth-provider", b"tokenFile")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
YAML = SimpleNamespace(**vars(yaml) | {"safe_load": lambda stream: yaml.load(stream, _LOADER)})

_configurations: dict[tuple[str, bytes, str], Any] = {}
os.register_at_fork(after_in_child=_configurations.clear)  # A forked module may have other proxy variables.

_Frames = tuple[tuple[str, str, int, int], ...]
_tracebacks: dict[_Frames, list[str]] = {}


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


@preload.handler
def keep_traceback(frames: _Frames, lines: list[str]) -> None:
    _tracebacks[frames] = lines


def _format_traceback(first: TracebackType | None) -> list[str]:
    """The frames are always the client's own, so there are few tracebacks and their files stay the same."""
    places, entry = [], first
    while entry is not None:
        code = entry.tb_frame.f_code
        places.append((code.co_filename, code.co_qualname, code.co_firstlineno, entry.tb_lasti))
        entry = entry.tb_next
    if (frames := tuple(places)) not in _tracebacks:
        keep_traceback(frames, traceback.format_tb(first))
        preload.request(keep_traceback, frames, _tracebacks[frames])
    return _tracebacks[frames]


TRACEBACK = SimpleNamespace(format_tb=_format_traceback)
