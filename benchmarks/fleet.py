"""Large fleets of a handler's resources, on one process and on shards."""

import functools
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks import report
from benchmarks.harness import Arena, Bench, Observer, arena, has_condition
from benchmarks.processes import ProcessTree
from benchmarks.restarts import INTACT, Restart, restart
from benchmarks.sharding import is_shared_by
from watchkeeper.kube.leases import LEASE
from watchkeeper.kube.objects import CONFIG_MAP, GVK, Obj

TENANT = GVK("bench.example.com", "v1", "Tenant")
_SHARDS, _EDITS = 4, 20
_HANDLER = f"""
async def apply(resource, client):
    head = {{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {{"name": resource.name}}}}
    await client.apply(head | {{"data": {INTACT} | {{"text": resource.spec["text"]}}}})
"""


@dataclass(frozen=True)
class Reading:
    restart: Restart
    mib: float  # Of the largest process.
    edit_seconds: float


async def run(bench: Bench) -> None:
    few, many = (100, 400) if bench.quick else (5000, 20_000)
    async with arena() as place:
        place.install_kind(TENANT)
        place.write("tenants.py", _HANDLER)
        entry = {"handler": "tenants:apply", "runOnStart": "changed", "reconcilePeriod": "10h"}
        place.write("watches.yaml", [TENANT._asdict() | entry])
        empty = await place.operator()
        idle = empty.pss_mib()
        empty.stop()
        tenants, maps = await place.observe(TENANT), await place.observe(CONFIG_MAP)
        names = [f"tenant-{number}" for number in range(many)]
        await _settle(place, tenants, names[:few])
        small = await _measure(place, maps, names[:few], 1)
        rollout = await _roll_out(place, tenants, names[:few], entry)
        await _settle(place, tenants, names[few:])
        large, sharded = await _measure(place, maps, names, 1), await _measure(place, maps, names, _SHARDS)

    report.heading("")
    for title, each in ((f"{few}", small), (f"{many}", large), (f"{many} on {_SHARDS} shards", sharded)):
        report.figure(f"{title}: memory of a process", "MiB", each.mib)
        report.figure(f"{title}: CPU for a restart", "s", each.restart.cpu_seconds)
        report.figure(f"{title}: at rest after", "s", each.restart.seconds)
        report.figure(f"{title}: from an edit to the child", "ms", each.edit_seconds * 1000)
    report.figure(f"A rollout over {few}, 5% at once: CPU for each", "ms", rollout * 1000)
    growth = many / few
    report.figure("Memory with no resources", "MiB", idle)
    report.figure(
        "Growth of the memory above that", "x", (large.mib - idle) / (small.mib - idle), at_most=growth
    )
    cpu = large.restart.cpu_seconds / small.restart.cpu_seconds
    report.figure("Growth of the CPU for a restart", "x", cpu, at_most=growth)
    report.figure(
        "A shard's memory above it, over one process's", "x", (sharded.mib - idle) / (large.mib - idle)
    )


async def _settle(place: Arena, tenants: Observer, names: Sequence[str]) -> None:
    tree = place.start_operator()
    await place.create(TENANT, names, {"text": "first"})
    await tenants.until(names, has_condition("Ready"))
    await tree.until_idle()
    tree.stop()


async def _roll_out(place: Arena, tenants: Observer, names: Sequence[str], entry: Obj) -> float:
    """Return the CPU seconds for each resource. The entry keeps its new revision, and loses `rollout`."""
    entry = TENANT._asdict() | entry | {"vars": {"release": 2}}
    place.write("watches.yaml", [entry | {"rollout": {"maxUnavailable": "5%"}}])
    tree = place.start_operator()
    await tenants.until(names, has_condition("UpToDate"))
    await tree.until_idle()
    cpu = tree.cpu_seconds()
    tree.stop()
    place.write("watches.yaml", [entry])
    return cpu / len(names)


async def _measure(place: Arena, maps: Observer, names: Sequence[str], replicas: int) -> Reading:
    found, waits = await restart(place, maps, names, functools.partial(_start, place, replicas)), []
    mib = max(tree.pss_mib() for tree in found.trees)
    for name in names[:: len(names) // _EDITS]:
        text, started = f"{len(names)} on {replicas}", time.monotonic()
        await place.edit(TENANT, name, {"text": text})
        waits.append(await maps.until([name], lambda obj, text=text: obj["data"]["text"] == text) - started)
    for tree in found.trees:
        await tree.until_idle()
        tree.stop()
    return Reading(found, mib, statistics.median(waits))


async def _start(place: Arena, replicas: int) -> list[ProcessTree]:
    if replicas == 1:
        return [place.start_operator()]
    leases = await place.observe(LEASE)
    trees = [place.start_operator("--sharded", "--leader-election-id=bench") for _ in range(replicas)]
    await leases.until(["bench"], is_shared_by(replicas))
    return trees
