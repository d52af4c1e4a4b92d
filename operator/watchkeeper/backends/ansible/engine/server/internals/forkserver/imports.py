"""Imports in the server the libraries that runs need, without letting them hide a role's own plugins."""

import builtins
import contextlib
import importlib
import re
import sys
from itertools import islice
from pathlib import Path
from typing import Any

from ansible import constants

from ..compat import HAS_DATA_TAGS, Function
from . import preload

# Only what is known to do nothing as it is imported, and is not edited along with a role.
_SHARED = re.compile(
    r"(ansible|jinja2|jmespath|kubernetes|encodings|multiprocessing|requests|dateutil|urllib3)(\.|$)"
    r"|ansible_collections\.(ansible\.builtin|kubernetes\.core|operator_sdk\.util|watchkeeper\.core)(\.|$)"
    r"|ansible_collections\.community\.general\.plugins\.filter"
)
_ANSIBLE = f"{Path(constants.__file__).parent}/"

_tried: set[str] = set()
_server_plugins: set[str] = set()
_already_loaded = 0


def mark() -> None:
    """Take what is loaded by now as known to the server."""
    global _already_loaded
    _already_loaded = len(sys.modules)
    _server_plugins.update(name for name in sys.modules if name.startswith("ansible.plugins."))


def request_new() -> None:
    new = islice(reversed(sys.modules), max(0, len(sys.modules) - _already_loaded))
    if names := [name for name in new if _SHARED.match(name) and name not in _tried]:
        preload.request(load_libraries, names[::-1])


@preload.handler
def load_libraries(names: list[str]) -> None:
    for name in names:
        _tried.add(name)
        with contextlib.suppress(Exception):  # A role's own plugins are named as if they were Ansible's.
            if not _would_hide_a_name(name):
                importlib.import_module(name)


def _would_hide_a_name(name: str) -> bool:
    """Importing `a.b` sets `b` in `a`. Ansible's plugin loader does not, so its packages don't expect it.

    The lookup `list` would take the place of Python's `list` in the base class of all lookups.
    """
    package, _, child = name.rpartition(".")
    return bool(package) and (hasattr(builtins, child) or child in vars(importlib.import_module(package)))


def keep_plugin_loader(*_paths: object) -> None:
    """The server has set up the plugin loader, and Ansible allows that only once."""


def load_plugin_source(original: Function, loader: Any, *args: Any, **kwargs: Any) -> Any:
    """Ansible keeps the first plugin of each name, so one that the server loaded must yield to a role's."""
    given = dict(zip(("python_module_name", "path"), args, strict=False)) | kwargs
    name, path = given["python_module_name"], str(given["path"])
    if not HAS_DATA_TAGS and not name.startswith("ansible_collections."):
        name = f"{loader.package}.{name}"
    known = getattr(sys.modules.get(name), "__file__", None) == path
    if not (known or path.startswith(_ANSIBLE) or name.startswith("ansible_collections.")):
        if f"{loader.package}.{Path(path).stem}" in _server_plugins:
            constants.config._plugins.get(loader.type, {}).pop(Path(path).stem, None)
        if name in _server_plugins:
            _server_plugins.remove(name)
            del sys.modules[name]
    return original(loader, *args, **kwargs)
