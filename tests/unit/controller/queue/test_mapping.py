from helpers import config_map
from watchkeeper.controller.executor import MappedKind
from watchkeeper.controller.queue.mapping import Mapper
from watchkeeper.kube.objects import CONFIG_MAP


def stored(version, name="a"):
    return config_map(name, namespace="n", uid="u", resourceVersion=str(version))


async def listing(*objects):
    for obj in objects:
        yield obj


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
