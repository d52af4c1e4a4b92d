"""Runs a task in the run's own process, where Ansible would fork a worker for it.

A fork throws away whatever the task changes. Here the task gets copies instead, and tasks for which that is
not known to be enough still get their worker.
"""

import contextlib
import contextvars
import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ansible import constants
from ansible.executor import task_queue_manager
from ansible.executor.process.worker import WorkerProcess
from ansible.plugins import action, loader, strategy
from ansible.plugins.loader import action_loader, module_loader
from ansible.utils.display import Display
from ansible.vars.clean import module_response_deepcopy

from ..compat import Function, shallow_copy
from . import kubernetes_client, modules, preload
from .events import STREAM

_LOCAL_CONNECTIONS = ("local", "ansible.builtin.local", "ansible.legacy.local")
_LOCAL_HOSTS = (None, "", "localhost", "127.0.0.1")
_BUILT_IN_ACTIONS = Path(action.__file__).parent
_LINEAR = str(Path(strategy.__file__).with_name("linear.py"))
# From 2.21 these call the strategy from the worker, and wait for it.
_INVENTORY_ACTIONS = ("add_host", "group_by")
_LOADERS = getattr(loader, "get_plugin_loader_namespace", lambda: loader)()
# 2.21 starts an RPC server for its workers. Its thread must not run in our server, so it starts late.
_RPC_HOST = getattr(task_queue_manager, "_rpc_host", None)
IDLE_RPC_HOST = SimpleNamespace(LocalManager=SimpleNamespace(shared_instance=lambda: None))

_own_vars: Any = None


def queue_task(original: Function, self: Any, host: Any, task: Any, task_vars: Any, play_context: Any) -> Any:
    own = task.copy(exclude_parent=True, exclude_tasks=True)
    own._parent = task._parent
    own.squash()  # The worker's first step, which makes its keywords quick to read.
    if _runs_alone(self) and _is_plain(own, task_vars) and _has_known_action(task):
        STREAM.engine_path = "fast"
        strategy.WorkerProcess = lambda *_, **__: _InlineWorker(self, host, own, task_vars, play_context)
    elif preload.descriptor is None:  # This is the server's warm-up, and its only children must be runs.
        raise RuntimeError("this task needs a worker")
    else:
        STREAM.engine_path = "slow"
        strategy.WorkerProcess = WorkerProcess
        if _RPC_HOST is not None:
            _RPC_HOST.LocalManager.shared_instance()
    return original(self, host, task, task_vars, play_context)


def set_queue(original: Function, self: Any, queue: Any) -> None:
    if not isinstance(queue, _InlineQueue):
        original(self, queue)


def copy_vars_first(original: Function, self: Any, name: str) -> Any:
    """Before 2.19, a template gets a copy of each variable but `vars`, through which it could change all."""
    global _own_vars
    variables = self._templar.available_variables
    if name == "vars" and isinstance(shared := variables.get(name), dict) and shared is not _own_vars:
        _own_vars = module_response_deepcopy(shared)
        variables.update({key: _own_vars[key] for key in shared if variables.get(key) is shared[key]})
        variables[name] = _own_vars
    return original(self, name)


def _runs_alone(play: Any) -> bool:
    """Whether no other task would run beside this one."""
    return len(play._workers) == 1 and sys.modules[type(play).__module__].__file__ == _LINEAR


def _is_plain(task: Any, variables: dict[str, Any]) -> bool:
    if task.async_val or task.timeout or task.become or variables.get("ansible_become"):
        return False
    connection = variables.get("ansible_connection") or task.connection
    return task.delegate_to in _LOCAL_HOSTS and (bool(task.delegate_to) or connection in _LOCAL_CONNECTIONS)


def _has_known_action(task: Any) -> bool:
    display = Display()
    verbosity, display.verbosity = display.verbosity, 0  # Ansible will report any redirect itself.
    try:
        return _is_known_action(str(task.action), list(task.collections or ()))
    except Exception:  # Ansible will report the failure when it runs the task.
        return False
    finally:
        display.verbosity = verbosity


