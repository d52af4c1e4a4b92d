"""Own writes are told from others' in whatever order events and answers arrive."""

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
