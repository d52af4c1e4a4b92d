"""Own writes are told from others' in whatever order events and answers arrive."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import config_map
from watchkeeper.controller.children.tracking import State, TrackedObject
from watchkeeper.kube.objects import Ref


def state(version, value):
    return State.of(config_map("a", {"value": str(value)}, uid="u", resourceVersion=str(version)))


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(writers=st.lists(st.sampled_from(["us", "them", "status"]), max_size=12), early=st.integers(0, 12))
def test_a_run_follows_exactly_when_someone_else_wrote(writers, early):
    causes, events, value = [], [], 0
    tracked = TrackedObject(
        Ref.of(config_map("a")), state(1, value), lambda _, cause: causes.append(cause), is_child=True
    )
    tracked.hold()
    for version, writer in enumerate(writers, start=2):
        value += writer != "status"
        events.append(state(version, value))
        if len(events) <= early:  # The event overtakes the answer.
            tracked.observe(events[-1])
        if writer == "us":
            tracked.wrote(events[-1])
    tracked.release()
    for event in events[early:]:
        tracked.observe(event)
    assert len(causes) == writers.count("them")


def tracked_as(obj, **roles):
    return TrackedObject(Ref.of(obj), State.of(obj), lambda *_: None, **roles)


@pytest.mark.parametrize(
    ("change", "roles", "differs"),
    [
        ({"status": {"ready": 1}}, {"is_child": True}, False),
        ({"status": {"ready": 1}}, {"is_child": True, "wants_status": True}, True),
        ({"status": {"ready": 1}}, {"is_read": True}, True),
        ({"data": {"a": "2", "b": "1"}}, {"is_child": True}, True),
        ({"data": {"a": "2", "b": "1"}}, {"wants_status": True}, False),
        ({"metadata": {"name": "a", "uid": "u", "resourceVersion": "9"}}, {"is_child": True}, False),
        ({"metadata": {"name": "a", "uid": "anew", "resourceVersion": "9"}}, {"is_child": True}, True),
    ],
)
def test_a_stamp_differs_exactly_when_a_watch_would_have_asked_for_a_run(change, roles, differs):
    old = config_map("a", {"a": "1", "b": "2"}, uid="u", resourceVersion="1")
    assert (tracked_as(old, **roles).stamp != tracked_as(old | change, **roles).stamp) is differs


def test_a_change_that_no_run_has_seen_is_never_stamped_as_known():
    tracked = tracked_as(config_map("a", {"value": "0"}, uid="u", resourceVersion="1"), is_child=True)
    tracked.hold()
    tracked.observe(state(2, "theirs"))
    tracked.release()
    assert tracked.stamp == ""
    tracked.hold()
    assert tracked.stamp != ""


def test_a_secrets_stamp_says_nothing_of_its_values():
    stamps = (
        tracked_as(
            config_map("a", {"password": each}, uid="u", resourceVersion="7") | {"kind": "Secret"},
            is_read=True,
        ).stamp
        for each in "ab"
    )
    assert set(stamps) == {"7"}
