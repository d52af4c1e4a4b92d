import asyncio

from helpers import config_map
from watchkeeper.controller.executor import MappedKind
from watchkeeper.controller.queue.mapping import Mapper
from watchkeeper.kube.errors import Unreachable
from watchkeeper.kube.objects import CONFIG_MAP


def stored(version, name="a"):
    return config_map(name, namespace="n", uid="u", resourceVersion=str(version))


async def listing(*objects):
    for obj in objects:
        yield obj


async def test_a_resource_that_came_to_use_an_object_hears_of_its_deletion_within_the_gap():
    async def every_resource(obj, context):
        return [("n", each["metadata"]["name"]) for each in context.resources()]

    resources, told = [], []
    mapper = Mapper(
        MappedKind(CONFIG_MAP, every_resource), lambda: resources, lambda _, name, __: told.append(name)
    )
    await mapper.relist(listing(stored(1)))
    resources.append(stored(2, "user"))
    await mapper.relist(listing())
    assert told == ["user"]


async def test_a_mapping_that_reads_the_cluster_also_gets_the_old_version_and_outlasts_an_outage():
    async def users_of(obj, context):
        context.open_session()
        if outages:
            raise outages.pop()
        return [("n", name) for name in users.get(obj["data"].get("key"), ())]

    users, outages, told = {}, [], asyncio.Queue()
    mapper = Mapper(
        MappedKind(CONFIG_MAP, users_of), list, lambda _, name, __: told.put_nowait(name), lambda: None
    )
    await mapper.relist(listing(stored(1) | {"data": {"key": "old"}}))
    users["old"], running = ["late"], asyncio.create_task(mapper.run())
    outages.append(Unreachable("no answer"))
    mapper.changed(stored(2) | {"data": {"key": "new"}}, deleted=False)
    assert await asyncio.wait_for(told.get(), 10) == "late"
    running.cancel()
    users["new"] = ["later"]
    await mapper.relist(listing())
    assert told.get_nowait() == "later"
