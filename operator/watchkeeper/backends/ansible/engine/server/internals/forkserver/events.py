"""Sends the events of ansible-runner's callback straight to the operator.

The callback would write each to a file and mark its place in the terminal's output, for ansible-runner to
put together again. The events that come out are the same.
"""

import io
import json
import os
import socket
import sys
import threading
import uuid
from datetime import UTC, datetime
from typing import Any

from ansible.plugins.loader import callback_loader

from .... import wire
from ....launch import Answer, Call, Event, Login
from ....wire import RESULT_EVENTS
from ...long_events import MAX_DATA, cut_data, cut_text

# Another event follows these at once, so they are sent together with it.
_BUFFERED = frozenset({"playbook_on_start", "playbook_on_play_start", "playbook_on_task_start"})
# The same holds for these after an inline task, since no other task is under way.
_BUFFERED_IF_FAST = frozenset({"runner_on_ok", "runner_on_skipped", "playbook_on_include"})


class EventStream(io.TextIOBase):
    """Stands in for standard output and error: what is printed during an event is that event's `stdout`."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self.engine_path = "slow"  # Of the task that was started last.
        self.login: Login | None = None  # The one whose calls the operator takes on the socket.
        self._socket: socket.socket | None = None
        self._owner = 0
        self._max_data = MAX_DATA
        self._lock = threading.RLock()
        self._event: Event | None = None
        self._printed: list[str] = []
        self._unsent: list[str] = []
        self._counter = 0
        self._line = 0
        self._context: Any = None
        self._encode = json.JSONEncoder().encode

    def attach_to_callback(self) -> None:
        callback = callback_loader.get("awx_display", class_only=True)
        module = sys.modules[callback.__module__]
        self._context = context = module.event_context
        context.dump_begin = lambda _file: self._begin(context.get_begin_dict())
        context.dump_end = lambda _file: self._end()
        self._encode = module.AnsibleJSONEncoderLocal().encode

    def connect(self, operator: socket.socket, max_data: int, login: Login | None) -> None:
        self._max_data, self.login = max_data, login
        self._socket, self._owner = operator, os.getpid()

    def call(self, call: Call) -> Answer | None:
        """A fork gets no answer, since it could read one that is meant for the run."""
        if self._socket is None or os.getpid() != self._owner:
            return None
        with self._lock:
            self._unsent.append(f"{json.dumps({wire.CALL: call})}\n")
            self._send()
            answer: Answer | None = wire.receive(self._socket)
        return answer

    def is_in_event(self) -> bool:
        """Whether this thread is in one."""
        return bool(self._context.get_local().get("uuid"))

    def forget_playbook(self) -> None:
        self._context.get_global().clear()

    def discard(self) -> None:
        self._printed.clear()

    def write(self, text: str) -> int:
        self._printed.append(text)
        return len(text)

    def fileno(self) -> int:
        return 1

    def getvalue(self) -> str:
        """From 2.19, a worker warns of text that bypassed Ansible's display. Here that text is an event."""
        return ""

    def finish(self) -> None:
        with self._lock:
            self._end()
            self._send()

    def _begin(self, event: Event) -> None:
        with self._lock:
            self._end()
            if event["event"] in RESULT_EVENTS:
                event["event_data"]["engine_path"] = self.engine_path
            # Encoded now, since the callback goes on to prune the result for printing.
            encoded = self._encode(event)
            if len(encoded) > self._max_data:
                encoded = json.dumps(cut_data(json.loads(encoded), self._max_data))
            self._event = {"kind": event["event"], "json": encoded}

    def _end(self) -> None:
        with self._lock:
            event, self._event = self._event, None
            printed = "".join(self._printed)
            self._printed.clear()
            if os.getpid() != self._owner:
                return
            if event is not None:
                self._queue(event["json"], printed)
                is_fast = self.engine_path == "fast"
                if event["kind"] not in _BUFFERED and not (is_fast and event["kind"] in _BUFFERED_IF_FAST):
                    self._send()
                return
            for line in printed.splitlines(keepends=True):
                now = datetime.now(UTC).isoformat()
                stray = {"event": "verbose", "uuid": str(uuid.uuid4()), "created": now}
                self._queue(json.dumps(stray), line)

    def _queue(self, encoded: str, printed: str) -> None:
        self._counter += 1
        start, self._line = self._line, self._line + printed.count("\n")
        stdout = json.dumps(cut_text(printed.rstrip("\r\n")))
        self._unsent.append(
            f'{encoded[:-1]}, "counter": {self._counter}, "stdout": {stdout}, '
            f'"start_line": {start}, "end_line": {self._line}, "runner_ident": "run"}}\n'
        )

    def _send(self) -> None:
        if self._socket is not None and self._unsent:
            self._socket.sendall("".join(self._unsent).encode())
            self._unsent.clear()


STREAM = EventStream()
attach_to_callback = STREAM.attach_to_callback
