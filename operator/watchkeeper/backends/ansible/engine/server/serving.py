"""The server, which forks a process for each run and cleans up after it. With one thread, forking is safe."""

import contextlib
import os
import select
import shutil
import socket
import tempfile
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from .. import wire
from ..launch import Launch
from . import fast, findings, processes, spare, temp_folder
from .configuration import Prepared, prepare, settle_environment
from .stock import StockLauncher

_CRASHED = 250  # As ansible-playbook exits on an unexpected error.
_MAX_REQUESTS = 16 * 2**20


class Launcher(Protocol):
    left_out: dict[str, str]  # The patches that don't fit the installed code, each with its warning.

    def launch(self, run: Prepared, events: socket.socket, requests: int) -> int:
        """In the run's own process: run the playbook and return its exit code."""

    def preload(self, requests: bytes) -> None:
        """In the server: load what a run asked for on its `requests` descriptor."""


@dataclass
class _Run:
    number: int
    events: socket.socket
    scratch: Path
    requests: int
    # What it left running on purpose, as `async` with `poll: 0` does. They still need its scratch folder.
    survivors: set[int] = field(default_factory=set)


def serve(control_descriptor: int, supervisor: int, folder: Path) -> None:
    """Serve until the operator closes the control socket, or the supervisor its pipe."""
    control = socket.socket(fileno=control_descriptor)
    profile: wire.Profile = wire.receive(control)
    settle_environment(profile, folder)
    try:
        launcher, warning = _choose_launcher(profile, folder)
    except OSError as error:
        control.sendall(f"{temp_folder.explain(error)}\n".encode())
        return
    warning = "; ".join(filter(None, [warning, *launcher.left_out.values()]))
    with contextlib.suppress(ConnectionError):
        control.sendall(wire.READY + " ".join(warning.split()).encode() + b"\n")
        _Server(control, folder, launcher).serve(supervisor)


def _choose_launcher(profile: wire.Profile, folder: Path) -> tuple[Launcher, str]:
    if profile.engine == "stock":
        return StockLauncher(), ""
    try:
        return fast.warm_up(profile, folder), ""
    except fast.Unsupported as reason:
        return StockLauncher(), f"{reason}; using the stock engine, which is far slower"


def _nameless_file(folder: Path) -> int:
    if hasattr(os, "memfd_create"):  # Even on Linux, a Python that was built for an old glibc lacks it.
        return os.memfd_create("requests")
    with tempfile.TemporaryFile(dir=folder) as file:
        return os.dup(file.fileno())


