"""Plays a small playbook of our own in the server, then clears away what that leaves."""

import contextlib
import signal
import sys
from pathlib import Path

from ansible import constants, context
from ansible.cli.playbook import PlaybookCLI
from ansible.executor.task_queue_manager import TaskQueueManager
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.playbook import Playbook
from ansible.utils import display as display_module
from ansible.utils import vars as variables
from ansible.utils.context_objects import CLIArgs
from ansible.vars.manager import VariableManager

from . import tasks
from .events import STREAM

_PLAYBOOK = str(Path(__file__).with_suffix(".yml"))


def rehearse(inventory: str) -> None:
    if constants.DEFAULT_LOG_PATH or constants.VARIABLE_PLUGINS_ENABLED != ["host_group_vars"]:
        return  # The user would notice.
    display = display_module.Display()
    arguments, verbosity = context.CLIARGS, display.verbosity
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with tasks.only_inline(), contextlib.suppress(Exception):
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
    context.CLIARGS = CLIArgs.from_options(cli.post_process_args(cli.parser.parse_args(["-vv", _PLAYBOOK])))
    loader = DataLoader()
    inventory = InventoryManager(loader=loader, sources=[hosts])
    manager = VariableManager(loader=loader, inventory=inventory, version_info=cli.version_info())
    playbook = Playbook.load(_PLAYBOOK, variable_manager=manager, loader=loader)
    queue = TaskQueueManager(inventory, manager, loader, passwords={}, run_additional_callbacks=False)
    try:
        queue.load_callbacks()
        queue.send_callback("v2_playbook_on_start", playbook)
        queue.run(playbook.get_plays()[0])
        queue.send_callback("v2_playbook_on_stats", queue._stats)
    finally:
        queue.cleanup()
        queue._connection_lockfile.close()
