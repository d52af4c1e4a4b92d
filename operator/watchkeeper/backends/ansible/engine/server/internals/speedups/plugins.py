"""Finds each plugin once, and reads its options once."""

from typing import Any

from ansible.utils.display import Display

from ..compat import Function, shallow_copy

_LISTED_BY_EACH_RUN = ("become", "callback", "connection", "shell")

_found: dict[str, dict[tuple[Any, ...], Any]] = {}  # For each kind of plugin.
_documented: set[tuple[str, str, str]] = set()


def find(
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
            return context  # Not kept, so that Ansible reports the problem at each use.
        found[key] = context
    context = shallow_copy(context)
    context.redirect_list = list(context.redirect_list)
    return context


def get_jinja_plugin(original: Function, loader: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    """For a collection's filter, 2.18 goes through all the collection's filter files at each use."""
    if args or kwargs:
        return original(loader, name, *args, **kwargs)
    found = _found.setdefault(loader.subdir, {})
    if (name,) not in found:
        found[name,] = original(loader, name)
    return found[name,]


def list_all(original: Function, loader: Any, *args: Any, **kwargs: Any) -> Any:
    """Only the server's own folders are listed once. A project's are among the extra ones."""
    if args or kwargs != {"class_only": True} or loader._extra_dirs or loader.type not in _LISTED_BY_EACH_RUN:
        return original(loader, *args, **kwargs)
    found = _found.setdefault(loader.subdir, {})
    if () not in found:
        plugins = list(original(loader, **kwargs))
        if Display()._warns:  # Each run must report a plugin that does not load.
            return iter(plugins)
        found[()] = plugins
    return iter(found[()])


def forget(original: Function, loader: Any) -> None:
    _found.pop(loader.subdir, None)
    original(loader)


def load_options(original: Function, loader: Any, name: str, module: Any, path: str) -> None:
    if (key := (loader.subdir, name, path)) not in _documented:
        original(loader, name, module, path)
        _documented.add(key)
