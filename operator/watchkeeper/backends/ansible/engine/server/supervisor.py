"""A small parent for the server. When the operator or the server dies, it leaves no process and no file."""

import gc
import os
import select
import shutil
import signal
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NoReturn

from . import processes
from .temp_folder import explain

_OPERATOR = 0  # Our standard input, which only ever closes.


def supervise(control: int) -> None:
    os.set_inheritable(control, False)
    try:
        folder = Path(tempfile.mkdtemp(prefix="watchkeeper-engine-"))
    except OSError as error:
        os.write(control, f"{explain(error)}\n".encode())
        sys.stdin.read()
        return
    processes.adopt_orphans()
    wake = processes.wake_on_child_exit()
    their_end, our_end = os.pipe()  # It closes when we die, which stops the server.
    gc.freeze()  # Keeps the server's collector from copying the pages that it shares with us.
    try:
        if (server := os.fork()) == 0:
            processes.stop_waking(wake)
            os.close(our_end)
            _run_server(control, their_end, folder)
        os.close(control)
        # A service manager signals all our processes at once. The operator decides when runs end.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        while _OPERATOR not in select.select([_OPERATOR, wake[0]], [], [])[0]:
            os.read(wake[0], 4096)
            if server in dict(processes.reap()):
                break
    finally:
        processes.end_children()
        shutil.rmtree(folder, ignore_errors=True)


def _run_server(control: int, supervisor: int, folder: Path) -> NoReturn:
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), _OPERATOR)
        from .serving import serve

        serve(control, supervisor, folder)
    except BaseException:
        traceback.print_exc()
    finally:  # In case it is the supervisor that died.
        processes.end_children()
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)
