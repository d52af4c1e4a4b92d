"""A private temp folder. If its process is killed, the next process that makes one removes it."""

import fcntl
import os
import shutil
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from watchkeeper.support.errors import UserError

_PREFIX = "watchkeeper-scratch-"
_OWNED = "owned"


class ScratchFolder:
    def __init__(self) -> None:
        try:
            _remove_abandoned()
            self.path = Path(tempfile.mkdtemp(prefix=_PREFIX))
            self._lock = os.open(self.path, os.O_RDONLY)
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            (self.path / _OWNED).touch()
        except OSError as error:
            raise UserError(
                f"cannot write to the temp folder: {error}; mount an emptyDir at /tmp, or set TMPDIR"
            ) from error

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        os.close(self._lock)


def _remove_abandoned() -> None:
    for marker in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_OWNED}"):
        with suppress(OSError), ExitStack() as stack:
            folder = os.open(marker.parent, os.O_RDONLY)
            stack.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(folder).st_uid == os.getuid():
                shutil.rmtree(marker.parent)
