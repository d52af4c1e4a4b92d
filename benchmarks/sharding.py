"""Replicas at work together, with a role that mostly waits, and the hand-over between them."""

import time
from collections.abc import Callable

from benchmarks import report
from benchmarks.ansible import ENV, SITE
from benchmarks.harness import Arena, Bench, arena, has_condition
from benchmarks.processes import ProcessTree
from watchkeeper.kube.leases import LEASE
from watchkeeper.kube.objects import Obj
from watchkeeper.manager.slots import SLOTS, read_table

READY = has_condition("Ready")
_FLAGS = ("--leader-election-id=bench", "--max-concurrent-reconciles=8")


async def run(bench: Bench) -> None:
    resources = 48 if bench.quick else 360
    report.heading("one replica")
    one, _ = await throughput(1, resources)
    three, take_over = await throughput(3, resources)
    report.versus(f"Time for {resources} runs of 4 s, 3 replicas", "s", three, one, at_least=2.5)
    report.figure("From SIGKILL to that share running elsewhere", "s", take_over, at_most=30)
    report.figure("From a leader's SIGTERM to the next leader", "s", await hand_over(), at_most=2)


async def throughput(replicas: int, resources: int) -> tuple[float, float]:
    async with arena() as place:
        trees = await _start(place, replicas, "--sharded")
        leases, sites = await place.observe(LEASE), await place.observe(SITE)
        await leases.until(["bench"], is_shared_by(replicas))
        names, started = [f"site-{number}" for number in range(resources)], time.monotonic()
        await place.create(SITE, names, {})
        seconds = await sites.until(names, READY) - started
        if replicas == 1:
            return seconds, 0.0
        started = time.monotonic()
        trees[0].process.kill()
        return seconds, await leases.until(["bench"], is_shared_by(replicas - 1)) - started


async def hand_over() -> float:
    async with arena() as place:
        leader, _ = await _start(place, 2, "--leader-elect")
        leases, started = await place.observe(LEASE), time.monotonic()
        leader.process.terminate()
        return await leases.until(["bench"], lambda lease: lease["spec"]["leaseTransitions"] == 1) - started


async def _start(place: Arena, replicas: int, mode: str) -> list[ProcessTree]:
    place.install_kind(SITE)
    place.write("roles/wait/tasks/main.yml", [{"wait_for": {"timeout": 4}}])
    place.write("watches.yaml", [SITE._asdict() | {"role": "wait"}])
    return [await place.operator(mode, *_FLAGS, env=ENV) for _ in range(replicas)]


def is_shared_by(replicas: int) -> Callable[[Obj], bool]:
    def test(lease: Obj) -> bool:
        shares = [len(slots) for slots in read_table(lease).values()]
        return len(shares) == replicas and sum(shares) == SLOTS and max(shares) - min(shares) <= 1

    return test
