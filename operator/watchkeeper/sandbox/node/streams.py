"""Sends the result of an exec, in either of the protocols that Kubernetes has for it."""

import asyncio
import struct
import zlib
from collections.abc import Sequence
from contextlib import suppress

import orjson
from aiohttp import WSMsgType, web

from watchkeeper.kube.objects import Obj
from watchkeeper.project.pod_rules import Answer
from watchkeeper.proxy.tunnel import taken_over

_PROTOCOLS = ("v5.channel.k8s.io", "v4.channel.k8s.io")
_STDIN, _STDOUT, _STDERR, _RESULT, _RESIZE = range(5)
_CHUNK = 32 << 10
_SPDY_HEAD = struct.Struct("!II")
_CONTROL, _SYN_STREAM, _SYN_REPLY = 0x8003_0000, 1, 2
_FIN = 1 << 24
_END_OF_INPUT = b"\xff\x00"
_QUIET_SECONDS = 1.0
_PATIENCE = 5.0  # How long a client gets for each of its moves.


async def send_answer(request: web.Request, answer: Answer) -> web.StreamResponse:
    """The output goes first. Input is then read and dropped, until it ends or pauses."""
    is_tty = request.query.get("tty") == "1"
    outputs = {}
    if request.query.get("output") == "1":
        outputs[_STDOUT] = (answer.stdout + (answer.stderr if is_tty else "")).encode()
    if request.query.get("error") == "1" and not is_tty:
        outputs[_STDERR] = answer.stderr.encode()
    outputs[_RESULT] = orjson.dumps(_result(answer.rc))
    if request.headers.get("Upgrade", "").lower() == "websocket":
        return await _over_websocket(request, outputs)
    # A client opens its streams in this order, which spares us from reading their compressed headers.
    inputs = [_STDIN] if request.query.get("input") == "1" else []
    order = [_RESULT, *inputs, *(each for each in outputs if each != _RESULT), *([_RESIZE] if is_tty else [])]
    with suppress(OSError, EOFError):
        await _over_spdy(request, order, outputs)
    raise asyncio.CancelledError  # The connection is gone, so aiohttp must send nothing more.


def _result(rc: int) -> Obj:
    if not rc:
        return {"metadata": {}, "status": "Success"}
    return {
        "metadata": {},
        "status": "Failure",
        "message": f"command terminated with non-zero exit code: exit status {rc}",
        "reason": "NonZeroExitCode",
        "details": {"causes": [{"reason": "ExitCode", "message": str(rc)}]},
    }


async def _over_websocket(request: web.Request, outputs: dict[int, bytes]) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(protocols=_PROTOCOLS, timeout=_PATIENCE, compress=False, max_msg_size=0)
    await socket.prepare(request)
    for channel, data in outputs.items():
        if data:  # A client that decodes each message can't take a character in two.
            await socket.send_frame(bytes([channel]) + data, WSMsgType.BINARY)
    with suppress(TimeoutError):
        while request.query.get("input") == "1":
            message = await socket.receive(_QUIET_SECONDS)
            if message.type not in (WSMsgType.BINARY, WSMsgType.TEXT) or message.data == _END_OF_INPUT:
                break
    await socket.close()
    return socket


async def _over_spdy(request: web.Request, order: Sequence[int], outputs: dict[int, bytes]) -> None:
    async with taken_over(request) as (reader, writer):
        upgrade = f"Connection: Upgrade\r\nUpgrade: SPDY/3.1\r\nX-Stream-Protocol-Version: {_PROTOCOLS[1]}"
        writer.write(f"HTTP/1.1 101 Switching Protocols\r\n{upgrade}\r\n\r\n".encode())
        compressor, streams = zlib.compressobj(), {}
        for channel in order:
            streams[channel] = await _next_stream(reader)
            no_headers = compressor.compress(bytes(4)) + compressor.flush(zlib.Z_SYNC_FLUSH)
            reply = struct.pack("!I", streams[channel]) + no_headers
            writer.write(_SPDY_HEAD.pack(_CONTROL | _SYN_REPLY, len(reply)) + reply)
        for channel, data in outputs.items():
            for chunk in (data[start : start + _CHUNK] for start in range(0, len(data), _CHUNK)):
                writer.write(_SPDY_HEAD.pack(streams[channel], len(chunk)) + chunk)
        with suppress(TimeoutError):
            while _STDIN in streams:
                stream, is_last, _ = await _next_frame(reader, _QUIET_SECONDS)
                if is_last and stream == streams[_STDIN]:
                    break
        for channel in outputs:
            writer.write(_SPDY_HEAD.pack(streams[channel], _FIN))
        while await asyncio.wait_for(reader.read(_CHUNK), _PATIENCE):  # The client hangs up first.
            pass


async def _next_stream(reader: asyncio.StreamReader) -> int:
    while True:
        head, _, body = await _next_frame(reader, _PATIENCE)
        if head == _CONTROL | _SYN_STREAM:
            return int.from_bytes(body[:4])


async def _next_frame(reader: asyncio.StreamReader, timeout: float) -> tuple[int, bool, bytes]:
    """Return a frame's type or else its stream, whether it ends the stream, and its body."""
    async with asyncio.timeout(timeout):
        head, flags_and_length = _SPDY_HEAD.unpack(await reader.readexactly(_SPDY_HEAD.size))
        return head, bool(flags_and_length & _FIN), await reader.readexactly(flags_and_length & (_FIN - 1))
