import json
from datetime import UTC, datetime

import pytest

from soak.oracle import COLLECTOR, OPERATOR, Oracle, Place

CHILD = Place("ConfigMap", "case-1-child")


def deletion(name=CHILD.name, *, account="operator-3", uid="u", code=200, **target):
    return {
        "kind": "Event",
        "requestURI": "/",
        "user": {"username": f"system:serviceaccount:default:{account}"},
        "objectRef": {"resource": "configmaps", "namespace": "default", "name": name} | target,
        "requestObject": {"preconditions": {"uid": uid}},
        "responseStatus": {"code": code},
        "requestReceivedTimestamp": datetime.now(UTC).isoformat(),
    }


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({}, None),
        ({"name": "case-1-theirs", "code": 404}, None),
        ({"name": "case-1-theirs"}, "not due"),
        ({"name": ""}, "not due"),
        ({"namespace": "elsewhere"}, "not due"),
        ({"resource": "secrets"}, "not due"),
        ({"account": "neighbour"}, "not due"),
        ({"uid": None}, "no UID precondition"),
    ],
)
def test_only_what_was_allowed_is_due(tmp_path, changes, problem):
    oracle = Oracle(tmp_path, print)
    oracle.allow([CHILD], OPERATOR, COLLECTOR)
    found = list(oracle.judge(deletion(**changes)))
    assert [problem in each for each in found] == ([True] if problem else [])


def test_a_deletion_is_judged_by_the_rule_of_its_own_time(tmp_path):
    oracle = Oracle(tmp_path, print)
    early = deletion()
    oracle.allow([CHILD], OPERATOR)
    timely = deletion()
    oracle.forbid([CHILD])
    assert [len(list(oracle.judge(each))) for each in (early, timely, deletion())] == [1, 0, 1]


def test_the_log_is_read_across_a_rotation_and_a_torn_line(tmp_path):
    def line(name):
        return json.dumps(deletion(name), separators=(",", ":")) + "\n"

    log, found = tmp_path / "audit.log", []
    with Oracle(tmp_path, lambda *problems: found.extend(problems)):
        log.write_text(line("lost")[:40] + line("before"))
        log.rename(tmp_path / "audit-old.log")
        log.write_text(line("after"))
    assert len(found) == 2
    assert "default/before" in found[0]
    assert "default/after" in found[1]
