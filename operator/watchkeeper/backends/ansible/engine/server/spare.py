"""A fork that waits for the next urgent run, having copied the pages that such a run writes to.

Like any fork of the server it has seen no run, and it serves only one.
"""

import contextlib
import itertools
import os
import socket
from collections.abc import Callable
from dataclasses import dataclass

from .. import wire
from . import pages
from .internals.forkserver import preload

_spans: list[pages.Span] = []
_numbers = itertools.count(1)


@dataclass(frozen=True)
class Spare:
    pid: int
    requests: int
    _channel: socket.socket

    def take(self, number: int, events: socket.socket) -> bool:
        """Give it a run. If it has died, this closes it."""
        try:
            socket.send_fds(self._channel, [wire.COMMAND.pack(wire.START, number)], [events.fileno()])
        except OSError:
            self.close()
            return False
        self._channel.close()
        return True

    def close(self) -> None:
        self._channel.close()
        os.close(self.requests)


@preload.handler
def keep_spans(spans: list[pages.Span]) -> None:
    _spans[:] = spans


def fork(
    requests: int,
    leave_server: Callable[[], None],
    play: Callable[[int, socket.socket, int], int],
    crashed: int,
) -> Spare:
    """The spare owns `requests`. It exits with what `play` returns, or else with `crashed`."""
    # Only a spare that copies nothing early can tell what a run needs. The 1st, 2nd, 4th and so on do.
    observes = next(_numbers).bit_count() == 1
    with contextlib.ExitStack() as unless_forked:
        unless_forked.callback(os.close, requests)
        ours, theirs = map(unless_forked.enter_context, socket.socketpair())
        pid = os.fork()
        unless_forked.pop_all()
    if pid:
        theirs.close()
        return Spare(pid, requests, ours)
    code = crashed
    try:
        ours.close()
        leave_server()
        pages.copy_now([] if observes else _spans)
        with theirs:
            message, (descriptor,), _, _ = socket.recv_fds(theirs, wire.COMMAND.size, 1)
        events = socket.socket(fileno=descriptor)
        events.set_inheritable(False)
        code = play(wire.COMMAND.unpack(message)[1], events, requests)
        if observes:
            preload.request(keep_spans, pages.written())
    finally:
        os._exit(code)
