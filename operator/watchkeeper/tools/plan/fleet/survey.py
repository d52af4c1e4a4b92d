"""Plans every live resource, each against an overlay of its own."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import structlog

from watchkeeper.controller.decision import Ending
from watchkeeper.controller.executor import Executor
from watchkeeper.kube.errors import ApiError, KubeError, UnknownKind
from watchkeeper.kube.objects import Obj, Ref, has_condition
from watchkeeper.manager.builder import build_manager
from watchkeeper.manager.manager import Manager, concurrency_of
from watchkeeper.manager.settings import Settings
from watchkeeper.project.project import Project
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.masking import Masker
from watchkeeper.support.errors import UserError
from watchkeeper.tools.plan.changes import Plan
from watchkeeper.tools.plan.fleet.documents import KeptDocuments
from watchkeeper.tools.plan.fleet.essence import Result
from watchkeeper.tools.plan.fleet.grouping import Group, Grouping
from watchkeeper.tools.plan.inputs import Inputs
from watchkeeper.tools.plan.overlay import Overlay
from watchkeeper.tools.plan.planner import Exemption, Planner, caveats, exemption

log = structlog.get_logger("plan")

Progress = Callable[[int, int], None]  # Takes how many resources are done, and how many there are.

_REASONS = {
    Exemption.PAUSED: "paused",
    Exemption.DELETING: "deleting",
    Exemption.RAN_ONCE: "ranOnce",
    Exemption.UNSELECTED: "gone",  # Its labels changed after it was listed.
}


@dataclass(frozen=True)
class Scope:
    """Which resources to plan. An empty field leaves none out."""

    kind: str = ""
    namespace: str = ""
    labels: str = ""


@dataclass
class FleetPlan:
    cluster: str
    groups: list[Group] = field(default_factory=list)
    not_run: dict[str, list[Ref]] = field(default_factory=lambda: {each: [] for each in _REASONS.values()})
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # Each is about a whole kind that was not planned.

    @property
    def has_failures(self) -> bool:
        return bool(self.failures) or any(group.plan["failures"] for group in self.groups)

    @property
    def has_changes(self) -> bool:
        return any(group.plan["changes"] for group in self.groups)


async def plan_fleet(
    settings: Settings, project: Project, scope: Scope, timeout: float | None, progress: Progress
) -> FleetPlan:
    async with build_manager(settings, project.watches(), transport=Overlay) as manager:
        watches = [watch for watch in project.watches() if watch.steps]
        try:
            if scope.kind:
                inputs = Inputs(manager.runtime.client, project, scope.namespace, Masker())
                watches = [await inputs.watch_of(scope.kind)]
            limited = [replace(watch, timeout=timeout or watch.timeout) for watch in watches]
            return await _Survey(manager, scope, progress).run(limited)
        except KubeError as error:
            raise UserError(str(error)) from error


class _Survey:
    def __init__(self, manager: Manager, scope: Scope, progress: Progress) -> None:
        self._manager = manager
        self._runtime = manager.runtime
        self._scope = scope
        self._progress = progress
        self._cluster = KeptDocuments(manager.runtime.connection)
        self._schemas: dict[str, Obj] = {}
        self._fleet = FleetPlan(manager.runtime.connection.credentials.server)
        self._grouping = Grouping()
        self._done = self._total = 0

    async def run(self, watches: list[Watch]) -> FleetPlan:
        fleet = self._fleet
        # Only names are listed, and all at once: a list that was read between runs would expire.
        listed = [(watch, refs) for watch in watches if (refs := await self._list(watch))]
        self._total = sum(len(refs) for _, refs in listed)
        for watch, refs in listed:
            self._progress(self._done, self._total)
            await self._plan_kind(watch, refs)
        fleet.groups = self._grouping.groups()
        fleet.notes = list(dict.fromkeys(fleet.notes))
        for refs in fleet.not_run.values():
            refs.sort()
        return fleet

    async def _list(self, watch: Watch) -> list[Ref]:
        client, scope, fleet = self._runtime.client, self._scope, self._fleet
        labels = ",".join(filter(None, (str(watch.selector), scope.labels)))
        try:
            if (
                scope.namespace
                and not scope.kind
                and not (await client.discovery.resource(watch.gvk)).namespaced
            ):
                fleet.notes.append(f"{watch.gvk} is cluster-scoped, so --namespace leaves it out.")
                return []
            pages = client.pages(watch.gvk, scope.namespace, labels=labels, metadata_only=True)
            return [Ref.of(item) async for page in pages for item in page["items"]]
        except UnknownKind:
            fleet.notes.append(f"The cluster does not serve {watch.gvk}, so none of that kind is planned.")
        except ApiError as error:
            if error.status == 400 and scope.labels:
                raise UserError(f"the cluster refuses --selector {scope.labels!r}: {error}") from error
            hint = (
                "; try one namespace, with --namespace" if error.status == 403 and not scope.namespace else ""
            )
            fleet.failures.append(f"Cannot list {watch.gvk}: {error}{hint}")
        return []

    async def _plan_kind(self, watch: Watch, refs: list[Ref]) -> None:
        manager = self._manager
        try:
            executor = await manager.executor_for(watch)
        except UserError as error:
            self._fleet.failures.append(
                f"Cannot plan any {watch.gvk}, of which there are {len(refs)}: {error}"
            )
            self._total -= len(refs)
            return
        self._fleet.notes += caveats(watch)
        limit = concurrency_of(watch, manager.settings, manager.capacity)
        waiting = iter(refs)
        async with asyncio.TaskGroup() as workers:
            for _ in range(min(limit, self._runtime.max_concurrent_runs, len(refs))):
                workers.create_task(self._work(watch, executor, waiting))

    async def _work(self, watch: Watch, executor: Executor, waiting: Iterator[Ref]) -> None:
        for ref in waiting:
            mask, started = Masker(), datetime.now(UTC)
            try:
                await self._plan_resource(watch, executor, ref, mask)
            except Exception as error:  # Whatever is wrong with one resource, the others are still planned.
                if not isinstance(error, KubeError | UserError):
                    log.exception("The plan crashed", resource=str(ref))
                failure = mask(f"Cannot be planned: {str(error) or type(error).__name__}")
                plan = Plan(self._fleet.cluster, failures=[failure])
                self._grouping.add(Result(ref, "", Ending.FAILED, plan, (started, started)))
            finally:
                executor.forget(ref)
            self._done += 1
            self._progress(self._done, self._total)

    async def _plan_resource(self, watch: Watch, executor: Executor, ref: Ref, mask: Masker) -> None:
        resource, started = await self._runtime.client.find(ref), datetime.now(UTC)
        if resource is None:
            self._fleet.not_run["gone"].append(ref)
            return
        if reason := exemption(watch, resource):
            self._fleet.not_run[_REASONS[reason]].append(ref)
            return
        overlay = Overlay(self._cluster, self._schemas)
        planner = Planner(self._runtime, overlay, Plan(self._fleet.cluster), mask)
        ending = await planner.run(watch, executor, resource)
        plan = planner.finished()
        plan.notes = [note for note in plan.notes if note not in caveats(watch)]
        uid, is_unready = resource["metadata"]["uid"], has_condition(resource, "Ready", "False")
        self._grouping.add(Result(ref, uid, ending, plan, (started, datetime.now(UTC)), is_unready))
