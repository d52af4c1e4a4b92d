"""Finds each plugin once, and keeps the plugins that the server loaded from hiding a role's own."""

import functools
import glob
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ansible import constants
from ansible.plugins import loader as loaders
from ansible.plugins.loader import Jinja2Loader, PluginLoader

from .patching import HAS_DATA_TAGS, Function, around, twin

_ANSIBLE = f"{Path(constants.__file__).parent}/"

_found: dict[str, dict[tuple[Any, ...], Any]] = {}  # For each kind of plugin.
_documented: set[tuple[str, str, str]] = set()
_loaded_by_server: set[str] = set()


def install() -> None:
    around(PluginLoader, "find_plugin_with_context")(_find)
    around(Jinja2Loader, "get_with_context")(_get_jinja_plugin)
    around(PluginLoader, "_clear_caches")(_forget)
    around(PluginLoader, "_load_module_source")(_load_source)
    around(PluginLoader, "_load_config_defs")(_load_options)
    listing = functools.cache(glob.glob)
    loaders.glob = SimpleNamespace(glob=lambda pattern: list(listing(pattern)), iglob=glob.iglob)


def mark() -> None:
    _loaded_by_server.update(name for name in sys.modules if name.startswith("ansible.plugins."))


def _find(
    original: Function,
    loader: Any,
    name: str,
    mod_type: str = "",
    ignore_deprecated: bool = False,
    check_aliases: bool = False,
    collection_list: list[str] | None = None,
) -> Any:
    found = _found.setdefault(loader.subdir, {})
    key = (name, mod_type, ignore_deprecated, check_aliases, *(collection_list or ()))
    if (context := found.get(key)) is None:
        context = original(loader, name, mod_type, ignore_deprecated, check_aliases, collection_list)
        if context.deprecated or context.error_list or context.import_error_list:
            return context  # Ansible has something to say each time.
        found[key] = context
    context = twin(context)
    context.redirect_list = list(context.redirect_list)
    return context


def _get_jinja_plugin(original: Function, loader: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    """For a collection's filter, Ansible goes through all the collection's filter files at each use."""
    if args or kwargs:
        return original(loader, name, *args, **kwargs)
    found = _found.setdefault(loader.subdir, {})
    if (name,) not in found:
        found[name,] = original(loader, name)
    return found[name,]


def _load_options(original: Function, loader: Any, name: str, module: Any, path: str) -> None:
    """Ansible parses the documentation of a plugin that has no options each time that it is used."""
    if (key := (loader.subdir, name, path)) not in _documented:
        original(loader, name, module, path)
        _documented.add(key)


def _forget(original: Function, loader: Any) -> None:
    _found.pop(loader.subdir, None)
    original(loader)


def _load_source(original: Function, loader: Any, *args: Any, **kwargs: Any) -> Any:
    """Ansible keeps the first plugin that it loads by a name. Without the server, that would be this one."""
    given = dict(zip(("python_module_name", "path"), args, strict=False)) | kwargs
    name, path = given["python_module_name"], str(given["path"])
    if not HAS_DATA_TAGS and not name.startswith("ansible_collections."):
        name = f"{loader.package}.{name}"
    known = getattr(sys.modules.get(name), "__file__", None) == path
    if not (known or path.startswith(_ANSIBLE) or name.startswith("ansible_collections.")):
        if f"{loader.package}.{Path(path).stem}" in _loaded_by_server:
            constants.config._plugins.get(loader.type, {}).pop(Path(path).stem, None)
        if name in _loaded_by_server:
            _loaded_by_server.remove(name)
            del sys.modules[name]
    return original(loader, *args, **kwargs)
