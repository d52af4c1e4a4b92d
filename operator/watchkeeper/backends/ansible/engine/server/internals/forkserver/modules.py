"""Runs a local Python module from its file, where Ansible would pack it and start a new Python.

Ansible still prepares the arguments and reads the result: only the packed module and the command that would
run it are replaced.
"""

import contextlib
import functools
import importlib
import json
import sys
from pathlib import Path
from types import CodeType
from typing import Any

from ansible import constants
from ansible.executor import module_common
from ansible.module_utils.common import json as module_json
from ansible.plugins.connection import local
from ansible.plugins.loader import module_utils_loader

from ..compat import HAS_DATA_TAGS, Function, untagged
from . import environment, kubernetes_client, module_main, preload
from .events import STREAM
from .module_main import ModuleRequest

# Modules that need the packed form: to start again in another Python, or to have text substituted.
_NEEDS_PACKING = (b"respawn", b"<<INCLUDE_ANSIBLE_MODULE", b"\nMETADATA")
_BUILT_IN = Path(constants.__file__).with_name("modules")
_COMMAND = str(_BUILT_IN / "command.py")
# They change nothing in their process but its working directory.
_IN_PROCESS_BUILT_INS = frozenset(str(_BUILT_IN / f"{name}.py") for name in ("command", "stat", "slurp"))

task_is_inline = False
_action_is_local = False


class _Unpacked(bytes):
    """Takes the packed module's place on its way to the command."""

    request: ModuleRequest


def is_local(plugin: Any) -> bool:
    connection = plugin._connection
    return (
        task_is_inline
        and not constants.DEFAULT_KEEP_REMOTE_FILES
        and getattr(connection, "_original_path", None) == local.__file__
        and connection.become is None
    )


def execute_module(original: Function, self: Any, *args: Any, **kwargs: Any) -> Any:
    global _action_is_local
    _action_is_local = is_local(self) and not kwargs.get("wrap_async")
    if not _action_is_local:
        STREAM.engine_path = "slow"
    try:
        return original(self, *args, **kwargs)
    finally:
        _action_is_local = False


def is_pipelining_enabled(original: Function, self: Any, module_style: str, *args: Any, **kwargs: Any) -> Any:
    return module_style == "new" if _action_is_local else original(self, module_style, *args, **kwargs)


def modify_module(original: Function, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip(("module_name", "module_path", "module_args", "templar"), args, strict=False)) | kwargs
    request = _request_for(given) if _action_is_local else None
    if request is None:
        STREAM.engine_path = "slow"
        return original(*args, **kwargs)
    unpacked, shebang = _Unpacked(b"unpacked"), f"#!{sys.executable}"
    unpacked.request = request
    if not HAS_DATA_TAGS:
        return unpacked, "new", shebang
    return module_common._BuiltModule(
        b_module_data=unpacked, module_style="new", shebang=shebang, serialization_profile=module_main.PROFILE
    )


def _request_for(given: dict[str, Any]) -> ModuleRequest | None:
    path = untagged(given["module_path"])
    if (compiled := _load(path)) is None:
        return None
    code, interpreter = compiled
    variables = environment.changes(given["environment"] or {})
    if environment.needs_new_python(variables, only_starts_a_program=path == _COMMAND):
        return None
    try:
        shebang, _ = module_common._get_shebang(interpreter, given["task_vars"], given["templar"])
        arguments = _encode({"ANSIBLE_MODULE_ARGS": given["module_args"]})
    except Exception:  # The normal path discovers the interpreter, or reports the error.
        return None
    if not _is_our_python(shebang.removeprefix("#!")):
        return None
    if (module_utils := _own_module_utils(tuple(module_utils_loader._get_paths(subdirs=False)))) is None:
        return None
    try:
        name = module_common._get_ansible_module_fqn(path)
    except ValueError:
        name = f"ansible.{'legacy' if HAS_DATA_TAGS else 'modules'}.{given['module_name']}"
    return ModuleRequest(code, name, arguments.encode(), module_utils, variables)


@preload.handler
def load_module(path: str) -> None:
    """In the server: compile a module that is not edited along with roles, and import what it imports."""
    if _is_shared(path) and (compiled := _load(path)):
        package = module_common._get_ansible_module_fqn(path).rpartition(".")[0]
        importlib.import_module(package)
        exec(compiled[0], {"__name__": "imports_only", "__package__": package})


def _is_shared(path: str) -> bool:
    return Path(path).parent == _BUILT_IN or kubernetes_client.owning_collection(path) is not None


@functools.cache
def _load(path: str) -> tuple[CodeType, str] | None:
    """A module's code and the interpreter that it names, or None if it must be packed."""
    if _is_shared(path):
        preload.request(load_module, path)
    source = Path(path).read_bytes()
    if module_common._is_binary(source) or not module_common.NEW_STYLE_PYTHON_MODULE_RE.search(source):
        return None
    interpreter, options = module_common._extract_interpreter(source)
    if options or any(mark in source for mark in _NEEDS_PACKING):
        return None
    try:
        return compile(source, path, "exec", dont_inherit=True), interpreter or "/usr/bin/python"
    except (SyntaxError, ValueError):
        return None


def _encode(arguments: dict[str, Any]) -> str:
    if not HAS_DATA_TAGS:
        return json.dumps(arguments, cls=module_json.AnsibleJSONEncoder, vault_to_text=True)
    encoder = module_json.get_module_encoder(module_main.PROFILE, module_json.Direction.CONTROLLER_TO_MODULE)
    return json.dumps(arguments, cls=encoder)


@functools.cache
def _is_our_python(command: str) -> bool:
    """The folder matters too: it decides which virtual environment a link to Python belongs to."""
    theirs, ours = Path(command), Path(sys.executable)
    return theirs.parent == ours.parent and theirs.resolve() == ours.resolve()


@functools.cache
def _own_module_utils(paths: tuple[str, ...]) -> tuple[str, ...] | None:
    """The user's module_utils folders, or None if one replaces a part of Ansible's."""
    built_in = Path(module_common._MODULE_UTILS_PATH).resolve()
    folders = [folder for folder in map(Path, paths) if folder.is_dir() and folder.resolve() != built_in]
    names = {entry.stem for folder in folders for entry in folder.iterdir()} - {"__init__", "__pycache__"}
    if any((built_in / name).exists() or (built_in / f"{name}.py").exists() for name in names):
        return None
    return tuple(map(str, folders))


def execute_command(original: Function, self: Any, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(unpacked := kwargs.get("in_data"), _Unpacked):
        return original(self, *args, **kwargs)
    request, folder = unpacked.request, self._loader.get_basedir()
    path = request.code.co_filename
    is_known = path in _IN_PROCESS_BUILT_INS or kubernetes_client.is_api_module(path)
    if is_known and not environment.needs_fork(request.environment):
        code, stdout, stderr = module_main.run_here(request, folder)
    else:
        with contextlib.suppress(OSError):  # A module would warn if it had to make this folder.
            Path(self.get_shell_option("remote_tmp")).expanduser().mkdir(0o700, parents=True, exist_ok=True)
        code, stdout, stderr = module_main.run_forked(request, folder)
    lines = {"stdout_lines": stdout.splitlines(), "stderr_lines": stderr.splitlines()}
    return {"rc": code, "stdout": stdout, "stderr": stderr, **lines}
