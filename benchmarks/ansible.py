"""The role in workload/, beside upstream's ansible-operator or else our stock engine."""

import statistics
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from benchmarks import report
from benchmarks.harness import NAMESPACE, Arena, Bench, Observer, arena, concurrently, has_condition
from benchmarks.processes import ProcessTree
from watchkeeper.kube.objects import GVK
from watchkeeper.kube.yaml.documents import read_objects

SITE = GVK("bench.example.com", "v1", "Site")
DEPLOYMENT = GVK("apps", "v1", "Deployment")
KIALI = GVK("kiali.io", "v1alpha1", "Kiali")
ROLE = Path(__file__).parent / "workload" / "site"
CONCURRENCY = 2
ENV = {"ANSIBLE_GATHERING": "explicit"}
SUCCEEDED = has_condition("Successful")
FAILED = has_condition("Failure")

_LOOP = """
- k8s:
    definition:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: "{{ ansible_operator_meta.name }}-{{ item }}", namespace: default}
  loop: "{{ range(count) | list }}"
"""


@dataclass(frozen=True)
class Contender:
    peer: Path | None = None
    flags: tuple[str, ...] = ()

    async def start(self, place: Arena, role: Path = ROLE) -> ProcessTree:
        place.install_kind(SITE)
        place.write("watches.yaml", [SITE._asdict() | {"role": str(role)}])
        return await place.operator(
            f"--max-concurrent-reconciles={CONCURRENCY}", *self.flags, peer=self.peer, env=ENV
        )


@dataclass(frozen=True)
class Costs:
    cpu_per_resource: float
    wall_per_resource: float
    edit_latency: float
    cpu_per_edit: float
    idle_mib: float


async def run(bench: Bench) -> None:
    peer = bench.peer("ansible")
    baseline = Contender(peer) if peer else Contender(flags=("--engine=stock",))
    resources, edits = (6, 2) if bench.quick else (100, 5)
    ours, theirs = await costs(Contender(), resources, edits), await costs(baseline, resources, edits)
    report.heading("upstream" if peer else "stock engine")

    def versus(name: str, field: str, target: float) -> None:  # The targets are set against upstream.
        report.versus(
            name, "s", getattr(ours, field), getattr(theirs, field), at_least=target if peer else None
        )

    versus("CPU per new resource", "cpu_per_resource", 30)
    versus(f"Wall time per new resource, {resources} at once", "wall_per_resource", 20)
    versus("From a spec edit to the changed child", "edit_latency", 25)
    versus("CPU per edit", "cpu_per_edit", 60)
    if bench.kiali:
        times = [await kiali_seconds(contender, bench.kiali) for contender in (Contender(), baseline)]
        report.versus("Kiali's first run", "s", *times, at_least=6 if peer else None)
    report.versus("Idle memory (PSS)", "MiB", ours.idle_mib, theirs.idle_mib)
    await memory(100 if bench.quick else 2000)
    await loop_cost()


async def costs(contender: Contender, resources: int, edits: int) -> Costs:
    return Costs(*await creating(contender, resources), *await editing(contender, edits))


async def creating(contender: Contender, resources: int) -> tuple[float, float]:
    """Count until each has succeeded once. Any further runs that the new children set off are left out."""
    async with arena() as place:
        tree, sites = await contender.start(place), await place.observe(SITE)
        names = [f"site-{number}" for number in range(resources)]
        cpu, started = tree.cpu_seconds(), time.monotonic()
        await place.create(SITE, names, {"size": 1})
        wall = await sites.until(names, SUCCEEDED) - started
        return (tree.cpu_seconds() - cpu) / resources, wall / resources


