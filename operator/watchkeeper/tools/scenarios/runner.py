"""Runs a suite, case by case."""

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
from watchkeeper.kube.objects import GVK, Obj, Ref
from watchkeeper.manager.manager import Manager
from watchkeeper.manager.settings import Settings
from watchkeeper.project.pod_rules import PodRules
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.session import Session
from watchkeeper.sandbox.missing_kinds import advice_for
from watchkeeper.tools.scenarios.clean_up import reset
from watchkeeper.tools.scenarios.dependencies import dependencies_of, in_order, name_of
from watchkeeper.tools.scenarios.diagnosis import explained
from watchkeeper.tools.scenarios.failures import Failure, Skipped
from watchkeeper.tools.scenarios.harness import Harness
from watchkeeper.tools.scenarios.operator_under_test import OperatorUnderTest
from watchkeeper.tools.scenarios.samples import SampleChecks, wait_for_workloads
from watchkeeper.tools.scenarios.steps.runner import ScenarioRunner
from watchkeeper.tools.scenarios.suite import SampleGroup, Suite
from watchkeeper.tools.scenarios.testbeds.testbed import Testbed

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
    testbed: Testbed,
    settings: Settings,
    watches: Sequence[Watch],
    *,
    timeout: float,
    report: Callable[[Result], None],
) -> SuiteRun:
    async def run(settings: Settings) -> SuiteRun:
        async with connect(CredentialSource(testbed.admin)) as (connection, admin):
            admin.field_manager = _FIELD_MANAGER
            operator = OperatorUnderTest(settings, watches, testbed, admin)
            runner = _SuiteRunner(Harness(operator, testbed, connection, admin, timeout), report)
            async with testbed.set_up(admin), operator:
                return await runner.run(testbed.suite)

    return asyncio.run(run(replace(settings, credentials=testbed.credentials)))


class _SuiteRunner:
    def __init__(self, harness: Harness, report: Callable[[Result], None]) -> None:
        self._run = SuiteRun(sessions=harness.sessions)
        self._harness = harness
        self._report = report
        harness.operator.on_start.append(self._listen)

    async def run(self, suite: Suite) -> SuiteRun:
        for namespace, group in suite.sample_groups.items():
            await self._harness.testbed.begin_case(PodRules())
            await self._check_samples(group, namespace)
            await self._end_case()
        for namespace, scenario in suite.scenarios.items():
            await self._harness.testbed.begin_case(scenario.pods)
            steps = partial(ScenarioRunner(self._harness, namespace).run, scenario)
            await self._check(_SCENARIOS, scenario.name, steps)
            await self._end_case()
        return self._run

    def _listen(self, manager: Manager) -> None:
        manager.runtime.run_listeners.append(
            lambda ended: self._run.outcomes.extend(each.outcome for each in ended.run.steps if each.outcome)
        )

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
            result = replace(
                result, verdict="failed", message=await explained(str(error), self._harness, about)
            )
        self._add(replace(result, seconds=round(time.monotonic() - started, 3)))
        return result.verdict == "passed"

    def _add(self, result: Result) -> None:
        self._run.results.append(result)
        self._report(result)

    async def _check_samples(self, group: SampleGroup, namespace: str) -> None:
        samples: dict[str, SampleChecks] = {}
        waves = self._waves(group)
        needed = {name for wave in waves for obj in wave for name in dependencies_of(obj)}
        failed: set[str] = set()
        for wave in waves:
            applied: dict[str, SampleChecks] = {}
            for obj in wave:
                name = name_of(obj)
                if lacking := failed.intersection(dependencies_of(obj)):
                    failed.add(name)
                    self._add(Result(name, "runs", "skipped", 0.0, f"{min(lacking)} did not run"))
                elif (stored := await self._apply(obj, namespace)) is None:
                    failed.add(name)
                elif obj in group.checked or (name in needed and self._watched_versions(GVK.of(obj))):
                    applied[name] = SampleChecks(self._harness, stored)
            for name, checks in applied.items():
                if not await self._check(name, "runs", checks.first_run, checks.ref):
                    failed.add(name)
                elif name in map(name_of, group.checked):
                    samples[name] = checks
        if samples:
            await wait_for_workloads(self._harness)
        for name, checks in samples.items():
            await self._check(name, "a second run changes nothing", checks.second_run, checks.ref)
            await self._check(name, "deleted children come back", checks.repair, checks.ref)
        await self._note_watches()
        for name, checks in reversed(samples.items()):
            await self._check(name, "deletion leaves only what is kept", checks.deletion, checks.ref)

    def _waves(self, group: SampleGroup) -> list[list[Obj]]:
        order, last = in_order([*group.supporting, *group.checked]), []
        for obj, reason in order.unplaced:
            # A backup that supports this group may be of a sample that only the first group has.
            if obj in group.checked or not self._watched_versions(GVK.of(obj)):
                self._harness.testbed.say(f"{name_of(obj)} is applied last. {reason}")
                last.append(obj)
        return [*order.waves, last]

    async def _apply(self, obj: Obj, namespace: str) -> Obj | None:
        """Return it as the operator sees it, which may be in another version. Report it if it is refused."""
        try:
            applied = await self._harness.apply(obj, namespace)
            ref, versions = Ref.of(applied), self._watched_versions(GVK.of(applied))
            if not versions or ref.gvk in versions:
                return applied
            return await self._harness.client.get(ref._replace(gvk=versions[0]))
        except (Failure, KubeError) as error:
            fix = f"Mend {self._harness.testbed.suite.file_of(obj)}, or name other samples with --sample."
            message = "\n".join((str(error), advice_for(str(error)) or fix))
            self._add(Result(name_of(obj), "is accepted", "failed", 0.0, self._harness.mask(message)))
            return None

    async def _end_case(self) -> None:
        await self._note_watches()
        await reset(self._harness)

    async def _note_watches(self) -> None:
        for watcher in list(self._harness.manager.runtime.watchers.open):
            if isinstance(watcher.problem, ApiError) and watcher.problem.status == 403:
                self._run.refused_watches.add(str(watcher.problem))
            with suppress(KubeError):
                resource = await self._harness.client.discovery.resource(watcher.gvk)
                self._run.watched.add((resource, watcher.namespace))

    def _watched_versions(self, kind: GVK) -> list[GVK]:
        watched = self._harness.manager.controllers
        return [gvk for gvk in watched if (gvk.group, gvk.kind) == (kind.group, kind.kind)]
