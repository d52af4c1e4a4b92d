"""What grows with the number of resources, for a role of one task."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from benchmarks import report
from benchmarks.ansible import ENV, SITE
from benchmarks.harness import Arena, Bench, arena, has_condition
from benchmarks.processes import ProcessTree
from benchmarks.restarts import restart
from watchkeeper.kube.objects import CONFIG_MAP
from watchkeeper.sandbox.processes import LOOPBACK, free_ports

READY = has_condition("Ready")
_REST_SECONDS = 20
_TASK = """
- k8s:
    definition:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: "{{ ansible_operator_meta.name }}", namespace: default}
      data: {state: intact}
"""


@dataclass(frozen=True)
class Reading:
    resources: int
    cpu_per_resource: float
    mib: float


async def run(bench: Bench) -> None:
    few, many = (50, 250) if bench.quick else (500, 5000)
    async with arena() as place:
        place.install_kind(SITE)
        place.write("roles/one/tasks/main.yml", _TASK)
        place.write("watches.yaml", [SITE._asdict() | {"role": "one", "runOnStart": "changed"}])
        tree, sites, readings = await place.operator(env=ENV), await place.observe(SITE), []
        # The last few of the many are measured, so that any growth shows in full.
        for start, end in ((0, few), (few, many - few), (many - few, many)):
            names, cpu = [f"site-{number}" for number in range(start, end)], tree.cpu_seconds()
            await place.create(SITE, names, {})
            await sites.until(names, READY)
            await tree.until_idle()
            readings.append(Reading(end, (tree.cpu_seconds() - cpu) / len(names), tree.pss_mib()))
        first, _, last = readings
        report.heading("")
        report.figure(f"CPU per resource at {few}", "ms", first.cpu_per_resource * 1000)
        report.figure(
            f"The same at {many}, over that", "x", last.cpu_per_resource / first.cpu_per_resource, at_most=1.2
        )
        report.figure(
            "Memory for each further resource",
            "KiB",
            (last.mib - first.mib) * 1024 / (many - few),
            at_most=20,
        )

        cpu, events = tree.cpu_seconds(), sites.events
        await asyncio.sleep(_REST_SECONDS)
        share = (tree.cpu_seconds() - cpu) / _REST_SECONDS * 100
        report.figure(f"At rest with {many}: share of a core", "%", share, at_most=1)
        report.figure("At rest: writes to the resources", "", sites.events - events, at_most=0)

        tree.stop()
        await _restart(place, [f"site-{number}" for number in range(many)])
        report.figure("A new resource right after a restart", "s", await _after_restart(place), at_most=2)


async def _restart(place: Arena, names: list[str]) -> None:
    [port] = free_ports(1)

    async def start() -> list[ProcessTree]:
        return [place.start_operator(f"--metrics-bind-address={LOOPBACK}:{port}", env=ENV)]

    found = await restart(place, await place.observe(CONFIG_MAP), names, start)
    report.figure(f"CPU for a restart with {len(names)}", "s", found.cpu_seconds, at_most=60)
    report.figure("A child harmed meanwhile is back, at most", "s", found.repair_of_earlier, at_most=30)
    report.figure("One harmed afterwards, at most", "s", found.repair_of_later, at_most=5)
    async with aiohttp.request("GET", f"http://{LOOPBACK}:{port}/metrics") as answer:
        families = text_string_to_metric_families(await answer.text())
    timers = next(each for each in families if each.name == "watchkeeper_resource_next_run_seconds").samples
    busiest = max(Counter(sample.value // 60 for sample in timers).values())
    report.figure("Periods that fall due in the busiest minute", "%", busiest / len(timers) * 100)
    found.trees[0].stop()


async def _after_restart(place: Arena) -> float:
    """Count from the moment that the operator is ready, when its lists have only just begun."""
    sites = await place.observe(SITE)
    tree = place.start_operator(env=ENV)
    await tree.until_logged("Watching Site")
    started = time.monotonic()
    await place.create(SITE, ["newcomer"], {})
    return await sites.until(["newcomer"], READY) - started
