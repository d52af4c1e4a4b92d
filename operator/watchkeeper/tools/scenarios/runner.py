"""Runs a suite on a sandbox."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from watchkeeper.controller.executor import Outcome
from watchkeeper.kube.client import connect
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.kube.discovery import ApiResource
from watchkeeper.kube.errors import ApiError, KubeError
from watchkeeper.kube.objects import Obj, Ref
from watchkeeper.manager.builder import build_manager
from watchkeeper.manager.settings import Settings
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.session import Session
from watchkeeper.sandbox import Sandbox
from watchkeeper.tools.local.registrar import LocalRegistrar
from watchkeeper.tools.local.sandbox import Login, prepared
from watchkeeper.tools.scenarios.harness import Failure, Harness
from watchkeeper.tools.scenarios.samples import SampleChecks, Skipped
from watchkeeper.tools.scenarios.steps import ScenarioRunner
from watchkeeper.tools.scenarios.suite import SampleGroup, Suite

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
class SuiteRun:
    """The results of a suite, and what the operator did meanwhile."""

    results: list[Result] = field(default_factory=list)
    sessions: dict[Session, list[Obj]] = field(default_factory=dict)  # Each with the objects that it wrote.
    outcomes: list[Outcome] = field(default_factory=list)
    watched: set[tuple[ApiResource, str]] = field(default_factory=set)  # With the namespace; "" is all.
    refused_watches: set[str] = field(default_factory=set)

    @property
    def failed(self) -> list[Result]:
        return [result for result in self.results if result.verdict == "failed"]


def run_suite(
    suite: Suite,
    settings: Settings,
    watches: Sequence[Watch],
    *,
    timeout: float,
    report: Callable[[Result], None],
    login: Login | None = None,
    admission_plugins: Sequence[str] = (),
) -> SuiteRun:
    """Run the suite on a new sandbox. Without a `login`, the operator is an administrator."""
    sandbox = Sandbox(workloads=False, admission_plugins=admission_plugins)

    async def run(settings: Settings) -> SuiteRun:
        async with connect(CredentialSource(sandbox.kubeconfig)) as (_, admin):
            admin.field_manager = _FIELD_MANAGER
            registrar = LocalRegistrar(admin, settings, in_sandbox=True)  # The operator may lack the rights.
            async with build_manager(settings, watches, registrar=lambda _: registrar) as manager:
                return await _SuiteRunner(Harness(manager, admin, timeout), report).run(suite)

    with prepared(sandbox, suite.crds, suite.namespaces, login) as credentials:
        return asyncio.run(run(replace(settings, credentials=credentials)))


class _SuiteRunner:
    def __init__(self, harness: Harness, report: Callable[[Result], None]) -> None:
        self._run = SuiteRun(sessions=harness.sessions)
        self._harness = harness
        self._report = report
        harness.manager.runtime.run_listeners.append(lambda ended: self._run.outcomes.append(ended.outcome))

    async def run(self, suite: Suite) -> SuiteRun:
        async with self._harness.manager.running():
            for namespace, group in suite.sample_groups.items():
                async with self._harness.simulating_pods():
                    await self._check_samples(group, namespace)
                await self._end_case()
            for namespace, scenario in suite.scenarios.items():
                steps = partial(ScenarioRunner(self._harness, namespace).run, scenario)
                await self._check(_SCENARIOS, scenario.name, steps)
                await self._end_case()
        return self._run

    async def _check(
        self, group: str, name: str, check: Callable[[], Awaitable[None]], about: Ref | None = None
    ) -> bool:
        started = time.monotonic()
        result = Result(group, name, "passed", 0.0)
        try:
            await check()
        except Skipped as reason:
            result = replace(result, verdict="skipped", message=str(reason))
        except (Failure, KubeError) as error:
            message = self._harness.mask("\n".join([str(error), *self._harness.describe_runs(about)]))
            result = replace(result, verdict="failed", message=message)
        self._add(replace(result, seconds=round(time.monotonic() - started, 3)))
        return result.verdict == "passed"

    def _add(self, result: Result) -> None:
        self._run.results.append(result)
        self._report(result)

    async def _check_samples(self, group: SampleGroup, namespace: str) -> None:
        samples: dict[str, SampleChecks] = {}
        for obj in (*group.supporting, *group.checked):
            name = f"{obj['kind']}/{obj['metadata'].get('name', '')}"
            try:
                applied = await self._harness.apply(obj, namespace)
                if obj in group.checked:
                    samples[name] = SampleChecks(self._harness, await self._as_watched(applied))
            except KubeError as error:
                self._add(Result(name, "is accepted", "failed", 0.0, self._harness.mask(str(error))))
        for name, checks in list(samples.items()):
            if not await self._check(name, "runs", checks.first_run, checks.ref):
                del samples[name]
        for name, checks in samples.items():
            await self._check(name, "a second run changes nothing", checks.second_run, checks.ref)
            await self._check(name, "deleted children come back", checks.repair, checks.ref)
        await self._note_watches()
        for name, checks in reversed(samples.items()):
            await self._check(name, "deletion leaves only what is kept", checks.deletion, checks.ref)

    async def _end_case(self) -> None:
        await self._note_watches()
        await self._harness.reset()

    async def _note_watches(self) -> None:
        for watcher in list(self._harness.manager.runtime.watchers.open):
            if isinstance(watcher.problem, ApiError) and watcher.problem.status == 403:
                self._run.refused_watches.add(str(watcher.problem))
            with suppress(KubeError):
                resource = await self._harness.client.discovery.resource(watcher.gvk)
                self._run.watched.add((resource, watcher.namespace))

    async def _as_watched(self, obj: Obj) -> Obj:
        """A sample may be written in another version than the one that the operator watches."""
        ref = Ref.of(obj)
        watched = self._harness.manager.controllers
        versions = [gvk for gvk in watched if (gvk.group, gvk.kind) == (ref.gvk.group, ref.gvk.kind)]
        return obj if ref.gvk in versions else await self._harness.client.get(ref._replace(gvk=versions[0]))
