"""Loads in the server what nearly every run needs. It runs no task and reads none of the user's roles."""

import contextlib
import importlib

from ansible.plugins import loader

from . import modules

_API_MODULES = (
    *("k8s", "k8s_info", "kubernetes.core.k8s", "kubernetes.core.k8s_info"),
    *("k8s_status", "operator_sdk.util.k8s_status"),
)
_ACTIONS = ("normal", "set_fact", "debug", "assert", "fail", "include_vars", "command", "gather_facts")
_LOOKUPS = ("template", "env", "file", "items", "dict", "password", "first_found", "fileglob", "vars")
_PLUGINS = (
    (loader.action_loader, (*_ACTIONS, *_API_MODULES)),
    (loader.lookup_loader, (*_LOOKUPS, "ansible.builtin.template", "k8s", "kubernetes.core.k8s")),
    (loader.strategy_loader, ("linear",)),
    (loader.inventory_loader, ("host_list", "script", "auto", "yaml", "ini")),
    (loader.cache_loader, ("memory",)),
    (loader.connection_loader, ("local",)),
    (loader.shell_loader, ("sh",)),
)


def load_plugins() -> None:
    for plugins in (loader.connection_loader, loader.shell_loader, loader.become_loader):
        list(plugins.all(class_only=True))
    list(loader.callback_loader.all(class_only=True))
    loader.filter_loader.get("to_json")
    loader.test_loader.get("defined")
    loader.vars_loader.get("host_group_vars")
    for plugins, names in _PLUGINS:
        for name in names:
            with contextlib.suppress(Exception):  # The run that needs it reports why it does not load.
                plugins.get(name, class_only=True)
    for name in _API_MODULES:
        with contextlib.suppress(Exception):
            modules.load_module(loader.module_loader.find_plugin(name))
    importlib.import_module("multiprocessing.synchronize")