class _Server:
    def __init__(self, control: socket.socket, folder: Path, launcher: Launcher) -> None:
        self._control = control
        self._folder = folder
        self._launcher = launcher
        self._running: dict[int, _Run] = {}  # By process id.
        self._lingering: list[_Run] = []
        self._spare: spare.Spare | None = None
        self._wake = processes.wake_on_child_exit()
        processes.adopt_orphans()

    def serve(self, supervisor: int) -> None:
        waiting = select.poll()
        for descriptor in (self._control.fileno(), self._wake[0], supervisor):
            waiting.register(descriptor, select.POLLIN)
        while True:
            for descriptor, _ in waiting.poll():
                if descriptor == supervisor:
                    return
                if descriptor == self._wake[0]:
                    os.read(descriptor, 4096)
                    self._reap()
                else:
                    self._take_command()

    def _take_command(self) -> None:
        message, descriptors, _, _ = socket.recv_fds(self._control, wire.COMMAND.size, 1)
        if not message:
            raise ConnectionError("the operator has gone")
        command, number = wire.COMMAND.unpack(message)
        if command == wire.KILL:
            processes.kill_trees(pid for pid, run in self._running.items() if run.number == number)
            return
        events = socket.socket(fileno=descriptors[0])
        events.set_inheritable(False)
        is_urgent = command == wire.START_URGENT
        if not (is_urgent and self._start_in_spare(number, events)):
            self._start(_Run(number, events, self._scratch(number), _nameless_file(self._folder)))
        if is_urgent:
            with contextlib.suppress(OSError):
                self._fork_spare()

    def _scratch(self, number: int) -> Path:
        return self._folder / f"run-{number}"

    def _start(self, run: _Run) -> None:
        try:
            pid = os.fork()
        except OSError as error:
            refusal = f"cannot start a process ({error.strerror}); raise the memory or process limit"
            self._report(run, {wire.REFUSAL: refusal}, {wire.EXIT: _CRASHED})
            os.close(run.requests)
            return
        if pid == 0:
            try:
                self._leave_server()
                os._exit(self._run(run))
            finally:
                os._exit(_CRASHED)
        self._running[pid] = run

    def _start_in_spare(self, number: int, events: socket.socket) -> bool:
        ready, self._spare = self._spare, None
        if ready is None or not ready.take(number, events):
            return False
        self._running[ready.pid] = _Run(number, events, self._scratch(number), ready.requests)
        return True

    def _fork_spare(self) -> None:
        def play(number: int, events: socket.socket, requests: int) -> int:
            code = self._run(_Run(number, events, self._scratch(number), requests))
            wire.send(events, {wire.EXIT: code})  # Ending a process takes a tenth as long as a short run.
            return code

        requests = _nameless_file(self._folder)
        self._spare = spare.fork(requests, self._leave_server, play, _CRASHED)

    def _leave_server(self) -> None:
        processes.stop_waking(self._wake)
        self._control.close()
        for other in self._running.values():
            other.events.close()
            os.close(other.requests)
        if self._spare:
            self._spare.close()
        os.setsid()
        processes.adopt_orphans()

    def _run(self, run: _Run) -> int:
        try:
            return self._launch(wire.receive(run.events), run)
        except BaseException:
            wire.send(run.events, {"event": "verbose", "stdout": traceback.format_exc()})
            return _CRASHED

    def _launch(self, launch: Launch, run: _Run) -> int:
        if launch.dry_run and (refusal := self._launcher.left_out.get("dry-run")):
            wire.send(run.events, {wire.REFUSAL: refusal})
            return _CRASHED
        os.nice(launch.nice)
        try:
            prepared = prepare(launch, run.scratch)
        except OSError as error:
            wire.send(run.events, {wire.REFUSAL: temp_folder.explain(error)})
            return _CRASHED
        code = self._launcher.launch(prepared, run.events, run.requests)
        if code and temp_folder.is_full(run.scratch):
            wire.send(run.events, {wire.REFUSAL: temp_folder.explain("it is full")})
        found = findings.read(Path(prepared.config.env[findings.FILE_VARIABLE]))
        if "completeness" in self._launcher.left_out:
            found["omission"] = "this release of ansible-core does not show whether a run is whole"
        wire.send(run.events, {wire.FINDINGS: found})
        return code

    def _reap(self) -> None:
        ended = dict(processes.reap())
        for run in self._lingering:
            run.survivors -= ended.keys()
        finished = [(self._running.pop(pid), code) for pid, code in ended.items() if pid in self._running]
        known = set(self._running).union(*(run.survivors for run in self._lingering))
        if self._spare and self._spare.pid in ended:
            self._spare.close()
            self._spare = None
        known |= {self._spare.pid} if self._spare else set()
        if any(code < 0 for _, code in finished):
            processes.end_children(spare=known)
        adopted = processes.own_children() - known
        if not finished:  # The new orphans come from a daemon that an earlier run started.
            for run in self._lingering:
                run.survivors |= adopted
        for run, code in finished:
            run.survivors = set(adopted)
            self._report(run, {wire.EXIT: code})
            if requests := os.pread(run.requests, min(os.fstat(run.requests).st_size, _MAX_REQUESTS), 0):
                self._launcher.preload(requests)
            os.close(run.requests)
            self._lingering.append(run)
        for run in [run for run in self._lingering if not run.survivors]:
            self._lingering.remove(run)
            shutil.rmtree(run.scratch, ignore_errors=True)

    @staticmethod
    def _report(run: _Run, *messages: dict[str, object]) -> None:
        with run.events, contextlib.suppress(OSError):
            for message in messages:
                wire.send(run.events, message)
