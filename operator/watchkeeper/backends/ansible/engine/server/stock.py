"""The stock launch: ansible-runner starts a new ansible-playbook."""

import socket
import sys

from ansible_runner import Runner

from ..launch import Event
from ..wire import RESULT_EVENTS
from . import boot, channel
from .configuration import Prepared
from .long_events import cut_data, cut_text


class StockLauncher:
    def launch(self, run: Prepared, events: socket.socket, notes: int) -> int:
        def forward(event: Event) -> bool:
            event["stdout"] = cut_text(event.get("stdout", "").replace("\r\n", "\n"))  # The terminal's doing.
            if event["event"] in RESULT_EVENTS and "event_data" in event:
                event["event_data"]["engine_path"] = "slow"
            channel.send(events, cut_data(event, run.max_event_data))
            return False  # Keeps the event off the disk.

        # The Ansible beside us, whatever PATH holds.
        run.config.command[:1] = [sys.executable, "-P", boot.__file__, "plan" if run.launch.plan else "run"]
        _status, code = Runner(run.config, event_handler=forward).run()
        return int(code)

    def learn(self, notes: bytes) -> None:
        """Nothing is kept warm."""
