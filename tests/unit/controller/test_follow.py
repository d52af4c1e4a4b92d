"""Own writes are told from others' in whatever order events and answers arrive."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import config_map
from watchkeeper.controller.children.changes import changed_fields, fingerprint
from watchkeeper.controller.children.follow import Follow, State
from watchkeeper.controller.children.health import problem_of
from watchkeeper.kube.objects import Ref


def state(version, value):
    return State.of(config_map("a", {"value": str(value)}, uid="u", resourceVersion=str(version)))


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(writers=st.lists(st.sampled_from(["us", "them", "status"]), max_size=12), early=st.integers(0, 12))
def test_a_run_follows_exactly_when_someone_else_wrote(writers, early):
    causes, events, value = [], [], 0
    follow = Follow(
        Ref.of(config_map("a")), state(1, value), lambda _, cause: causes.append(cause), is_child=True
    )
    follow.hold()
    for version, writer in enumerate(writers, start=2):
        value += writer != "status"
        events.append(state(version, value))
        if len(events) <= early:  # The event overtakes the answer.
            follow.observe(events[-1])
        if writer == "us":
            follow.wrote(events[-1])
    follow.release()
    for event in events[early:]:
        follow.observe(event)
    assert len(causes) == writers.count("them")


def test_the_history_in_a_status_is_no_change():
    old, new = ({"metadata": {}, "status": {"a": 1, "watchkeeper": {"runs": runs}}} for runs in ([], [{}]))
    assert changed_fields(fingerprint(old), fingerprint(new)) == []


@pytest.mark.parametrize(
    ("kind", "spec", "status", "problem"),
    [
        ("apps/v1/Deployment", {"replicas": 2}, {"availableReplicas": 1}, "1 of 2 pods are ready"),
        (
            "apps/v1/Deployment",
            {},
            {"availableReplicas": 1, "updatedReplicas": 1, "replicas": 2},
            "rolling out",
        ),
        ("apps/v1/Deployment", {}, {"availableReplicas": 1, "updatedReplicas": 1, "replicas": 1}, ""),
        ("apps/v1/Deployment", {"replicas": 0}, {"observedGeneration": 1}, "rolling out"),
        (
            "apps/v1/Deployment",
            {},
            {"conditions": [{"type": "ReplicaFailure", "status": "True", "message": "quota"}]},
            "quota",
        ),
        ("apps/v1/StatefulSet", {"replicas": 3}, {"readyReplicas": 3, "updatedReplicas": 1}, "rolling out"),
        ("apps/v1/StatefulSet", {"updateStrategy": {"type": "OnDelete"}}, {"readyReplicas": 1}, ""),
        (
            "apps/v1/DaemonSet",
            {},
            {"desiredNumberScheduled": 4, "numberAvailable": 3},
            "3 of 4 pods are ready",
        ),
        ("batch/v1/Job", {}, {"active": 1}, "not complete"),
        (
            "batch/v1/Job",
            {},
            {"conditions": [{"type": "Failed", "status": "True", "reason": "Limit"}]},
            "failed: Limit",
        ),
        ("batch/v1/Job", {}, {"conditions": [{"type": "Complete", "status": "True"}]}, ""),
        ("v1/PersistentVolumeClaim", {}, {"phase": "Lost"}, "not bound (Lost)"),
    ],
)
def test_what_keeps_a_workload_from_being_up(kind, spec, status, problem):
    api_version, kind = kind.rsplit("/", 1)
    head = {"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}}
    assert problem_of(head | {"spec": spec, "status": {"observedGeneration": 2} | status}) == problem