async def editing(contender: Contender, edits: int) -> tuple[float, float, float]:
    async with arena() as place:
        tree = await contender.start(place)
        sites, deployments = await place.observe(SITE), await place.observe(DEPLOYMENT)
        await place.create(SITE, ["site"], {"size": 1})
        await sites.until(["site"], SUCCEEDED)

        async def edit(size: int) -> float:
            started = time.monotonic()
            await place.edit(SITE, "site", {"size": size})
            changed = await deployments.until(["site"], lambda obj: obj["spec"]["replicas"] == size)
            await tree.until_idle()
            return changed - started

        await tree.until_idle()
        await edit(2)  # Neither side pays for what it loads only once.
        cpu = tree.cpu_seconds()
        latencies = [await edit(3 + number) for number in range(edits)]
        return statistics.median(latencies), (tree.cpu_seconds() - cpu) / edits, tree.pss_mib()


async def memory(runs: int) -> None:
    async with arena() as place:
        tree = await Contender().start(place)
        sites, names = await place.observe(SITE), [f"site-{number}" for number in range(20)]
        await place.create(SITE, names, {"size": 1})

        async def one_round(number: int) -> None:
            await concurrently(place.edit(SITE, name, {"greeting": f"round {number}"}) for name in names)
            await sites.until(
                names, lambda obj: obj["spec"].get("greeting") == f"round {number}" and ready(obj)
            )

        ready = has_condition("Ready")
        async with tree.sampling_pss() as samples:
            for number in range(2):
                await one_round(number)
        await tree.until_idle()
        idle = tree.pss_mib()
        for number in range(2, 2 + runs // len(names)):
            await one_round(number)
        await tree.until_idle()
        report.figure("Idle memory, after the first runs", "MiB", idle, at_most=170)
        report.figure(
            "Peak memory for each concurrent run", "MiB", (max(samples) - idle) / CONCURRENCY, at_most=40
        )
        report.figure(f"Growth over {runs} more runs", "MiB", tree.pss_mib() - idle, at_most=5)


async def loop_cost() -> None:
    async with arena() as place:
        place.write("loop/tasks/main.yml", _LOOP)
        tree = await Contender().start(place, place.folder / "loop")
        sites, per_item = await place.observe(SITE), {}
        for count, repeats in ((1, 1), (20, 10), (200, 1)):
            names, cpu = [f"loop-{count}-{number}" for number in range(repeats)], tree.cpu_seconds()
            await place.create(SITE, names, {"count": count})
            await sites.until(names, SUCCEEDED)
            await tree.until_idle()
            per_item[count] = (tree.cpu_seconds() - cpu) / (count * repeats)
        report.figure(
            "CPU per item, loop of 200 over loop of 20", "x", per_item[200] / per_item[20], at_most=1.1
        )


async def kiali_seconds(contender: Contender, checkout: Path) -> float:
    async with arena() as place:
        await start_kiali(place, contender, checkout, ENV)
        return await run_kiali(place, await place.observe(KIALI), "kiali")


async def start_kiali(
    place: Arena, contender: Contender, checkout: Path, env: Mapping[str, str]
) -> ProcessTree:
    place.sandbox.install_crds(read_objects(checkout / "crd-docs/crd/kiali.io_kialis.yaml"))
    own = {"ALLOW_AD_HOC_KIALI_IMAGE": "true", "ALLOW_ALL_ACCESSIBLE_NAMESPACES": "true"}
    own |= {
        "POD_NAME": "kiali-operator",
        "POD_NAMESPACE": NAMESPACE,
        "ANSIBLE_ROLES_PATH": str(checkout / "roles"),
    }
    flags = ("--watches-file=watches-k8s.yaml", *contender.flags)
    return await place.operator(*flags, peer=contender.peer, env={**env, **own}, cwd=checkout)


async def run_kiali(place: Arena, kialis: Observer, name: str) -> float:
    """Install one more Kiali, and return the seconds that it took."""
    started = time.monotonic()
    await place.create(KIALI, [name], {"deployment": {"image_version": "v2.4.0", "instance_name": name}})
    ended = await kialis.until([name], lambda obj: SUCCEEDED(obj) or FAILED(obj))
    if not SUCCEEDED(kiali := kialis.objects[name]):
        raise RuntimeError(f"Kiali's run failed, perhaps for want of a collection: {kiali['status']}")
    return ended - started
