"""Resources that each own a ConfigMap, beside the same operator written for kopf."""

import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks import report
from benchmarks.harness import NAMESPACE, Arena, Bench, arena
from benchmarks.processes import ProcessTree
from watchkeeper.kube.objects import CONFIG_MAP, GVK

NOTE = GVK("bench.example.com", "v1", "Note")
WORKLOAD = Path(__file__).parent / "workload" / "python"


@dataclass(frozen=True)
class Costs:
    cpu_ms_per_resource: float
    wall_seconds: float
    mib: float


async def run(bench: Bench) -> None:
    resources = 100 if bench.quick else 1000
    ours = await costs(start_ours, resources)
    for name, start, has_targets in (("kopf", start_kopf, True), ("bare kopf", start_bare_kopf, False)):
        theirs = await costs(start, resources)
        report.heading(name)
        for title, unit, field, target in (
            ("CPU per new resource", "ms", "cpu_ms_per_resource", 1.5),
            (f"Wall time for {resources} at once", "s", "wall_seconds", 1),
            ("Memory afterwards (PSS)", "MiB", "mib", 1),
        ):
            figures = getattr(ours, field), getattr(theirs, field)
            report.versus(title, unit, *figures, at_least=target if has_targets else None)


async def start_ours(place: Arena) -> ProcessTree:
    place.write("notes.py", (WORKLOAD / "for_watchkeeper.py").read_text())
    place.write("watches.yaml", [NOTE._asdict() | {"handler": "notes:reconcile"}])
    return await place.operator()


async def start_kopf(place: Arena, env: dict[str, str] | None = None) -> ProcessTree:
    flags = ("--standalone", f"--namespace={NAMESPACE}")
    tree = place.spawn([sys.executable, "-P", "-m", "kopf", "run", *flags, WORKLOAD / "for_kopf.py"], env)
    await tree.until_idle()
    return tree


async def start_bare_kopf(place: Arena) -> ProcessTree:
    return await start_kopf(place, {"BARE": "1"})


async def costs(start: Callable[[Arena], Awaitable[ProcessTree]], resources: int) -> Costs:
    async with arena() as place:
        place.install_kind(NOTE)
        tree, notes = await start(place), await place.observe(NOTE)

        async def settle(names: list[str]) -> float:
            started = time.monotonic()
            await place.create(NOTE, names, {"text": "hello"})
            finished = await notes.until(names, lambda note: (note.get("status") or {}).get("configMap"))
            await tree.until_idle()  # Events are written after the status, and count too.
            return finished - started

        await settle(["warm-up"])  # Neither side pays for its first imports, or for a CRD that is new.
        cpu = tree.cpu_seconds()
        wall = await settle([f"note-{number}" for number in range(resources)])
        cpu = tree.cpu_seconds() - cpu
        children = await place.client.list(CONFIG_MAP, NAMESPACE, metadata_only=True)
        if (owned := sum("ownerReferences" in each["metadata"] for each in children)) != resources + 1:
            raise RuntimeError(f"{resources + 1} resources own {owned} ConfigMaps")
        return Costs(cpu / resources * 1000, wall, tree.pss_mib())
