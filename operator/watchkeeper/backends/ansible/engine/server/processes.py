"""Finding, ending and reaping the processes that a run started."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def adopt_orphans() -> None:
    """Become the parent of descendants that lose theirs, so that even daemons stay in our tree."""
    if _prctl is not None:
        _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def own_children() -> set[int]:
    pid = os.getpid()
    try:
        return set(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_bytes().split()))
    except OSError:
        return set(_children_by_parent()[pid])


def kill_trees(roots: Iterable[int]) -> None:
    """Kill processes and their descendants. All are stopped first, so that none can fork and get away."""
    stopped: set[int] = set()
    found = set(roots)
    while found:
        _signal_all(found, signal.SIGSTOP)
        stopped |= found
        children = _children_by_parent()
        found = {child for pid in stopped for child in children[pid]} - stopped
    _signal_all(stopped, signal.SIGKILL)


def end_children(spare: Iterable[int] = ()) -> None:
    """Kill and reap our descendants, apart from the trees of `spare`."""
    spared = set(spare)
    while doomed := own_children() - spared:
        kill_trees(doomed)
        for pid in doomed:
            try:
                os.kill(pid, 0)
                os.waitpid(pid, 0)
            except (PermissionError, ChildProcessError, ProcessLookupError):
                spared.add(pid)  # It became another user, or is gone.


def reap() -> Iterator[tuple[int, int]]:
    """Yield the id and exit code of each child that has ended."""
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            yield ended[0], os.waitstatus_to_exitcode(ended[1])


def wake_on_child_exit() -> tuple[int, int]:
    """Return a pipe that becomes readable when a child ends."""
    readable, writable = os.pipe()
    os.set_blocking(writable, False)
    signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    return readable, writable


def stop_waking(pipe: tuple[int, int]) -> None:
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for end in pipe:
        os.close(end)


def _signal_all(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _children_by_parent() -> defaultdict[int, list[int]]:
    children = defaultdict(list)
    if sys.platform == "linux":
        for entry in Path("/proc").iterdir():
            if entry.name.isdigit():
                with contextlib.suppress(OSError, IndexError):
                    parent = (entry / "stat").read_bytes().rpartition(b")")[2].split()[1]
                    children[int(parent)].append(int(entry.name))
    else:
        with subprocess.Popen(["/bin/ps", "-axo", "pid=,ppid="], stdout=subprocess.PIPE) as ps:
            for pid, parent in map(bytes.split, ps.communicate()[0].splitlines()):
                if int(pid) != ps.pid:
                    children[int(parent)].append(int(pid))
    return children