def _is_known_action(name: str, collections: list[str]) -> bool:
    if name in constants._ACTION_ALL_INCLUDE_IMPORT_TASKS or name in constants._ACTION_INCLUDE_ROLE:
        return True
    search = {"collection_list": collections, "ignore_deprecated": True}
    module = module_loader.find_plugin_with_context(name, **search)
    plugin = action_loader.find_plugin_with_context(
        (module.resolved and module.action_plugin) or name, **search
    )
    if plugin.resolved:
        path = plugin.plugin_resolved_path
    elif module.resolved and name.rpartition(".")[2].split("_")[0] not in constants.NETWORK_GROUP_MODULES:
        path = action_loader.find_plugin("normal")
    else:
        return False
    return _is_known_file(path)


@functools.cache
def _is_known_file(file: str) -> bool:
    path = Path(file)
    if path.parent == _BUILT_IN_ACTIONS:
        return path.stem not in _INVENTORY_ACTIONS
    return kubernetes_client.owning_collection(str(path)) is not None


class _InlineQueue(task_queue_manager.FinalQueue):  # type: ignore[misc]
    """Gives a task's messages to the strategy at once, through the loop that takes them from workers."""

    def __init__(self, play: Any) -> None:
        self._play = play

    def put(self, message: object) -> None:
        reader = shallow_copy(self._play)
        reader._final_q = SimpleNamespace(get=iter((message, strategy._sentinel)).__next__)
        contextvars.Context().run(strategy.results_thread_main, reader)  # Without the task's context.


class _InlineWorker:
    """As much of a worker as the strategy and the worker's own `_run` need."""

    pid = None
    exitcode = 0

    def __init__(self, play: Any, host: Any, task: Any, variables: dict[str, Any], play_context: Any) -> None:
        self._final_q = _InlineQueue(play)
        self._host = shallow_copy(host)
        self._task = task
        self._task_vars = dict(variables)
        self._play_context = play_context.copy()
        self._loader = play._loader
        self._variable_manager = play._variable_manager
        self._shared_loader_obj = _LOADERS
        self._new_stdin = sys.stdin

    def start(self) -> None:
        for descriptor in range(3):  # From 2.19 only a worker passes these on to the programs that it starts.
            os.set_inheritable(descriptor, True)
        try:
            with _isolated(self._loader), self._context():
                WorkerProcess._run(self)
        except BaseException:  # Such as a plugin's sys.exit(), which would have ended the worker.
            self.exitcode = 1

    def _context(self) -> Any:
        tasks = sys.modules.get("ansible._internal._task")
        if tasks is None:
            return contextlib.nullcontext()
        if hasattr(tasks.TaskContext, "create"):
            return tasks.TaskContext.create(
                task=self._task, task_vars=self._task_vars, host_name=self._host.name
            )
        return tasks.TaskContext(self._task)

    def _clean_up(self) -> None:
        self._loader.cleanup_all_tmp_files()

    def is_alive(self) -> bool:
        return False

    def close(self) -> None:
        """There is no process to release."""


@contextlib.contextmanager
def _isolated(files: Any) -> Iterator[None]:
    """Mark the task as inline, and afterwards put back what a plugin may have changed in the process."""
    cache, basedir = dict(files._FILE_CACHE), files._basedir
    environment = vars(os.environ)["_data"]  # Far quicker to compare than `os.environ`.
    before, folder = dict(environment), os.getcwd()  # noqa: PTH109
    files._tempfiles, modules.task_is_inline = set(), True
    try:
        yield
    finally:
        modules.task_is_inline = False
        files._FILE_CACHE, files._basedir = cache, basedir
        kubernetes_client.forget_credentials()
        os.chdir(folder)
        if environment != before:
            os.environb.clear()
            os.environb.update(before)
