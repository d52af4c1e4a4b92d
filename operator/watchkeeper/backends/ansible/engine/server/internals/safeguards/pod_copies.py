"""Makes `k8s_cp` wait until the pod has unpacked what it sent.

Before kubernetes.core 6.6 it hangs up after its last write, often before `tar` has started. Ansible's slow
start of the next task hides that, but here the next task may come first.
"""

from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import parse_qs, urlsplit

from kubernetes.stream import ws_client
from websocket import WebSocketException

from ..compat import Function

_UNPACKING_SECONDS = 300  # As much as kubernetes.core 6.6 allows for a copy.
# An older protocol can't end the input, and Busybox's `tar` waits for that end.
_SECONDS_WITHOUT_AN_END = 1


def connect(original: Function, self: Any, configuration: Any, url: str, *args: Any, **kwargs: Any) -> None:
    original(self, configuration, url, *args, **kwargs)
    command = parse_qs(urlsplit(url).query).get("command", [])
    if command[:1] == ["tar"] and "-xmf" in command:
        self.close = partial(_close_once_unpacked, self)


def _close_once_unpacked(stream: Any, **options: Any) -> None:
    can_end_input = stream.subprotocol == ws_client.V5_CHANNEL_PROTOCOL
    with suppress(OSError, WebSocketException):  # The server hangs up when `tar` has ended.
        stream.close_channel(ws_client.STDIN_CHANNEL)
        stream.run_forever(_UNPACKING_SECONDS if can_end_input else _SECONDS_WITHOUT_AN_END)
    ws_client.WSClient.close(stream, **options)
