"""Folders in the user's cache that are slow to make, and that several processes may want at once."""

import fcntl
import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

_COMPLETE = ".complete"


def name_for(*inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]


def is_complete(folder: Path) -> bool:
    return (folder / _COMPLETE).exists()


def made_once(
    folder: Path, make: Callable[[int], None], is_whole: Callable[[Path], bool] = is_complete
) -> Path:
    """Call `make` unless the folder is whole. What an earlier call left unfinished is removed first.

    `make` is given the lock's descriptor. A child that shares it keeps the lock if this process is killed.
    """
    if is_whole(folder):
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_whole(folder):  # Another process may have made it while we waited.
            shutil.rmtree(folder, ignore_errors=True)
            make(lock.fileno())
            (folder / _COMPLETE).touch()
    return folder
