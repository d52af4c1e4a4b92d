"""A sandbox for each contender, and what is measured on it."""

import asyncio
import os
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from benchmarks.processes import ProcessTree
from watchkeeper.kube.client import Client, connect
from watchkeeper.kube.connection import Connection
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.kube.objects import GVK, Obj, Ref
from watchkeeper.kube.watch.watcher import Watcher
from watchkeeper.sandbox import Sandbox
from watchkeeper.sandbox.processes import LOOPBACK, Workspace
from watchkeeper.support.tasks import Tasks

NAMESPACE = "default"
OURS = (sys.executable, "-P", "-m", "watchkeeper")
_DEADLINE_SECONDS = 1800


@dataclass(frozen=True)
class Bench:
    peers: Sequence[Path]
    kiali: Path | None
    quick: bool
    rounds: int = 12  # Beside a revision. With an even number, each side goes first equally often.

    def peer(self, word: str) -> Path | None:
        """Return the peer whose file name holds this word, such as `helm`."""
        return next((peer for peer in self.peers if word in peer.name), None)


class Observer:
    """Follows one kind through a watch, so that waiting costs nothing and ends at the very event."""

    def __init__(self) -> None:
        self.objects: dict[str, Obj] = {}
        self.events = 0
        self._listeners: list[Callable[[str], None]] = []

    async def relist(self, objects: AsyncIterator[Obj]) -> None:
        async for obj in objects:
            self.changed(obj, deleted=False)

    def changed(self, obj: Obj, *, deleted: bool) -> None:
        name = obj["metadata"]["name"]
        self.events += 1
        self.objects[name] = obj
        if deleted:
            del self.objects[name]
        for listener in self._listeners:
            listener(name)

    async def until(self, names: Iterable[str], test: Callable[[Obj], object]) -> float:
        """Wait until each of these objects has passed the test, and return the monotonic time."""
        waiting, done = set(names), asyncio.get_running_loop().create_future()

        def check(name: str) -> None:
            if name in waiting and name in self.objects and test(self.objects[name]):
                waiting.remove(name)
                if not waiting:
                    done.set_result(time.monotonic())

        self._listeners.append(check)
        try:
            for name in list(waiting):
                check(name)
            return await asyncio.wait_for(done, _DEADLINE_SECONDS)
        finally:
            self._listeners.remove(check)


def has_condition(type_: str, reason: str | None = None) -> Callable[[Obj], bool]:
    def test(obj: Obj) -> bool:
        return any(
            found["type"] == type_
            and found["status"] == "True"
            and reason in (None, found.get("reason"))
            and found.get("observedGeneration") in (None, obj["metadata"].get("generation"))
            for found in (obj.get("status") or {}).get("conditions") or ()
        )

    return test


@dataclass
class Arena:
    sandbox: Sandbox
    connection: Connection
    client: Client
    folder: Path  # For the project.
    _stack: ExitStack
    _tasks: Tasks

    def write(self, name: str, content: object) -> None:
        """Write a file of the project: text as it is, anything else as YAML."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False))

    def install_kind(self, gvk: GVK) -> None:
        plural, schema = (
            f"{gvk.kind.lower()}s",
            {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
        )
        version = {"name": gvk.version, "served": True, "storage": True, "subresources": {"status": {}}}
        spec = {
            "group": gvk.group,
            "scope": "Namespaced",
            "names": {"kind": gvk.kind, "plural": plural},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        }
        head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        self.sandbox.install_crds([head | {"metadata": {"name": f"{plural}.{gvk.group}"}, "spec": spec}])

    def spawn(
        self, command: Sequence[str | Path], env: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> ProcessTree:
        """Start any program against the sandbox. Programs beside it come first on its PATH."""
        workspace = Workspace()
        self._stack.callback(workspace.close)
        path = os.pathsep.join(
            (str(Path(command[0]).parent), str(Path(sys.executable).parent), os.environ["PATH"])
        )
        base = {"KUBECONFIG": str(self.sandbox.kubeconfig), "WATCH_NAMESPACE": NAMESPACE, "PATH": path}
        merged = {**os.environ, **base, "TMPDIR": str(workspace.folder), **(env or {})}
        process = workspace.spawn("program", command, env=merged, cwd=cwd or self.folder)
        return ProcessTree(process, workspace.log_file("program"))

    def start_operator(
        self,
        *flags: str,
        peer: Path | None = None,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> ProcessTree:
        """Start `run`, ours or a peer's."""
        ports = (f"--health-probe-bind-address={LOOPBACK}:0", f"--metrics-bind-address={LOOPBACK}:0")
        return self.spawn([*((peer,) if peer else OURS), "run", *ports, *flags], env, cwd)

    async def operator(self, *flags: str, **options: Any) -> ProcessTree:
        """The same, and return once it has come to rest."""
        tree = self.start_operator(*flags, **options)
        await tree.until_idle()
        return tree

    async def observe(self, gvk: GVK) -> Observer:
        observer = Observer()
        watcher = Watcher(self.connection, self.client, gvk, NAMESPACE, observer)
        self._tasks.spawn(watcher.run(), f"observe {gvk}")
        await watcher.synced.wait()
        return observer

    async def create(self, gvk: GVK, names: Iterable[str], spec: Obj) -> None:
        head = {"apiVersion": gvk.api_version, "kind": gvk.kind, "spec": spec}
        await concurrently(
            self.client.create(head | {"metadata": {"name": name, "namespace": NAMESPACE}}) for name in names
        )

    async def edit(self, gvk: GVK, name: str, spec: Obj) -> None:
        await self.client.patch(Ref(gvk, NAMESPACE, name), {"spec": spec})


async def concurrently(calls: Iterable[Awaitable[object]], at_once: int = 8) -> None:
    remaining = iter(calls)

    async def work() -> None:
        for call in remaining:
            await call

    await asyncio.gather(*(work() for _ in range(at_once)))


@asynccontextmanager
async def arena() -> AsyncIterator[Arena]:
    with ExitStack() as stack:
        sandbox, project, tasks = stack.enter_context(Sandbox()), Workspace(), Tasks()
        stack.callback(project.close)
        async with connect(CredentialSource(sandbox.kubeconfig)) as (connection, client):
            try:
                yield Arena(sandbox, connection, client, project.folder, stack, tasks)
            finally:
                await tasks.close()
