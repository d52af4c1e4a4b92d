"""When a cache may answer, and what its indexes hold."""

import gc
import sys
import types

import orjson
import pytest

from helpers import config_map
from watchkeeper import index
from watchkeeper.kube.discovery import ApiResource
from watchkeeper.kube.objects import CONFIG_MAP
from watchkeeper.kube.transport import Request, Response
from watchkeeper.kube.watch import store as stores
from watchkeeper.kube.watch.index_table import Unindexed
from watchkeeper.proxy.caches import Caches

RESOURCE = ApiResource(CONFIG_MAP, "configmaps", True, frozenset({"get", "list", "watch"}), frozenset())
PATH = "/api/v1/namespaces/n/configmaps"


def stored(version, name="a", data=None, **metadata):
    metadata = {"namespace": "n", "uid": f"uid-{name}", "resourceVersion": str(version)} | metadata
    return config_map(name, data, **metadata)


def page(version, *items, **metadata):
    return {
        "kind": "ConfigMapList",
        "metadata": {"resourceVersion": str(version), **metadata},
        "items": items,
    }


class Scene:
    """A cache of ConfigMaps that has `a` at version 10, and whose watch shows what the test says."""

    def __init__(self):
        self.caches = Caches()
        self.caches.namespaces, self.caches.start = ["n"], self._start

    def _start(self, store):
        tried = types.SimpleNamespace(is_set=lambda: True)
        self.store, store.watcher = store, types.SimpleNamespace(tried=tried, is_up_to_date=True, version=0)
        self.event(stored(10))

    def event(self, obj, deleted=False):
        self.store.changed(obj, deleted=deleted)
        self.store.watcher.version = int(obj["metadata"]["resourceVersion"])

    def call(self, line, status, content=None):
        method, _, url = line.partition(" ")
        path, _, query = url.partition("?")
        response = Response(status, orjson.dumps(content)) if status else None
        self.caches.answered(Request(method, path, query), response)

    async def answers(self, namespace="n"):
        return await self.caches.current(RESOURCE, namespace) is not None


@pytest.fixture
async def scene(monkeypatch):
    monkeypatch.setattr(stores, "_CATCH_UP_SECONDS", 0.0)
    scene = Scene()
    assert await scene.answers()
    return scene


GONE = {"kind": "Status", "metadata": {}, "details": {"uid": "uid-a"}}
SCALE = {"kind": "Scale", "metadata": stored(11)["metadata"]}


@pytest.mark.parametrize(
    ("call", "status", "content", "deletes"),
    [
        (f"POST {PATH}", 201, stored(11, "b"), False),
        (f"PATCH {PATH}/a/status", 200, stored(11), False),
        (f"PATCH {PATH}/a/scale", 200, SCALE, False),
        (f"PATCH {PATH.replace('v1', 'v2')}/a", 200, stored(11), False),
        (f"GET {PATH}/a", 200, stored(11), False),
        (f"GET {PATH}?labelSelector=x", 200, page(12, stored(11)), False),
        (f"GET {PATH}", 200, page(11), True),
        (f"DELETE {PATH}/a", 200, GONE, True),
        (f"DELETE {PATH}/a", 200, stored(11, deletionTimestamp="now", finalizers=["x"]), False),
        (f"PATCH {PATH}/a", 200, stored(10, deletionTimestamp="now"), True),  # It took the last finalizer.
    ],
)
async def test_it_does_not_answer_until_its_watch_has_shown_the_same(scene, call, status, content, deletes):
    scene.call(call, status, content)
    assert not await scene.answers()
    scene.event(stored(11), deletes)
    assert await scene.answers()


@pytest.mark.parametrize(
    ("call", "status", "content"),
    [
        (f"PATCH {PATH}/a", 0, None),
        (f"POST {PATH}", 504, None),
        (f"POST {PATH}/a/eviction", 201, {"kind": "Status", "metadata": {}}),
        (f"DELETE {PATH}", 200, page(10, stored(10))),
        (f"GET {PATH}/a", 404, None),
    ],
)
async def test_an_answer_with_no_version_leaves_a_doubt_that_a_list_settles(scene, call, status, content):
    class Lister:
        async def list(self, *_, **__):
            scene.call(f"GET {PATH}", 200, page(12))

    scene.call(call, status, content)
    scene.event(stored(11, "other"), deleted=True)
    assert not await scene.answers()
    assert await scene.store._settle(Lister())
    assert not await scene.answers()
    scene.event(stored(12), deleted=True)
    assert await scene.answers()


