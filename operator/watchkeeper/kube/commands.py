"""The WebSocket protocol of an exec: each message starts with the number of its channel."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlencode

from aiohttp import ClientError, ClientWebSocketResponse, WSMsgType

from watchkeeper.kube import codec
from watchkeeper.kube.errors import ApiError, Unreachable, causes_in
from watchkeeper.kube.transport import Request

_V5, _V4 = "v5.channel.k8s.io", "v4.channel.k8s.io"
_STDIN, _STDOUT, _STDERR, _STATUS = range(4)
_END_OF_INPUT = bytes([255, _STDIN])
_CHUNK = 32 << 10
_GATE_SECONDS = 0.25
_PING_SECONDS = 15.0


@dataclass(repr=False)
class Command:
    """One command, and what it has printed so far."""

    argv: Sequence[str]
    container: str
    stdin: bytes
    limit: int  # In bytes, for both outputs together.
    stdout: bytearray = field(default_factory=bytearray)
    stderr: bytearray = field(default_factory=bytearray)
    _status: bytearray = field(default_factory=bytearray)

    def request(self, path: str) -> Request:
        params = [("command", word) for word in self.argv] + [("stdout", "true"), ("stderr", "true")]
        params += [("container", self.container)] if self.container else []
        params += [("stdin", "true")] if self.stdin else []
        # Only version 5 can end the input. It is not used otherwise, since the API server translates it, and
        # makes up a success if its own connection to the kubelet breaks.
        headers = {"Upgrade": "websocket", "Sec-WebSocket-Protocol": _V5 if self.stdin else _V4}
        # A kubelet refuses a request that accepts only JSON.
        return Request("GET", path, urlencode(params), accept="*/*", headers=headers)

    async def talk(self, socket: ClientWebSocketResponse, check_allowed: Callable[[], None]) -> None:
        """Return once the server has hung up. `check_allowed` raises if the command must be cut off."""
        reading = asyncio.create_task(self._read(socket))
        writing = asyncio.create_task(self._write(socket, check_allowed))
        try:
            while not reading.done():
                await asyncio.wait([reading], timeout=_GATE_SECONDS)
                if not reading.done():
                    check_allowed()
            reading.result()
        finally:
            reading.cancel()
            writing.cancel()

    def exit_code(self) -> int:
        """Raise ApiError if the command could not be started, and Unreachable if its end is unknown."""
        try:
            status = codec.loads(bytes(self._status))
        except ValueError:
            status = None
        if not isinstance(status, dict) or status.get("status") not in ("Success", "Failure"):
            raise Unreachable(
                f"the connection ended before the exit code of {self.argv[0]} came, so it may or may not "
                "have finished; check the pod, its node and any proxy in between"
            )
        if status["status"] == "Success":
            return 0
        for code in causes_in(status, "ExitCode"):
            with suppress(ValueError):
                return int(code)
        raise ApiError(status.get("code") or 500, status)

    async def _read(self, socket: ClientWebSocketResponse) -> None:
        channels = {_STDOUT: self.stdout, _STDERR: self.stderr, _STATUS: self._status}
        with suppress(ClientError, OSError):  # Answering a ping may fail. The lack of a status then tells.
            async for message in socket:
                if message.type is WSMsgType.BINARY and message.data and message.data[0] in channels:
                    channels[message.data[0]] += message.data[1:]
                if len(self.stdout) + len(self.stderr) > self.limit:
                    raise ValueError(
                        f"{self.argv[0]} printed more than {self.limit} bytes; "
                        "have it print less, or raise `limit`"
                    )

    async def _write(self, socket: ClientWebSocketResponse, check_allowed: Callable[[], None]) -> None:
        # A command may end without reading its input. Whatever stops this, the reader has the verdict.
        with suppress(ClientError, OSError, ApiError):
            if self.stdin:
                for start in range(0, len(self.stdin), _CHUNK):
                    check_allowed()
                    await socket.send_bytes(bytes([_STDIN]) + self.stdin[start : start + _CHUNK])
                await socket.send_bytes(_END_OF_INPUT)
            while True:  # Load balancers drop a connection on which a silent command sends nothing.
                await asyncio.sleep(_PING_SECONDS)
                await socket.ping()
