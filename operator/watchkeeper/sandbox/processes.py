"""Child processes and a scratch folder that cannot outlive this process, even if it is killed."""

import http.client
import os
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from watchkeeper.support.scratch import ScratchFolder

LOOPBACK = "127.0.0.1"
CONNECTION_ERRORS = (OSError, http.client.HTTPException)  # From a server that is not ready yet.
# Only this process holds the other end of the script's input, so `read` returns however this process ends.
_CLEAN_UP = 'trap "" HUP INT TERM; read -r _; rm -rf "$1"; kill -s KILL 0'


class Workspace:
    """A private folder and a process group. The group's leader, a shell, removes both when we end.

    The group is not the terminal's, so Ctrl-C reaches only us, and we decide in which order things stop.
    """

    def __init__(self) -> None:
        self._scratch = ScratchFolder()
        self.folder = self._scratch.path
        self._leader = subprocess.Popen(
            ["/bin/sh", "-c", _CLEAN_UP, "watchkeeper-clean-up", self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self._children: list[subprocess.Popen[bytes]] = []

    def spawn(
        self,
        name: str,
        command: Sequence[str | Path],
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        pass_fds: Sequence[int] = (),
    ) -> subprocess.Popen[bytes]:
        """Start a process whose output is added to the log called `name`."""
        with self.log_file(name).open("ab") as log:
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=env,
                cwd=cwd or self.folder,
                pass_fds=pass_fds,
                process_group=self._leader.pid,
            )
        self._children = [*(other for other in self._children if other.returncode is None), child]
        return child

    def log_file(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def log(self, name: str) -> str:
        return self.log_file(name).read_text(errors="replace")

    def close(self) -> None:
        if self._leader.returncode is not None:
            return
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._leader.pid, signal.SIGKILL)
        self._leader.communicate()
        for child in self._children:
            child.wait()
        self._scratch.close()


def end(process: subprocess.Popen[bytes], grace_seconds: float) -> int:
    """Ask a process to stop, kill it if it takes too long, and return its exit status."""
    process.terminate()
    try:
        return process.wait(grace_seconds)
    except subprocess.TimeoutExpired:
        process.kill()
        return process.wait()


def free_ports(count: int) -> list[int]:
    return [_reserved_port() for _ in range(count)]


def _reserved_port() -> int:
    """Leave it in TIME_WAIT: for a minute a server can bind it, but the kernel gives it to nobody else."""
    with socket.create_server((LOOPBACK, 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()
        return int(server.getsockname()[1])
