"""What a list shows after a gap in the watch."""

from helpers import config_map
from watchkeeper.controller.backend import MappedKind
from watchkeeper.controller.children.follow import Follow, State
from watchkeeper.controller.children.followed_kind import FollowedKind
from watchkeeper.controller.queue.causes import Reason
from watchkeeper.controller.queue.mapping import Mapper
from watchkeeper.kube.objects import CONFIG_MAP, Ref


def stored(version, name="a"):
    return config_map(name, namespace="n", uid="u", resourceVersion=str(version))


async def listing(*objects):
    for obj in objects:
        yield obj


class EmptyCluster:
    async def find(self, ref):
        return None


def following(known):
    causes, kind = [], FollowedKind(EmptyCluster(), None)
    follow = Follow(Ref.of(stored(0)), known, lambda _, cause: causes.append(cause and cause.reason), True)
    kind.add(follow)
    return kind, follow, causes


async def test_a_child_that_was_made_and_deleted_within_the_gap_counts_as_deleted():
    kind, follow, causes = following(State(0))
    follow.wrote(State.of(stored(7)))
    await kind.relist(listing())
    assert causes == [Reason.CHILD_DELETED]


async def test_a_deletion_is_not_taken_for_older_than_an_event_held_during_a_run():
    kind, follow, causes = following(State.of(stored(5)))
    follow.hold()
    kind.changed(stored(7), deleted=False)
    await kind.relist(listing())
    follow.release()
    assert causes == [Reason.CHILD_DELETED]


async def test_a_resource_that_came_to_use_an_object_hears_of_its_deletion_within_the_gap():
    async def every_resource(obj, resources):
        return [("n", each["metadata"]["name"]) for each in resources()]

    resources, told = [], []
    mapper = Mapper(
        MappedKind(CONFIG_MAP, every_resource), lambda: resources, lambda _, name, __: told.append(name)
    )
    await mapper.relist(listing(stored(1)))
    resources.append(stored(2, "user"))
    await mapper.relist(listing())
    assert told == ["user"]
