"""Runs a suite on a sandbox."""

import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from watchkeeper.controller.backend import Outcome
from watchkeeper.kube.client import connect
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.kube.discovery import ApiResource
from watchkeeper.kube.errors import ApiError, KubeError
from watchkeeper.kube.objects import GVK, Obj, Ref
from watchkeeper.manager.manager import operating
from watchkeeper.manager.settings import Settings
from watchkeeper.manager.webhooks import Webhooks
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.session import Session
from watchkeeper.sandbox import Sandbox
from watchkeeper.sandbox.environment import confined
from watchkeeper.tools.scenarios.life import Life, Skipped
from watchkeeper.tools.scenarios.stage import Failure, Stage
from watchkeeper.tools.scenarios.steps import Player
from watchkeeper.tools.scenarios.suite import Round, Suite

_SCENARIOS = "scenarios"
_FIELD_MANAGER = "operator-test"  # To the operator, these writes are someone else's.


@dataclass(frozen=True)
class Result:
    group: str  # A sample as KIND/NAME, or `scenarios`.
    name: str
    verdict: Literal["passed", "failed", "skipped"]
    seconds: float
    message: str = ""

    @property
    def title(self) -> str:
        return self.name if self.group == _SCENARIOS else f"{self.group}: {self.name}"


@dataclass
class Record:
    results: list[Result] = field(default_factory=list)
    sessions: dict[Session, list[Obj]] = field(default_factory=dict)  # Every run's, and what it wrote.
    outcomes: list[Outcome] = field(default_factory=list)  # Of every run.
    watched: set[tuple[ApiResource, str]] = field(default_factory=set)  # With the namespace; "" is all.
    refused_watches: set[str] = field(default_factory=set)

    @property
    def failed(self) -> list[Result]:
        return [result for result in self.results if result.verdict == "failed"]


@contextmanager
def sandbox_for(suite: Suite, *, admission_plugins: Sequence[str] = ()) -> Iterator[Sandbox]:
    with Sandbox(workloads=False, admission_plugins=admission_plugins) as sandbox:
        sandbox.install_crds(suite.crds)
        for name in suite.namespaces:
            sandbox.ensure_namespace(name)
            sandbox.service_account_token(name, "default")  # No Pod is admitted until it exists.
        yield sandbox


async def run_suite(
    suite: Suite,
    sandbox: Sandbox,
    settings: Settings,
    watches: Sequence[Watch],
    *,
    timeout: float,
    report: Callable[[Result], None],
    operator_credentials: CredentialSource | None = None,
) -> Record:
    """The operator is an administrator, unless it is given other credentials."""
    administrator = CredentialSource(sandbox.kubeconfig)
    settings = replace(settings, credentials=operator_credentials or administrator, in_sandbox=True)
    without_webhooks = [replace(watch, webhooks=()) for watch in watches]  # The administrator registers them.
    async with AsyncExitStack() as stack:
        stack.enter_context(confined(settings.credentials.kubeconfig))
        _, client = await stack.enter_async_context(connect(administrator))
        manager = await stack.enter_async_context(operating(settings, without_webhooks))
        client.field_manager = _FIELD_MANAGER
        stage = Stage(manager, client, timeout)
        manager.webhooks = Webhooks(settings, manager.runtime, manager.providers, registrar=client)
        await manager.serve_webhooks(watches)
        runner = _Runner(stage, report)
        manager.runtime.run_listeners.append(lambda ended: runner.record.outcomes.append(ended.outcome))
        for namespace, round_ in suite.rounds.items():
            async with stage.pretending_that_pods_run():
                await runner.check_samples(round_, namespace)
            await runner.end_case()
        for namespace, scenario in suite.scenarios.items():
            await runner.check(_SCENARIOS, scenario.name, partial(Player(stage, namespace).play, scenario))
            await runner.end_case()
        return runner.record


class _Runner:
    def __init__(self, stage: Stage, report: Callable[[Result], None]) -> None:
        self.record = Record(sessions=stage.sessions)
        self._stage = stage
        self._report = report

    async def check(
        self, group: str, name: str, check: Callable[[], Awaitable[None]], about: Ref | None = None
    ) -> bool:
        started = time.monotonic()
        result = Result(group, name, "passed", 0.0)
        try:
            await check()
        except Skipped as reason:
            result = replace(result, verdict="skipped", message=str(reason))
        except (Failure, KubeError) as error:
            message = self._stage.mask("\n".join([str(error), *self._stage.troubles(about)]))
            result = replace(result, verdict="failed", message=message)
        result = replace(result, seconds=round(time.monotonic() - started, 3))
        self.record.results.append(result)
        self._report(result)
        return result.verdict == "passed"

    async def check_samples(self, round_: Round, namespace: str) -> None:
        lives: dict[str, Life] = {}
        for obj in (*round_.supporting, *round_.checked):
            name = f"{obj['kind']}/{obj['metadata'].get('name', '')}"
            try:
                applied = await self._stage.apply(obj, namespace)
                if obj in round_.checked:
                    lives[name] = Life(self._stage, await self._as_watched(applied))
            except KubeError as error:
                await self.check(
                    name, "is accepted", partial(_fail, error), Ref(GVK.of(obj), namespace, name)
                )
        lives = {
            name: life
            for name, life in lives.items()
            if await self.check(name, "runs", life.succeeds, life.ref)
        }
        for name, life in lives.items():
            await self.check(name, "a second run changes nothing", life.second_run_changes_nothing, life.ref)
            await self.check(name, "deleted children come back", life.deleted_children_come_back, life.ref)
        await self._note_watches()
        for name, life in reversed(lives.items()):
            await self.check(
                name, "deletion leaves only what is kept", life.deletion_leaves_only_what_is_kept, life.ref
            )

    async def end_case(self) -> None:
        await self._note_watches()
        await self._stage.reset()

    async def _note_watches(self) -> None:
        for watcher in list(self._stage.manager.runtime.watchers.open):
            if isinstance(watcher.problem, ApiError) and watcher.problem.status == 403:
                self.record.refused_watches.add(str(watcher.problem))
            with suppress(KubeError):
                self.record.watched.add(
                    (await self._stage.client.discovery.resource(watcher.gvk), watcher.namespace)
                )

    async def _as_watched(self, obj: Obj) -> Obj:
        """A sample may be written in another version than the one that the operator watches."""
        ref = Ref.of(obj)
        versions: list[GVK] = [
            gvk
            for gvk in self._stage.manager.controllers
            if (gvk.group, gvk.kind) == (ref.gvk.group, ref.gvk.kind)
        ]
        return obj if ref.gvk in versions else await self._stage.client.get(ref._replace(gvk=versions[0]))


async def _fail(error: Exception) -> None:
    raise error
