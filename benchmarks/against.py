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
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

import click

from benchmarks import ansible, helm, python, report
from benchmarks.harness import NAMESPACE, Arena, Observer, arena, concurrently, has_condition
from benchmarks.processes import ProcessTree
from watchkeeper.kube.objects import CONFIG_MAP, GVK, Obj, Ref
from watchkeeper.support import programs

_CHECKOUT = Path(__file__).parent.parent
_ROUNDS = 12  # An even number, so that each side goes first equally often.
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
    "ansible": Workload(ansible.SITE, _role, lambda n: {"size": n}, ansible.DEPLOYMENT, "", 20, 6, _TWO),
    "helm": Workload(
        helm.APP, _chart, lambda n: {"replicaCount": n}, helm.SERVICE, "-chart", 10, 10, _TWO, 4
    ),
    "python": Workload(python.NOTE, _handler, lambda n: {"text": f"take {n}"}, CONFIG_MAP, "", 250, 100),
}


class Side:
    """One operator on a sandbox of its own. `samples` has a figure from each round, by title and unit."""

    def __init__(
        self, workload: Workload, place: Arena, tree: ProcessTree, resources: Observer, children: Observer
    ) -> None:
        self.samples: dict[tuple[str, str], list[float]] = defaultdict(list)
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
        env = ansible.ENV | {"PYTHONPATH": str(source), "PATH": path}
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
        done = await self._resources.until(
            [name], lambda obj: obj["metadata"]["generation"] > 1 and _READY(obj)
        )
        return done - started

    async def _repair(self, name: str) -> float:
        child = Ref(self._workload.child, NAMESPACE, name + self._workload.child_suffix)
        old, started = self._children.objects[child.name]["metadata"]["uid"], time.monotonic()
        await self._place.client.delete(child)
        return await self._children.until([child.name], lambda obj: obj["metadata"]["uid"] != old) - started


def run(revision: str, suites: Sequence[str], quick: bool) -> None:
    if unknown := set(suites) - WORKLOADS.keys():
        raise click.UsageError(f"--against covers {', '.join(WORKLOADS)}; leave out {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        sources = [_CHECKOUT / "operator", _export(revision, Path(folder))]
        for source in sources:
            _prepare(source)
        for name in suites or WORKLOADS:
            click.secho(f"\n{name}", bold=True)
            asyncio.run(_compare(name, sources, revision, quick))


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


async def _compare(name: str, sources: list[Path], revision: str, quick: bool) -> None:
    workload = WORKLOADS[name]
    rounds, resources, edits = (1, 2, 2) if quick else (_ROUNDS, workload.resources, workload.edits)
    async with AsyncExitStack() as stack:
        places = [await stack.enter_async_context(arena()) for _ in sources]
        sides = await asyncio.gather(
            *(Side.start(workload, *each) for each in zip(places, sources, strict=True))
        )
        for number in range(rounds):
            for side in reversed(sides) if number % 2 else sides:
                await side.play_round([f"r{number}-{each}" for each in range(resources)], edits)
        if name == "helm":
            await asyncio.gather(*(side.rest(2 if quick else _REST_SECONDS, rounds) for side in sides))
    ours, theirs = sides
    report.heading(revision[:12])
    for (title, unit), samples in ours.samples.items():
        report.change(title, unit, samples, theirs.samples[title, unit])
