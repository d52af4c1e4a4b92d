"""Executes a module's code as the main program, in this process or in a fork of it."""

import atexit
import contextlib
import io
import os
import selectors
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, ModuleType
from typing import NoReturn

from ansible import module_utils
from ansible.module_utils import basic
from ansible.module_utils.common import warnings

from ..compat import HAS_DATA_TAGS
from . import environment, imports, kubernetes_client

if HAS_DATA_TAGS:
    from ansible.module_utils import _internal
    from ansible.module_utils._internal import _traceback
    from ansible.module_utils._internal._ansiballz import _loader

PROFILE = "legacy"  # How arguments and results are serialized, unless a module says otherwise.
_NO_EXIT = "New-style module did not handle its own exit"


@dataclass(frozen=True)
class ModuleRequest:
    code: CodeType
    name: str
    arguments: bytes
    module_utils: tuple[str, ...]
    environment: dict[str, str]  # Where the task's differs from the run's.


def run_here(request: ModuleRequest, folder: str) -> tuple[int, str, str]:
    """For modules that are known to leave the process as they found it."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with (
        contextlib.chdir(folder),
        environment.applied(request.environment),
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
    ):
        code = _main(request)
    return code, stdout.getvalue(), stderr.getvalue()


def run_forked(request: ModuleRequest, folder: str) -> tuple[int, str, str]:
    (stdout, their_stdout), (stderr, their_stderr) = os.pipe(), os.pipe()
    if (pid := os.fork()) == 0:
        _run_child(request, folder, their_stdout, their_stderr)
    os.close(their_stdout)
    os.close(their_stderr)
    printed = {stdout: bytearray(), stderr: bytearray()}
    with selectors.PollSelector() as pipes:
        for pipe in printed:
            pipes.register(pipe, selectors.EVENT_READ)
        while pipes.get_map():
            for key, _ in pipes.select():
                printed[key.fd] += (more := os.read(key.fd, 65536))
                if not more:
                    pipes.unregister(key.fd)
                    os.close(key.fd)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    out, err = (text.decode(errors="surrogateescape") for text in printed.values())
    return (code if code >= 0 else 128 - code), out, err  # As a shell reports a signal.


def _run_child(request: ModuleRequest, folder: str, stdout: int, stderr: int) -> NoReturn:
    code = 1
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)
        os.close(stdout)
        os.close(stderr)
        sys.stdout = os.fdopen(1, "w", encoding="utf-8", closefd=False)
        sys.stderr = os.fdopen(2, "w", encoding="utf-8", errors="backslashreplace", closefd=False)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.chdir(folder)
        os.environ.update(request.environment)
        time.tzset()
        kubernetes_client.adopt_environment()
        tempfile.tempdir = None
        atexit._clear()
        module_utils.__path__.extend(request.module_utils)
        code = _main(request)
        for thread in threading.enumerate():
            if not thread.daemon and thread is not threading.current_thread():
                thread.join()
        atexit._run_exitfuncs()
        imports.request_new()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(code)


def _main(request: ModuleRequest) -> int:
    try:
        with _as_new_python(request) as main:
            _execute(request.code, main)
    except SystemExit as ending:
        if isinstance(ending.code, int | None):
            return ending.code or 0
        print(ending.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    return 1


def _execute(code: CodeType, main: ModuleType) -> None:
    if HAS_DATA_TAGS:
        try:
            exec(code, vars(main))
            raise RuntimeError(f"{_NO_EXIT}.")
        except Exception as error:
            _loader._handle_exception(error, PROFILE)
    else:
        exec(code, vars(main))
        print(f'{{"msg": "{_NO_EXIT}", "failed": true}}')


@contextlib.contextmanager
def _as_new_python(request: ModuleRequest) -> Iterator[ModuleType]:
    main = ModuleType("__main__")
    main.__file__, main.__package__ = request.code.co_filename, request.name.rpartition(".")[0]
    ours = sys.modules["__main__"], sys.argv
    sys.modules["__main__"], sys.argv = main, [main.__file__]
    basic._ANSIBLE_ARGS = request.arguments
    warnings._global_warnings.clear()
    warnings._global_deprecations.clear()
    kubernetes_client.forget_credentials()
    if HAS_DATA_TAGS:
        basic._ANSIBLE_PROFILE = PROFILE
        wants_traceback = _traceback._is_traceback_enabled
        _traceback._is_traceback_enabled = _traceback._is_module_traceback_enabled
        _traceback._module_tracebacks_enabled_events = None
        _internal.is_controller = False
    try:
        yield main
    finally:
        sys.modules["__main__"], sys.argv = ours
        basic._ANSIBLE_ARGS = None
        kubernetes_client.forget_credentials()
        if HAS_DATA_TAGS:
            _traceback._is_traceback_enabled = wants_traceback
            _internal.is_controller = True
