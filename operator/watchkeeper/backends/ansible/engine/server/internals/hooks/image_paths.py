"""Outside the image, leads its paths to the project's files and to this machine's programs.

Modules get a copy in the run's folder, so a task that writes or deletes there leaves the project as it is.
"""

import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from ....wire import PROJECT_VARIABLE
from ... import findings
from ..compat import Function

_HOME = "/opt/ansible"
_BIN = "/usr/local/bin"
_END = r"(?=$|[\s'\";|&)<>])"
_IN_HOME = re.compile(rf"(?<![^\s'\"=(<>]){_HOME}(?:/([\w.@+-]*)|{_END})")
# Only where a command starts: further on, it may be a program that kubectl is to run in a pod.
_PROGRAM = re.compile(rf"((?:^|[\n;|&(])\s*){_BIN}/([\w.+-]+){_END}")

# Options that name local files. The others may go to the cluster, where such a path means a pod's.
_COMMANDS = ("_raw_params", "cmd", "argv", "executable", "binary_path")
_FILES = re.compile(r"src|dest|paths?|chdir|creates|removes|chart_ref|values_files|(?!remote_)\w+_path")
_TAKE_ANY_KEY = ("set_fact", "add_host")


def in_options(original: Function, executor: Any, *args: Any, **kwargs: Any) -> Any:
    handler, context = original(executor, *args, **kwargs)
    task, run = handler._task, handler.run

    def run_here(*args: Any, **kwargs: Any) -> Any:
        for name, value in list(task.args.items()):
            if name in _COMMANDS or _FILES.fullmatch(str(name)):
                task.args[name] = _translated(value, is_command=name in _COMMANDS)
        return run(*args, **kwargs)

    is_local = PROJECT_VARIABLE in os.environ and handler._connection.transport == "local"
    if is_local and task.action.rpartition(".")[2] not in _TAKE_ANY_KEY:
        handler.run = run_here
    return handler, context


def path_dwim(original: Function, loader: Any, given: Any) -> Any:
    return original(loader, _to_read(given))


def find_file(
    original: Function, loader: Any, paths: Any, dirname: Any, source: Any, *args: Any, **kwargs: Any
) -> Any:
    return original(loader, paths, dirname, _to_read(source), *args, **kwargs)


def _translated(value: Any, *, is_command: bool) -> Any:
    if isinstance(value, list):
        items = [_translated(item, is_command=is_command and not index) for index, item in enumerate(value)]
        return value if items == value else items
    if not isinstance(value, str):
        return value
    text = _IN_HOME.sub(_in_copy, _PROGRAM.sub(_local_program, value) if is_command else value)
    return value if text == value else text  # Ansible's own text carries tags.


def _local_program(found: re.Match[str]) -> str:
    before, name = found.groups()
    if name == "python3":  # This machine's would lack the project's packages.
        return before + sys.executable
    other = None if Path(_BIN, name).exists() else shutil.which(name)
    return before + other if other else found[0]


def _to_read(path: Any) -> Any:
    """Ansible itself reads the project's own file, which errors then name, unless the run has a copy."""
    if not (isinstance(path, str) and PROJECT_VARIABLE in os.environ and (found := _IN_HOME.match(path))):
        return path
    own = os.environ[PROJECT_VARIABLE] + path.removeprefix(_HOME)
    if Path(own).exists() and not (_copy_folder() / (found[1] or "")).exists():
        return own
    return _in_copy(found) + path[found.end() :]


def _in_copy(found: re.Match[str]) -> str:
    """Copy the entry of the project's folder that the path starts with, or all for the folder itself."""
    project, copy, entry = Path(os.environ[PROJECT_VARIABLE]), _copy_folder(), found[1] or ""
    if entry == ".." or (entry and Path(_HOME, entry).exists() and not (project / entry).exists()):
        return found[0]
    copy.mkdir(exist_ok=True)
    for source in [project / entry] if entry else project.glob("[!.]*"):
        if source.exists() and not (target := copy / source.name).exists():
            if source.is_dir():
                shutil.copytree(source, target, ignore_dangling_symlinks=True)
            else:
                shutil.copy(source, target)
    return str(copy) + found[0].removeprefix(_HOME)


def _copy_folder() -> Path:
    """It is in the run's private folder, which goes with the run."""
    return Path(os.environ[findings.FILE_VARIABLE]).with_name("opt-ansible")
