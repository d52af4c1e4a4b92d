"""This checkout beside a git revision. Both run all along and take turns, so that noise hits both alike."""

import asyncio
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

import click

from benchmarks import ansible, floor, helm, python, report, webhooks
from benchmarks.harness import NAMESPACE, Arena, Bench, Observer, arena, concurrently, has_condition
from benchmarks.processes import ProcessTree
from watchkeeper.kube.objects import CONFIG_MAP, GVK, Obj, Ref
from watchkeeper.support import programs

_CHECKOUT = Path(__file__).parent.parent
RELEASES = {"0.1.0": "3b96f14"}  # The latest comes last.
# By revision, suite and figure: how many times less this checkout must cost. Other figures must not grow.
_GAINS = {
    ("3b96f14", "ansible", "CPU per new resource"): 1.5,
    ("3b96f14", "ansible", "From an edit to the changed child"): 1.5,
    ("3b96f14", "ansible", "Idle memory (PSS)"): 1 / 0.85,
    ("3b96f14", "webhooks", "Pod playbook: added to the median"): 1.8,
}
_WARM_RUNS = 3  # After these, Ansible's server has preloaded all that it will.
_REST_SECONDS = 5
_READY = has_condition("Ready")


@dataclass(frozen=True)
class Workload:
    kind: GVK
    write: Callable[[Arena], Awaitable[Obj]]  # Writes the content, and returns its keys for watches.yaml.
    spec: Callable[[int], Obj]
    child: GVK
    child_suffix: str
    resources: int  # For each round.
    edits: int
    flags: tuple[str, ...] = ()
    repairs_each: int = 1  # CPU time comes in ticks of 10 ms, so cheap repairs must be many.
    is_edited: Callable[[Obj], bool] | None = None  # Whether the child shows an edit, if it does.


async def _role(place: Arena) -> Obj:
    return {"role": str(ansible.ROLE)}


async def _chart(place: Arena) -> Obj:
    await helm.helm(place, "create", "chart")
    return {"chart": "chart"}


async def _handler(place: Arena) -> Obj:
    place.write("notes.py", (python.WORKLOAD / "for_watchkeeper.py").read_text())
    return {"handler": "notes:reconcile"}


_TWO = ("--max-concurrent-reconciles=2",)
WORKLOADS = {
    "ansible": Workload(
        ansible.SITE,
        _role,
        lambda n: {"size": n},
        ansible.DEPLOYMENT,
        "",
        20,
        6,
        _TWO,
        is_edited=lambda child: child["spec"]["replicas"] == 2,
    ),
    "helm": Workload(
        helm.APP, _chart, lambda n: {"replicaCount": n}, helm.SERVICE, "-chart", 10, 10, _TWO, 4
    ),
    "python": Workload(python.NOTE, _handler, lambda n: {"text": f"take {n}"}, CONFIG_MAP, "", 250, 100),
}

Samples = dict[tuple[str, str], list[float]]  # A figure from each round, by title and unit.


