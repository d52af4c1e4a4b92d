"""Makes and removes a local task's temp folder without starting a shell."""

import contextlib
import os
import shutil
import tempfile
from typing import Any

from ansible import constants

from ..compat import Function
from ..forkserver.kubernetes_client import is_api_module
from ..forkserver.modules import is_local


def make(original: Function, self: Any, *args: Any, **kwargs: Any) -> Any:
    if is_local(self) and is_api_module(getattr(self, "_original_path", "")):
        self._connection._shell.tmpdir = _shared_folder()  # These actions ask for one and put nothing in it.
        return self._connection._shell.tmpdir
    if is_local(self):
        with contextlib.suppress(OSError):
            made = tempfile.mkdtemp(prefix="ansible-tmp-", dir=constants.DEFAULT_LOCAL_TMP)
            self._connection._shell.tmpdir = made + os.sep
            self._cleanup_remote_tmp = True
            return self._connection._shell.tmpdir
    return original(self, *args, **kwargs)


def remove(original: Function, self: Any, tmp_path: str | None, force: bool = False) -> None:
    shell = self._connection._shell
    path = tmp_path or shell.tmpdir
    if path == _shared_folder():
        shell.tmpdir = None
    elif not path or not is_local(self):
        original(self, tmp_path, force)
    elif force or self._should_remove_tmp_path(path):
        shutil.rmtree(path, ignore_errors=True)
        shell.tmpdir = None


def _shared_folder() -> str:
    return f"{constants.DEFAULT_LOCAL_TMP}{os.sep}"
