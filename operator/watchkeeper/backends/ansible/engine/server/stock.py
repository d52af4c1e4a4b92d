"""The stock launch: ansible-runner starts a new ansible-playbook."""

import socket
import sys

from ansible_runner import Runner

from ..launch import Event
from ..wire import RESULT_EVENTS, send
from . import boot
from .configuration import Prepared
from .internals.registry import PATCHES, mismatches
from .long_events import cut_data, cut_text

_HOOKS = [patch for patch in PATCHES.values() if patch.section == "hooks"]


class StockLauncher:
    def __init__(self) -> None:
        self.left_out = mismatches(_HOOKS)

    def launch(self, run: Prepared, events: socket.socket, requests: int) -> int:
        def forward(event: Event) -> bool:
            event["stdout"] = cut_text(event.get("stdout", "").replace("\r\n", "\n"))  # A terminal adds \r.
            if event["event"] in RESULT_EVENTS and "event_data" in event:
                event["event_data"]["engine_path"] = "slow"
            send(events, cut_data(event, run.max_event_data))
            return False  # Keeps the event off the disk.

        unwanted = {*self.left_out} if run.launch.dry_run else {*self.left_out, "dry-run"}
        patches = " ".join(patch.name for patch in _HOOKS if patch.name not in unwanted)
        # This starts the Ansible that is installed with us, not one on PATH.
        run.config.command[:1] = [sys.executable, "-P", boot.__file__, "playbook", patches]
        _status, code = Runner(run.config, event_handler=forward).run()
        return int(code)

    def preload(self, requests: bytes) -> None:
        """Each run is a new process, which inherits nothing."""
