"""How the operator and a server talk.

The operator sends a pickled `Profile`, then commands, over the server's control socket. With START comes
the run's own socket, on which the operator sends a pickled `Launch` and reads lines of JSON: events, then a
last line from the server. To a line with a CALL it replies with a pickled `Answer` or None.
"""

import json
import pickle
import socket
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .launch import EngineName

COMMAND = struct.Struct("!cQ")  # What to do, and the run's number.
START = b"s"
START_URGENT = b"u"
KILL = b"k"

# The keys of lines that are not events.
EXIT = "exit"
REFUSAL = "refusal"  # Why the run could not start, for the user.
CALL = "call"  # The fields of a `Call`.
FINDINGS = "findings"  # More fields of the `Exit`.

# Variables that are set only outside a pod.
PROJECT_VARIABLE = "WATCHKEEPER_PROJECT_FOLDER"  # What stands in for the image's /opt/ansible.
SERVICES_VARIABLE = "WATCHKEEPER_SERVICES_FILE"  # A sandbox sets it. The file has its node's URL.

RESULT_EVENTS = frozenset({"runner_on_ok", "runner_on_failed", "runner_on_skipped", "runner_on_unreachable"})

# Printed by a task that a plan skips. Its result cannot say so, since skips and `no_log` hide results.
PLAN_SKIPPED = "a plan does not run this task's module"

# A server says this on the control socket once it takes commands, then a warning or nothing, then a newline.
READY = b"ready "


@dataclass(frozen=True)
class Profile:
    """All that Ansible reads only once, at import. Runs share a server if they share this."""

    engine: EngineName
    env: tuple[tuple[str, str], ...]
    collections: tuple[Path, ...]
    playbook_collections: Path | None = None


def receive(channel: socket.socket) -> Any:
    with channel.makefile("rb") as file:
        return pickle.load(file)


def send(channel: socket.socket, message: dict[str, Any]) -> None:
    # The first newline ends whatever a killed run left half written.
    channel.sendall(f"\n{json.dumps(message)}\n".encode())
