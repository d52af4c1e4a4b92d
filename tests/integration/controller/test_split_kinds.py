"""Two operators that split one kind by selector, and give their finalizers the same name."""

import pytest

from helpers import Kind
from scripted_operator import FINALIZER, new, runs, scripted_project, settles_at
from watchkeeper.testing import consistently, eventually

pytestmark = pytest.mark.slow
SPLIT = Kind("Split")


@pytest.fixture(scope="module")
def operators(start_module_operator, tmp_path_factory):
    def start(shard):
        entry = {"selector": {"matchLabels": {"shard": shard}}, "finalizer": FINALIZER}
        return start_module_operator(scripted_project(tmp_path_factory.mktemp(shard), {SPLIT: entry}))

    return start("a"), start("b")


def relabel(cluster, resource, shard):
    return cluster.patch(resource, {"metadata": {"labels": {"shard": shard}}})


def test_one_operator_finalizes_each_resource_however_it_came_by_the_finalizer(operators, cluster, tmp_path):
    a, b = operators
    spec = {"finalize": f'await released("{tmp_path}/go")'}
    stayed, left, moved, late = (
        cluster.wait_ready(cluster.create(new(SPLIT, name=name, spec=spec, labels={"shard": "a"})))
        for name in ("stayed", "left", "moved", "late")
    )
    # These two have a finalizer that names no operator, as one from an earlier release does.
    unnamed, nobodys = (
        cluster.create(
            new(SPLIT, name=shard, spec=spec, labels={"shard": "x"}, finalizers=[FINALIZER["name"]])
        )
        for shard in ("unnamed", "nobodys")
    )
    relabel(cluster, left, "x")
    settles_at(b, relabel(cluster, moved, "b"), 1, 0.1)
    b.kill()
    relabel(cluster, late, "b")
    relabel(cluster, unnamed, "b")
    everything = (stayed, left, moved, late, unnamed, nobodys)
    for resource in everything:
        cluster.delete(resource)
    b.start()

    def finalized_by():
        before = {stayed["metadata"]["uid"]: (1, 0), moved["metadata"]["uid"]: (1, 1)}
        before |= {each["metadata"]["uid"]: (1, 0) for each in (left, late)}
        return [
            "a" * (runs(a, each) - applied_by_a) + "b" * (runs(b, each) - applied_by_b)
            for each in everything
            for applied_by_a, applied_by_b in [before.get(each["metadata"]["uid"], (0, 0))]
        ]

    def each_has_one():
        found = finalized_by()
        assert found[:4] == ["a", "a", "b", "a"]
        assert [len(who) for who in found[4:]] == [1, 1]

    eventually(each_has_one, 60)
    consistently(each_has_one, 11)  # Past the time for which an operator gives way to another.
    (tmp_path / "go").touch()
    for resource in everything:
        cluster.wait_gone(resource)
    each_has_one()