class Side:
    """One operator on a sandbox of its own."""

    def __init__(
        self, workload: Workload, place: Arena, tree: ProcessTree, resources: Observer, children: Observer
    ) -> None:
        self.samples: Samples = defaultdict(list)
        self._child_latencies: list[float] = []
        self._workload = workload
        self._place = place
        self._tree = tree
        self._resources = resources
        self._children = children

    @classmethod
    async def start(cls, workload: Workload, place: Arena, source: Path) -> "Side":
        place.install_kind(workload.kind)
        place.write("watches.yaml", [workload.kind._asdict() | await workload.write(place)])
        # Left to themselves, two revisions may fetch different major versions of Helm.
        path = f"{Path(programs.find('helm')).parent}{os.pathsep}{os.environ['PATH']}"
        env = _env(source) | {"PATH": path}
        tree = await place.operator(*workload.flags, env=env)
        observers = await place.observe(workload.kind), await place.observe(workload.child)
        side = cls(workload, place, tree, *observers)
        await side.play_round(["warm-up"], 1)  # Neither side pays for what it loads only once.
        side.samples.clear()
        return side

    async def play_round(self, names: list[str], edits: int) -> None:
        cpu, started = self._tree.cpu_seconds(), time.monotonic()
        await self._place.create(self._workload.kind, names, self._workload.spec(1))
        wall = await self._resources.until(names, _READY) - started
        await self._record("new resource", "Wall time per new resource", wall / len(names), cpu, len(names))
        for what, title, step, times in (
            ("edit", "From an edit to Ready", self._edit, 1),
            ("repair", "A deleted child is back", self._repair, self._workload.repairs_each),
        ):
            cpu = self._tree.cpu_seconds()
            latencies = [await step(name) for name in names[:edits] * times]
            await self._record(what, title, statistics.median(latencies), cpu, len(latencies))
        if self._child_latencies:
            latency, self._child_latencies = statistics.median(self._child_latencies), []
            self.samples["From an edit to the changed child", "ms"].append(latency * 1000)
        self.samples["Idle memory (PSS)", "MiB"].append(self._tree.pss_mib())

    async def rest(self, seconds: float, rounds: int) -> None:
        """A short period makes the cost of Helm's re-checks large enough to measure."""
        patch = {"metadata": {"annotations": {"helm.sdk.operatorframework.io/reconcile-period": "1s"}}}
        refs = [Ref(self._workload.kind, NAMESPACE, name) for name in self._resources.objects]
        await concurrently(self._place.client.patch(ref, patch) for ref in refs)
        await asyncio.sleep(seconds)
        for _ in range(rounds):
            cpu = self._tree.cpu_seconds()
            await asyncio.sleep(seconds)
            cost = (self._tree.cpu_seconds() - cpu) / seconds / len(refs)
            self.samples["CPU per re-check at rest", "ms"].append(cost * 1000)

    async def _record(self, what: str, title: str, seconds: float, cpu_before: float, count: int) -> None:
        await self._tree.until_idle()
        self.samples[f"CPU per {what}", "ms"].append((self._tree.cpu_seconds() - cpu_before) / count * 1000)
        self.samples[title, "ms"].append(seconds * 1000)

    async def _edit(self, name: str) -> float:
        started = time.monotonic()
        await self._place.edit(self._workload.kind, name, self._workload.spec(2))
        if is_edited := self._workload.is_edited:
            changed = await self._children.until([name + self._workload.child_suffix], is_edited)
            self._child_latencies.append(changed - started)
        done = await self._resources.until(
            [name], lambda obj: obj["metadata"]["generation"] > 1 and _READY(obj)
        )
        return done - started

    async def _repair(self, name: str) -> float:
        child = Ref(self._workload.child, NAMESPACE, name + self._workload.child_suffix)
        old, started = self._children.objects[child.name]["metadata"]["uid"], time.monotonic()
        await self._place.client.delete(child)
        return await self._children.until([child.name], lambda obj: obj["metadata"]["uid"] != old) - started