@pytest.mark.parametrize(
    ("call", "status", "content"),
    [
        (f"PATCH {PATH}/a?dryRun=All", 200, stored(11)),
        (f"PATCH {PATH}/a", 200, stored(10)),
        (f"PATCH {PATH}/a", 409, None),
        (f"GET {PATH}/b", 404, None),
        (f"GET {PATH}", 200, page(99, stored(10))),
        (f"GET {PATH}?labelSelector=x", 200, page(99)),
        (f"GET {PATH}", 200, page(99, **{"continue": "t"})),
        ("POST /api/v1/namespaces/other/configmaps", 201, stored(11, namespace="other")),
        ("GET /api/v1/configmaps", 200, page(99, stored(10), stored(11, namespace="other"))),
    ],
)
async def test_it_goes_on_answering_after_a_call_that_shows_nothing_new(scene, call, status, content):
    scene.call(call, status, content)
    assert await scene.answers()


async def test_a_deletion_may_be_shown_before_its_call_is_answered(scene):
    scene.event(stored(11), deleted=True)
    scene.call(f"DELETE {PATH}/a", 200, GONE)
    assert await scene.answers()


async def test_it_does_not_answer_behind_another_watch_or_with_a_broken_one_or_for_other_namespaces(scene):
    assert not await scene.answers("other")
    scene.caches.heard(CONFIG_MAP, stored(11))
    assert not await scene.answers()
    scene.event(stored(11))
    scene.store.watcher.is_up_to_date = False
    assert not await scene.answers()


def find(scene, by, key, namespace="n", strict=True):
    found = scene.store.table(by).find(by._keys_of, key, namespace, strict=strict)
    return [orjson.loads(each)["metadata"]["name"] for each in found]


async def test_an_index_follows_changes_and_sees_each_version_once(scene):
    seen = []

    @index("ConfigMap")
    def by_key(obj):
        seen.append(obj["metadata"]["resourceVersion"])
        return list(obj["data"]) or None

    scene.event(stored(11, "c", {"x": "", "y": ""}))
    scene.event(stored(12, "b", {"x": ""}))
    assert (find(scene, by_key, "x"), find(scene, by_key, "x", "other")) == (["b", "c"], [])
    scene.event(stored(13, "c", {"y": ""}))
    scene.event(stored(14, "b"), deleted=True)
    assert (find(scene, by_key, "x"), find(scene, by_key, "y", "")) == ([], ["c"])
    assert sorted(seen) == ["10", "11", "12", "13"]


@pytest.mark.parametrize("function", [lambda obj: obj["data"]["x"], lambda obj: obj["data"].get("x", 7)])
async def test_an_object_without_keys_fails_the_lookups_in_its_namespace_until_it_is_mended(scene, function):
    by = index("ConfigMap")(function)
    scene.event(stored(11, "b", {"x": "1"}))
    for _ in range(2):
        with pytest.raises(Unindexed, match="ConfigMap n/a"):
            find(scene, by, "1")
    assert (find(scene, by, "1", "other"), find(scene, by, "1", strict=False)) == ([], ["b"])
    scene.event(stored(12, "a", {"x": "1"}))
    assert find(scene, by, "1") == ["a", "b"]


async def test_indexes_do_not_pile_up(scene, monkeypatch):
    modules = [types.ModuleType("reloaded") for _ in range(3)]
    for module in modules:
        monkeypatch.setitem(sys.modules, "reloaded", module)
        module.index = index
        exec("by = index('ConfigMap')(lambda obj: 'k')", vars(module))
        assert find(scene, module.by, "k") == ["a"]
    find(scene, index("ConfigMap")(lambda obj: "made in a handler"), "k")
    gc.collect(0)
    assert list(scene.store._tables) == [modules[-1].by]
