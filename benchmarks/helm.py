"""Releases of `helm create`'s chart, beside upstream's helm-operator or else a dry run for each period."""

import asyncio
import os
import resource
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks import report
from benchmarks.harness import NAMESPACE, Arena, Bench, arena, concurrently, has_condition
from watchkeeper.kube.objects import GVK, Ref
from watchkeeper.support import programs

APP = GVK("bench.example.com", "v1", "App")
SERVICE = GVK("", "v1", "Service")
CONCURRENCY = 2
PERIOD_SECONDS = 10
DEPLOYED = has_condition("Deployed")


@dataclass(frozen=True)
class Costs:
    wall_per_install: float
    cpu_at_rest: float
    repair_seconds: float
    idle_mib: float


async def run(bench: Bench) -> None:
    peer = bench.peer("helm")
    releases, rest_seconds = (6, PERIOD_SECONDS) if bench.quick else (40, 30)
    names = [f"app-{number}" for number in range(releases)]
    at_rest = f"CPU over {rest_seconds} s at rest, {releases} releases"
    ours = await costs(None, names, rest_seconds)
    if peer:
        theirs = await costs(peer, names, rest_seconds)
        report.heading("upstream")
        report.versus(at_rest, "s", ours.cpu_at_rest, theirs.cpu_at_rest, at_least=50)
        report.versus("Deleted Service back", "s", ours.repair_seconds, theirs.repair_seconds, at_least=5)
        report.versus(
            "Wall time per install", "s", ours.wall_per_install, theirs.wall_per_install, at_least=0.8
        )
        report.versus("Idle memory (PSS)", "MiB", ours.idle_mib, theirs.idle_mib, at_least=1)
    else:
        wall_per_install, cpu_per_period = await plain_helm(names)
        report.heading("plain helm")
        report.versus(
            at_rest, "s", ours.cpu_at_rest, cpu_per_period * rest_seconds / PERIOD_SECONDS, at_least=50
        )
        report.figure("Deleted Service back", "s", ours.repair_seconds)
        report.versus("Wall time per install", "s", ours.wall_per_install, wall_per_install)
        report.figure("Idle memory (PSS)", "MiB", ours.idle_mib)


async def costs(peer: Path | None, names: list[str], rest_seconds: float) -> Costs:
    async with arena() as place:
        await helm(place, "create", "chart")
        place.install_kind(APP)
        place.write("watches.yaml", [APP._asdict() | {"chart": "chart"}])
        flags = f"--max-concurrent-reconciles={CONCURRENCY}", f"--reconcile-period={PERIOD_SECONDS}s"
        tree = await place.operator(*flags, peer=peer)
        apps, services = await place.observe(APP), await place.observe(SERVICE)
        await place.create(APP, ["first"], {})  # Waits out the API server's pause after a new CRD.
        await apps.until(["first"], DEPLOYED)
        await place.client.delete(Ref(APP, NAMESPACE, "first"))

        started = time.monotonic()
        await place.create(APP, names, {})
        wall = await apps.until(names, DEPLOYED) - started
        await asyncio.sleep(PERIOD_SECONDS)  # For the runs that the installs have set off.
        cpu = tree.cpu_seconds()
        await asyncio.sleep(rest_seconds)
        cpu_at_rest, idle_mib = tree.cpu_seconds() - cpu, tree.pss_mib()

        repairs = []
        for name in names[:9]:
            service = Ref(SERVICE, NAMESPACE, f"{name}-chart")
            old, started = services.objects[service.name]["metadata"]["uid"], time.monotonic()
            await place.client.delete(service)
            back = await services.until([service.name], lambda obj, old=old: obj["metadata"]["uid"] != old)
            repairs.append(back - started)
            await asyncio.sleep(PERIOD_SECONDS / 9)  # Spread over one period, busy moments and quiet.
        return Costs(wall / len(names), cpu_at_rest, statistics.median(repairs), idle_mib)


async def plain_helm(names: list[str]) -> tuple[float, float]:
    """Return the wall time for each install, and the CPU time of one dry run of every release."""
    async with arena() as place:
        await helm(place, "create", "chart")
        started = time.monotonic()
        await concurrently((helm(place, "install", name, "./chart") for name in names), CONCURRENCY)
        wall, cpu = time.monotonic() - started, _cpu_of_ended_children()
        await concurrently(
            (helm(place, "upgrade", name, "./chart", "--dry-run=client") for name in names), CONCURRENCY
        )
        return wall / len(names), _cpu_of_ended_children() - cpu


async def helm(place: Arena, *arguments: str) -> None:
    command = [programs.find("helm"), f"--namespace={NAMESPACE}", *arguments]
    env = {"KUBECONFIG": str(place.sandbox.kubeconfig), "HOME": str(place.folder), "PATH": os.environ["PATH"]}
    await asyncio.to_thread(
        subprocess.run, command, cwd=place.folder, env=env, stdout=subprocess.DEVNULL, check=True
    )


def _cpu_of_ended_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
