"""Fills the server with what nearly every run needs. It reads none of the user's roles."""

import contextlib
import importlib
import signal
import sys
from pathlib import Path

from ansible import constants, context
from ansible.cli.playbook import PlaybookCLI
from ansible.executor.task_queue_manager import TaskQueueManager
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.playbook import Playbook
from ansible.plugins import loader
from ansible.utils import vars as variables
from ansible.utils.context_objects import CLIArgs
from ansible.utils.display import Display
from ansible.vars.manager import VariableManager

from . import modules
from .events import STREAM

_PLAYBOOK = str(Path(__file__).with_suffix(".yml"))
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


def play(inventory: str) -> None:
    """Play warm_up.yml, then clear away what that leaves."""
    if constants.DEFAULT_LOG_PATH or constants.VARIABLE_PLUGINS_ENABLED != ["host_group_vars"]:
        return  # The playbook would write to the user's log, or call the user's vars plugins.
    display = Display()
    arguments, verbosity = context.CLIARGS, display.verbosity
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with contextlib.suppress(Exception):
            _play(inventory)
    finally:
        context.CLIARGS, display.verbosity = arguments, verbosity
        for number, handler in handlers.items():
            signal.signal(number, handler)
        vars(variables.load_options_vars).clear()
        vars(variables.load_extra_vars).clear()
        display._errors.clear()
        STREAM.forget_playbook()
        if group_vars := sys.modules.get("ansible.plugins.vars.host_group_vars"):
            for cache in (group_vars.CANONICAL_PATHS, group_vars.FOUND, group_vars.NAK):
                cache.clear()


def _play(hosts: str) -> None:
    cli = PlaybookCLI(["ansible-playbook"])
    cli.init_parser()
    options = cli.parser.parse_args(["-i", hosts, "-vv", _PLAYBOOK])
    context.CLIARGS = CLIArgs.from_options(cli.post_process_args(options))
    files = DataLoader()
    inventory = InventoryManager(loader=files, sources=[hosts])
    manager = VariableManager(loader=files, inventory=inventory, version_info=cli.version_info())
    playbook = Playbook.load(_PLAYBOOK, variable_manager=manager, loader=files)
    queue = TaskQueueManager(inventory, manager, files, passwords={}, run_additional_callbacks=False)
    try:
        queue.load_callbacks()
        queue.send_callback("v2_playbook_on_start", playbook)
        queue.run(playbook.get_plays()[0])
        queue.send_callback("v2_playbook_on_stats", queue._stats)
    finally:
        queue.cleanup()
        queue._connection_lockfile.close()
