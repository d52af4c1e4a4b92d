"""The operators' processes, and the control plane with its audit log."""

import json
import secrets
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

from soak.audit import MARK
from soak.oracle import PEOPLE
from watchkeeper.sandbox import commands
from watchkeeper.testing import Operator, Sandbox


@contextmanager
def audited_sandbox(oracle):
    plain, users = commands.api_server, {PEOPLE: ["system:masters"]}

    def audited(*arguments, **options):
        return [*plain(*arguments, **options), *oracle.api_server_flags]

    with mock.patch.object(commands, "api_server", audited), Sandbox(users=users) as sandbox:
        yield sandbox


class Replica(Operator):
    def __init__(self, name, *arguments, checks_deletions, keep_logs, **options):
        self.name, self.mark = name, secrets.token_hex()
        self._kept_log = keep_logs and keep_logs / f"{name}.log"
        env = {"ANSIBLE_GATHERING": "explicit", MARK: self.mark}
        super().__init__(*arguments, namespace="default", env=env, install_crds=False, **options)
        if not checks_deletions:
            at = self._command.index("-m")
            self._command[at : at + 2] = [str(Path(__file__).with_name("without_deletion_check.py"))]

    def __exit__(self, *_):
        self.take_records()
        super().__exit__()

    def take_records(self):
        """Return what it has logged since the last call. The log is emptied, so that it stays small."""
        with self._workspace.log_file("operator").open("r+b") as log:
            text = log.read()
            log.truncate(0)
        if self._kept_log:
            with self._kept_log.open("ab") as kept:
                kept.write(text)
        records = []
        for line in text.splitlines():
            with suppress(ValueError):
                records += [json.loads(line)] if line.startswith(b"{") else []
        return records
