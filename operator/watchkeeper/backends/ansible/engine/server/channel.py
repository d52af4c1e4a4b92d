"""The server's and the runs' end of the sockets to the operator."""

import json
import pickle
import socket
from collections.abc import Mapping
from typing import Any

from .. import wire


def receive(channel: socket.socket) -> Any:
    (length,) = wire.LENGTH.unpack(_exactly(channel, wire.LENGTH.size))
    return pickle.loads(_exactly(channel, length))


def send(channel: socket.socket, message: Mapping[str, Any]) -> None:
    # The first newline ends whatever a killed run left half written.
    channel.sendall(f"\n{json.dumps(message)}\n".encode())


def _exactly(channel: socket.socket, length: int) -> bytes:
    data = b""
    while len(data) < length:
        if not (more := channel.recv(length - len(data), socket.MSG_WAITALL)):
            raise ConnectionError("the operator has gone")
        data += more
    return data
