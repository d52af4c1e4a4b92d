"""What a list shows after a gap in the watch."""

from helpers import config_map
from watchkeeper.controller.children.informers import Informer
from watchkeeper.controller.children.tracking import State, TrackedObject
from watchkeeper.controller.queue.causes import Reason
from watchkeeper.kube.objects import Ref


def stored(version, name="a"):
    return config_map(name, namespace="n", uid="u", resourceVersion=str(version))


async def listing(*objects):
    for obj in objects:
        yield obj


class EmptyCluster:
    async def find(self, ref):
        return None


def tracking(known):
    causes, informer = [], Informer(EmptyCluster(), None)
    tracked = TrackedObject(
        Ref.of(stored(0)), known, lambda _, cause: causes.append(cause and cause.reason), True
    )
    informer.add(tracked)
    return informer, tracked, causes


async def test_a_child_that_was_made_and_deleted_within_the_gap_counts_as_deleted():
    informer, tracked, causes = tracking(State(0))
    tracked.wrote(State.of(stored(7)))
    await informer.relist(listing())
    assert causes == [Reason.CHILD_DELETED]


async def test_a_deletion_is_not_taken_for_older_than_an_event_held_during_a_run():
    informer, tracked, causes = tracking(State.of(stored(5)))
    tracked.hold()
    informer.changed(stored(7), deleted=False)
    await informer.relist(listing())
    tracked.release()
    assert causes == [Reason.CHILD_DELETED]
