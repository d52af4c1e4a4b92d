import asyncio

from helpers import config_map
from watchkeeper.kube.watch.cache import Cache


def at(name, version):
    return config_map(name, uid=name, resourceVersion=str(version))


def test_filling_adds_what_is_missing_and_never_goes_back_behind_the_watch():
    cache = Cache(lambda *_: None)
    cache.changed(at("known", 5), deleted=False)

    async def listed():
        cache.changed(at("deleted", 6), deleted=True)
        cache.changed(at("edited", 7), deleted=False)
        for name in ("known", "deleted", "edited", "missing"):
            yield at(name, 1)

    asyncio.run(cache.fill(listed()))
    versions = {ref.name: cache.get(ref)["metadata"]["resourceVersion"] for ref in cache}
    assert versions == {"known": "5", "edited": "7", "missing": "1"}
