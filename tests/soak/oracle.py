"""Judges every deletion in the API server's audit log. It imports nothing from the product.

A deletion is not due unless the soak said beforehand, from what its users had done, that it would be.
"""

import json
import os
import re
import threading
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import NamedTuple

PEOPLE, OPERATOR, NEIGHBOUR, COLLECTOR = "people", "operator", "neighbour", "garbage collector"
_SERVERS_OWN = [
    {"group": "coordination.k8s.io", "resources": ["leases"]},
    {"group": "networking.k8s.io", "resources": ["ipaddresses"]},
]
_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "users": [PEOPLE]},
        {"level": "None", "users": ["system:apiserver"], "resources": _SERVERS_OWN},
        {"level": "Request", "verbs": ["delete", "deletecollection"]},
    ],
}
_CASE = re.compile(r"[a-z]+-\d+")


class Place(NamedTuple):
    """Where an object is. In a rule, the name may have wildcards."""

    kind: str
    name: str
    namespace: str = "default"

    def __str__(self):
        return f"{self.kind} {self.namespace}/{self.name}"

    def covers(self, target):
        return (
            target["resource"] == f"{self.kind.lower()}s"
            and target.get("namespace", "") == self.namespace
            and fnmatchcase(target.get("name", ""), self.name)
        )


class _Rule(NamedTuple):
    since: datetime
    place: Place
    deleters: tuple[str, ...]


class Oracle:
    def __init__(self, folder, report):
        self.seen = Counter()
        self._report = report
        self._rules = defaultdict(list)  # By the case's name, which is part of every object's.
        self._log, self._policy = folder / "audit.log", folder / "audit-policy.json"
        self._policy.write_text(json.dumps(_POLICY))
        self._log.touch(mode=0o600)
        self._closed = threading.Event()

    def __enter__(self):
        self._thread = threading.Thread(target=self._follow, args=[self._log.open("rb")], daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        """Judge what is left of the log."""
        self._closed.set()
        self._thread.join()

    @property
    def api_server_flags(self):
        rotation = ["--audit-log-maxsize=20", "--audit-log-maxbackup=1"]
        return [f"--audit-policy-file={self._policy}", f"--audit-log-path={self._log}", *rotation]

    def allow(self, places, *deleters):
        """From now on these may delete what is in those places, and nobody else may."""
        for place in places:
            self._rules[_case_of(place.name)].append(_Rule(datetime.now(UTC), place, deleters))

    def forbid(self, places):
        self.allow(places)

    def judge(self, event):
        """Yield what is wrong with one entry of the audit log."""
        target, options = event["objectRef"], event.get("requestObject") or {}
        if event["responseStatus"]["code"] >= 300 or options.get("dryRun") or "dryRun" in event["requestURI"]:
            return
        deleter, at = _deleter(event), datetime.fromisoformat(event["requestReceivedTimestamp"])
        self.seen[deleter] += 1
        what = f"{target['resource']} {target.get('namespace', '')}/{target.get('name', '*')}"
        deletion = f"the {deleter}'s deletion of {what} at {at:%X} UTC ({event.get('userAgent')})"
        if deleter not in self._allowed(target, at):
            yield f"{deletion} was not due"
        if deleter in (OPERATOR, NEIGHBOUR) and not (options.get("preconditions") or {}).get("uid"):
            yield f"{deletion} had no UID precondition"

    def _allowed(self, target, at):
        if target["resource"] == "leases":  # A sharded replica has one of its own.
            return (OPERATOR,) if target.get("name", "").startswith("soak-") else ()
        rules = reversed(self._rules.get(_case_of(target.get("name", "")), ()))
        return next((rule.deleters for rule in rules if rule.since <= at and rule.place.covers(target)), ())

    def _follow(self, log):
        try:
            for line in self._lines(log):
                # A server that is killed may leave half a line, and the next one goes on from there.
                self._report(*self.judge(json.loads(line[line.rindex(b'{"kind":"Event"') :])))
        except Exception as error:
            self._report(f"the oracle stopped reading the audit log: {error!r}")

    def _lines(self, log):
        while True:
            with log:
                inode, rest, is_rotated = os.fstat(log.fileno()).st_ino, b"", False
                while not is_rotated:
                    is_closed = self._closed.wait(0.2)
                    with suppress(FileNotFoundError):
                        is_rotated = self._log.stat().st_ino != inode
                    *lines, rest = (rest + log.read()).split(b"\n")
                    yield from lines
                    if is_closed and not is_rotated:
                        return
            log = self._log.open("rb")


def _case_of(name):
    found = _CASE.search(name)
    return found and found[0]


def _deleter(event):
    user = event["user"]["username"]
    if user.startswith("system:serviceaccount:default:"):
        return NEIGHBOUR if user.endswith(NEIGHBOUR) else OPERATOR
    return COLLECTOR if event.get("userAgent", "").startswith("kube-controller-manager") else user
