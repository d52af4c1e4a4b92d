"""The operator's end of one server."""

import asyncio
import contextlib
import itertools
import json
import pickle
import re
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import orjson

from watchkeeper.support.errors import UserError

from . import wire
from .launch import Event, Exit, Launch

_BOOT = Path(__file__).parent / "server" / "boot.py"
_STRAY_TEXT_LIMIT = 64_000
_COMPLAINT = re.compile(r"^(\[?ERROR|Traceback |ansible-playbook: error).*", re.MULTILINE | re.DOTALL)


class ServerLost(Exception):
    """The server died. None of its processes is left."""


class Server:
    def __init__(self, profile: wire.Profile) -> None:
        self.active_runs = 0
        self._numbers = itertools.count()
        self._control, theirs = socket.socketpair()
        self._control.setblocking(False)
        self._process: asyncio.subprocess.Process | None = None
        self._starting = asyncio.create_task(self._start(profile, theirs))

    @property
    def lost(self) -> bool:
        return self._control.fileno() < 0 or (
            self._process is not None and self._process.returncode is not None
        )

    async def ready(self) -> str:
        """Wait until the server takes orders, and return its warning, if any."""
        return await asyncio.shield(self._starting)

    async def _start(self, profile: wire.Profile, theirs: socket.socket) -> str:
        with theirs:
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", str(_BOOT), str(theirs.fileno())),
                env=dict(profile.env),
                stdin=asyncio.subprocess.PIPE,  # Its end, as when we are killed, ends every process.
                stdout=asyncio.subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the operator, which lets runs finish.
            )
        loop = asyncio.get_running_loop()
        greeting = b""
        with contextlib.suppress(ConnectionError):
            await loop.sock_sendall(self._control, _framed(profile))
            while not greeting.endswith(b"\n") and (more := await loop.sock_recv(self._control, 4096)):
                greeting += more
        if greeting.startswith(wire.READY):
            return greeting.removeprefix(wire.READY).decode().strip()
        await self._stop()
        raise UserError(greeting.decode().strip()) if greeting else ServerLost()

    async def close(self) -> None:
        if self._process is not None and self._process.stdin is not None:
            self._process.stdin.close()
        with contextlib.suppress(ServerLost, UserError, OSError):
            await self.ready()
        await self._stop()

    async def _stop(self) -> None:
        self._control.close()
        if self._process is not None and self._process.stdin is not None:
            self._process.stdin.close()
            await self._process.wait()

    async def run(self, launch: Launch, on_event: Callable[[Event], None]) -> Exit:
        await self.ready()
        request, number = _framed(launch), next(self._numbers)
        ours, theirs = socket.socketpair()
        reader = _RunReader(on_event)
        with theirs:
            transport, _ = await asyncio.get_running_loop().create_unix_connection(lambda: reader, sock=ours)
            with contextlib.ExitStack() as unless_started:
                unless_started.callback(transport.abort)
                await self._order(wire.START, number, [theirs.fileno()])
                unless_started.pop_all()
        try:
            transport.write(request)
            outcome = await asyncio.shield(reader.outcome)
        finally:
            if not reader.ended.is_set():
                reader.mute()
                await asyncio.shield(self._kill(number, reader))
            transport.abort()
        if isinstance(outcome, ServerLost):
            await self._stop()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _kill(self, number: int, reader: "_RunReader") -> None:
        await self._order(wire.KILL, number, [])
        await reader.ended.wait()

    async def _order(self, order: bytes, number: int, descriptors: list[int]) -> None:
        """Send an order. If the server is dead, the run's socket closes, which tells its reader."""
        while True:
            try:
                socket.send_fds(self._control, [wire.ORDER.pack(order, number)], descriptors)
            except BlockingIOError:
                await asyncio.sleep(0.01)
                continue
            except OSError:
                self._control.close()
            return


class _RunReader(asyncio.Protocol):
    def __init__(self, on_event: Callable[[Event], None]) -> None:
        self.outcome: asyncio.Future[Exit | Exception] = asyncio.get_running_loop().create_future()
        self.ended = asyncio.Event()
        self._on_event = on_event
        self._unfinished: list[bytes] = []
        self._stray = ""
        self._findings: dict[str, Any] = {}

    def mute(self) -> None:
        self._on_event = lambda _event: None

    def data_received(self, data: bytes) -> None:
        self._unfinished.append(data)
        if b"\n" in data:
            *lines, rest = b"".join(self._unfinished).split(b"\n")
            self._unfinished = [rest]
            for line in filter(None, lines):
                self._take(_decoded(line))

    def connection_lost(self, exc: Exception | None) -> None:
        self._settle(ServerLost())
        self.ended.set()

    def _take(self, message: dict[str, Any]) -> None:
        if "event" in message:
            if message["event"] == "error" or "event_data" not in message:
                self._stray = f"{self._stray}{message.get('stdout', '')}\n"[-_STRAY_TEXT_LIMIT:]
            try:
                self._on_event(message)
            except Exception as error:
                self.mute()
                self._settle(error)
        elif wire.REFUSAL in message:
            self._settle(UserError(message[wire.REFUSAL]))
        elif wire.FINDINGS in message:
            self._findings = message[wire.FINDINGS]
        elif wire.EXIT in message:
            complaint = _COMPLAINT.search(self._stray) if message[wire.EXIT] else None
            self._settle(
                Exit(message[wire.EXIT], complaint[0].strip() if complaint else "", **self._findings)
            )
            self.ended.set()

    def _settle(self, outcome: Exit | Exception) -> None:
        if not self.outcome.done():
            self.outcome.set_result(outcome)


def _framed(value: object) -> bytes:
    body = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    return wire.LENGTH.pack(len(body)) + body


def _decoded(line: bytes) -> dict[str, Any]:
    message: dict[str, Any] = {}  # What a run that was killed in mid-line leaves.
    try:
        message = orjson.loads(line)
    except orjson.JSONDecodeError:
        with contextlib.suppress(ValueError):  # NaN, or bytes that were not UTF-8.
            text = json.dumps(json.loads(line, parse_constant=str), ensure_ascii=False)
            message = json.loads(text.encode(errors="replace"))
    return message
