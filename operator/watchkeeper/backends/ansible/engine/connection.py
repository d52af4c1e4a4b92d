"""The operator's end of one server."""

import asyncio
import contextlib
import itertools
import json
import pickle
import re
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

import orjson

from watchkeeper.support.errors import UserError

from . import wire
from .launch import Answer, Call, Event, Exit, Launch

# None has the run send the call to its server after all.
OnCall = Callable[[Call], Awaitable[Answer | None]]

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
        has_exited = self._process is not None and self._process.returncode is not None
        return has_exited or self._control.fileno() < 0

    async def ready(self) -> str:
        """Wait until the server takes commands, and return its warning, if any."""
        return await asyncio.shield(self._starting)

    async def _start(self, profile: wire.Profile, theirs: socket.socket) -> str:
        with theirs:
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", str(_BOOT), str(theirs.fileno())),
                env=dict(profile.env),
                stdin=asyncio.subprocess.PIPE,  # When it closes, even by our death, every process ends.
                stdout=asyncio.subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the operator, which lets runs finish.
            )
        loop = asyncio.get_running_loop()
        reply = b""
        with contextlib.suppress(ConnectionError):
            await loop.sock_sendall(self._control, pickle.dumps(profile))
            while not reply.endswith(b"\n") and (more := await loop.sock_recv(self._control, 4096)):
                reply += more
        if reply.startswith(wire.READY):
            return reply.removeprefix(wire.READY).decode().strip()
        await self._stop()
        raise UserError(reply.decode().strip()) if reply else ServerLost()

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

    async def run(self, launch: Launch, on_event: Callable[[Event], None], on_call: OnCall | None) -> Exit:
        await self.ready()
        request, number = pickle.dumps(launch), next(self._numbers)
        ours, theirs = socket.socketpair()
        with theirs:
            reader, writer = await asyncio.open_unix_connection(sock=ours, limit=sys.maxsize)
            with contextlib.ExitStack() as unless_started:
                unless_started.callback(writer.transport.abort)
                await self._send(
                    wire.START_URGENT if launch.urgent else wire.START, number, [theirs.fileno()]
                )
                unless_started.pop_all()
        try:
            writer.write(request)
            return await _read_run(reader, writer, on_event, on_call)
        except ServerLost:
            await self._stop()
            raise
        except BaseException:
            await asyncio.shield(self._kill(number, reader))
            raise
        finally:
            writer.transport.abort()

    async def _kill(self, number: int, reader: asyncio.StreamReader) -> None:
        await self._send(wire.KILL, number, [])
        async for message in _messages(reader):
            if wire.EXIT in message:
                return

    async def _send(self, command: bytes, number: int, descriptors: list[int]) -> None:
        """Send a command. If the server is dead, the run's socket closes, which tells its reader."""
        while True:
            try:
                socket.send_fds(self._control, [wire.COMMAND.pack(command, number)], descriptors)
            except BlockingIOError:
                await asyncio.sleep(0.01)
                continue
            except OSError:
                self._control.close()
            return


async def _read_run(
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    on_event: Callable[[Event], None],
    on_call: OnCall | None,
) -> Exit:
    stray, findings = "", {}
    async for message in _messages(reader):
        if "event" in message:
            if message["event"] == "error" or "event_data" not in message:
                stray = f"{stray}{message.get('stdout', '')}\n"[-_STRAY_TEXT_LIMIT:]
            on_event(message)
        elif wire.CALL in message:
            writer.write(pickle.dumps(await on_call(Call(*message[wire.CALL])) if on_call else None))
        elif wire.REFUSAL in message:
            raise UserError(message[wire.REFUSAL])
        elif wire.FINDINGS in message:
            findings = message[wire.FINDINGS]
        elif wire.EXIT in message:
            complaint = _COMPLAINT.search(stray) if message[wire.EXIT] else None
            return Exit(message[wire.EXIT], complaint[0].strip() if complaint else "", **findings)
    raise ServerLost


async def _messages(reader: asyncio.StreamReader) -> AsyncIterator[dict[str, Any]]:
    with contextlib.suppress(OSError):
        async for line in reader:
            yield _decoded(line)


def _decoded(line: bytes) -> dict[str, Any]:
    message: dict[str, Any] = {}  # For a line that is blank, or that a killed run left half written.
    try:
        message = orjson.loads(line)
    except orjson.JSONDecodeError:
        with contextlib.suppress(ValueError):  # NaN, or bytes that were not UTF-8.
            text = json.dumps(json.loads(line, parse_constant=str), ensure_ascii=False)
            message = json.loads(text.encode(errors="replace"))
    return message
