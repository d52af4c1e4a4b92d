import copy

import pytest

from watchkeeper.controller.record import run_once
from watchkeeper.controller.record.run_once import Standing
from watchkeeper.controller.status.conditions import Status

MARKER, DIGEST, REQUEST = (f"watchkeeper.dev/{key}" for key in ("ran-once", "ran-once-for", "reconcile-at"))


def after_its_run():
    metadata = {"name": "a", "uid": "first", "generation": 3, "annotations": {REQUEST: "x/y"}}
    resource = {"apiVersion": "example.com/v1", "kind": "Restore", "metadata": metadata, "spec": {"to": "db"}}
    metadata["annotations"] |= run_once.records(resource)
    run_once.mark_done(Status(resource.setdefault("status", {}), 3), metadata["annotations"][MARKER])
    return resource


RESTORE = {"uid": "second", "generation": 1, "status": None}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, Standing.DONE),
        ({"generation": 4}, Standing.DUE),
        ({REQUEST: "z"}, Standing.DUE),
        ({MARKER: None, DIGEST: None, REQUEST: None}, Standing.DONE),
        ({MARKER: "v1/first/2/"}, Standing.DONE),
        ({DIGEST: None, "status": None}, Standing.DONE),
        ({MARKER: None, "status": None}, Standing.DUE),
        ({MARKER: "nonsense", "status": None}, Standing.DUE),
        (RESTORE, Standing.RESTORED),
        (RESTORE | {"apiVersion": "example.com/v2", "namespace": "elsewhere"}, Standing.RESTORED),
        (RESTORE | {"name": "b"}, Standing.DUE),
        (RESTORE | {"spec": {"to": "other"}}, Standing.DUE),
        (RESTORE | {REQUEST: "z"}, Standing.DUE),
        (RESTORE | {DIGEST: None}, Standing.UNSURE),
        (RESTORE | {DIGEST: None, "generation": 2}, Standing.DUE),
        (RESTORE | {DIGEST: None, REQUEST: "z"}, Standing.DUE),
    ],
)
def test_whether_a_run_is_due(changes, expected):
    resource = copy.deepcopy(after_its_run())
    for key, value in changes.items():
        metadata = resource["metadata"]
        holder = metadata["annotations"] if "/" in key else resource if key in resource else metadata
        holder.pop(key) if value is None else holder.update({key: value})
    assert run_once.standing(resource) is expected
