"""Which resources `--once` refuses to run."""

import pytest

from helpers import Kind, write_project
from watchkeeper.controller.annotations import PAUSED, RAN_ONCE, RECONCILE_AT
from watchkeeper.project.project import Project
from watchkeeper.support.errors import UserError
from watchkeeper.tools.local.once import Subject, why_not_run

KIND = Kind()
GOLD = {"selector": {"matchLabels": {"tier": "gold"}}}
SPENT = {RAN_ONCE: "v1/u-1/1/"}
DELETED = {"deletionTimestamp": "2026-01-01T00:00:00Z"}


@pytest.mark.parametrize(
    ("keys", "metadata", "reason"),
    [
        ({}, {}, None),
        ({}, {"annotations": {PAUSED: "true"}}, f"is paused; remove its annotation {PAUSED}"),
        ({}, {"annotations": {PAUSED: "true"}} | DELETED, None),
        (GOLD, {"labels": {"tier": "gold"}}, None),
        (GOLD, {}, "watches.yaml:1 leaves Widget sample out"),
        ({"runOnce": True}, {}, None),
        ({"runOnce": True}, {"annotations": SPENT}, "has had its one run"),
        ({"runOnce": True}, {"annotations": SPENT | {RECONCILE_AT: "now"}}, None),
        ({}, {"annotations": SPENT}, None),
    ],
)
def test_it_refuses_what_the_operator_would_leave_alone(tmp_path, keys, metadata, reason):
    [watch] = Project(
        write_project(tmp_path, [KIND.watch(playbook="a.yml", **keys)], {"a.yml": "[]"})
    ).watches()
    found = why_not_run(watch, KIND.new(uid="u-1", generation=1, **metadata))
    assert reason in found if reason else found is None


@pytest.mark.parametrize("text", ["", "widget", "widget/", "/a", "widget/default/a"])
def test_a_subject_needs_a_kind_and_a_name(text):
    with pytest.raises(UserError, match="write KIND/NAME"):
        Subject.parse(text)