async def compare(revision: str, suites: Sequence[str], bench: Bench) -> None:
    """`revision` may also be the number of a release."""
    revision, known = RELEASES.get(revision, revision), (*WORKLOADS, "webhooks")
    if unknown := set(suites) - set(known):
        raise click.UsageError(f"--against covers {', '.join(known)}; leave out {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        sources = [_CHECKOUT / "operator", _export(revision, Path(folder))]
        for source in sources:
            _prepare(source)
        for name in (*(suites or known), *(["kiali"] if bench.kiali else [])):
            click.secho(f"\n{name}", bold=True)
            async with AsyncExitStack() as stack:
                places = {source: await stack.enter_async_context(arena()) for source in sources}
                floors: Samples = defaultdict(list)
                if name == "webhooks":
                    ours, theirs = await _webhooks(places, bench)
                elif name == "kiali":
                    ours, theirs = await _kiali(places, bench)
                else:
                    bare = await stack.enter_async_context(arena()) if name == "ansible" else None
                    ours, theirs, floors = await _workload(name, places, bare, bench)
            report.heading(revision[:12])
            for (title, unit), samples in ours.items():
                if at_least := _GAINS.get((revision, name, title)):
                    report.gain(title, unit, samples, theirs[title, unit], at_least)
                else:
                    report.change(title, unit, samples, theirs[title, unit])
            for key, samples in floors.items():
                report.multiples(f"{key[0]}, over the floor", ours[key], theirs[key], samples)


def _export(revision: str, folder: Path) -> Path:
    archive = subprocess.run(["git", "-C", _CHECKOUT, "archive", revision, "operator"], capture_output=True)
    if archive.returncode:
        raise click.UsageError(f"git can't export {revision!r}: {archive.stderr.decode().strip()}")
    subprocess.run(["tar", "-xC", folder], input=archive.stdout, check=True)
    return folder / "operator"


def _prepare(source: Path) -> None:
    """Compile it, and make sure that it comes before the installed package."""
    compileall.compile_dir(source, quiet=1)
    command = [sys.executable, "-P", "-c", "import watchkeeper; print(watchkeeper.__file__)"]
    found = subprocess.check_output(command, env={"PYTHONPATH": str(source)}, text=True)
    if not Path(found.strip()).is_relative_to(source):
        raise click.ClickException(f"Python imports {found.strip()}, and not the package in {source}")


def _turns(bench: Bench) -> Iterator[tuple[int, int]]:
    """The number of a round and that of a side."""
    for number in range(1 if bench.quick else bench.rounds):
        yield from ((number, side) for side in ((1, 0) if number % 2 else (0, 1)))


async def _workload(name: str, places: dict[Path, Arena], bare: Arena | None, bench: Bench) -> list[Samples]:
    """Return each side's samples, then those of the floor, which is measured on `bare`."""
    workload = WORKLOADS[name]
    resources, edits = (2, 2) if bench.quick else (workload.resources, workload.edits)
    sides = await asyncio.gather(*(Side.start(workload, place, source) for source, place in places.items()))
    floors: Samples = defaultdict(list)
    if bare:
        await floor.measure(bare, ["warm-up"], 1)
    for number, side in _turns(bench):
        names = [f"r{number}-{each}" for each in range(resources)]
        await sides[side].play_round(names, edits)
        if bare and side == 0:
            cost = await floor.measure(bare, names, ansible.CONCURRENCY)
            floors["CPU per new resource", "ms"].append(cost.cpu * 1000)
            floors["Wall time per new resource", "ms"].append(cost.wall * 1000)
    if name == "helm":
        seconds, rounds = (2, 1) if bench.quick else (_REST_SECONDS, bench.rounds)
        await asyncio.gather(*(side.rest(seconds, rounds) for side in sides))
    return [*(side.samples for side in sides), floors]


async def _webhooks(places: dict[Path, Arena], bench: Bench) -> list[Samples]:
    sides = list(places.values())
    samples: list[Samples] = [defaultdict(list) for _ in sides]
    trees = await asyncio.gather(*(webhooks.start(place, _env(source)) for source, place in places.items()))
    for _, side in _turns(bench):
        pairs = await webhooks.timed_pairs(sides[side], webhooks.pod, 5 if bench.quick else 40)
        await trees[side].until_idle()
        samples[side]["Pod playbook: added to the median", "ms"].append(webhooks.added_to_median(pairs))
        samples[side]["Idle memory (PSS)", "MiB"].append(trees[side].pss_mib())
    return samples


async def _kiali(places: dict[Path, Arena], bench: Bench) -> list[Samples]:
    assert bench.kiali
    sides = []
    for source, place in places.items():
        tree = await ansible.start_kiali(place, ansible.Contender(), bench.kiali, _env(source))
        sides.append((place, await place.observe(ansible.KIALI), tree))
        for number in range(_WARM_RUNS):
            await ansible.run_kiali(*sides[-1][:2], f"warm-up-{number}")
        await tree.until_idle()
    samples: list[Samples] = [defaultdict(list) for _ in sides]
    for number, side in _turns(bench):
        place, kialis, tree = sides[side]
        cpu = tree.cpu_seconds()
        seconds = await ansible.run_kiali(place, kialis, f"kiali-{number}")
        await tree.until_idle()
        samples[side]["CPU per new Kiali", "ms"].append((tree.cpu_seconds() - cpu) * 1000)
        samples[side]["Wall time per new Kiali", "ms"].append(seconds * 1000)
    return samples


def _env(source: Path) -> dict[str, str]:
    return ansible.ENV | {"PYTHONPATH": str(source)}
