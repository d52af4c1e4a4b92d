"""Looks after a resource's releases where no step does: their step is gone, or waits for a rollout."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from watchkeeper.backends.helm import ownership
from watchkeeper.backends.helm.binary import Helm
from watchkeeper.backends.helm.commands import Commands
from watchkeeper.backends.helm.objects.repair import Repair
from watchkeeper.backends.helm.outcome import mark_swept, reports_steps
from watchkeeper.backends.helm.release.deployed import Deployed
from watchkeeper.backends.helm.release.finding import ReleaseLocks, nominated
from watchkeeper.backends.helm.release.history import History
from watchkeeper.backends.helm.release.removal import Uninstaller
from watchkeeper.controller.executor import Outcome, Run
from watchkeeper.controller.finalizers import held_by
from watchkeeper.controller.status.conditions import Status
from watchkeeper.controller.steps import Sweeper
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import Obj, Ref
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.ownership import Policy
from watchkeeper.support.errors import UserError


@dataclass
class _Swept(Outcome):
    """No release is left but those of the entry's steps."""


class ReleaseSweeper(Sweeper):
    finalizers = ownership.FINALIZERS

    def __init__(
        self, watch: Watch, steps: Sequence[str], helm: Callable[[], Awaitable[Helm]], locks: ReleaseLocks
    ) -> None:
        """`steps` are those of the entry that are charts."""
        self._watch = watch
        self._steps = steps
        self._helm = helm
        self._locks = locks
        self._swept: set[Ref] = set()  # Steps change only with the entry, which then gets a new sweeper.

    def ownership(self, resource: Obj) -> Policy:
        return ownership.policy_for(resource)

    def is_due(self, resource: Obj) -> bool:
        # Without a chart of ours or a sign of one, the releases and the finalizer may be another operator's.
        had_steps = bool(self._watch.listed_steps and self._steps) or reports_steps(resource)
        return had_steps and any(name in self.finalizers for name in held_by(resource))

    async def apply(self, run: Run) -> Outcome:
        if run.ref not in self._swept:
            if failure := await self._sweep(run):
                return failure
            self._swept.add(run.ref)
        if not self._steps and not run.finalizing:
            await run.release_finalizers(self.finalizers)
        return _Swept()

    async def finalize(self, run: Run) -> Outcome:
        return await self.apply(run) if self.is_due(run.resource) else Outcome()

    def can_repair(self, resource: Obj) -> bool:
        return bool(self._steps) or self.is_due(resource)

    async def repair(self, run: Run) -> Outcome:
        for history in (await nominated(run, [], of_steps=bool(self._watch.listed_steps))).values():
            # Anything but a deployed revision at the end calls for Helm, and so for the content.
            if history.is_ours and history.revisions[-1].status == "deployed":
                release = await history.release(history.revisions[-1])
                ownership.label_with(release.chart_name, run)
                repair = Repair(run, history.id, self._watch.drift_detection)
                objects, _ = await repair.desired(release, ())
                deployed = Deployed.of(run, release, objects, None, is_step=False)
                await repair.repair(objects, deployed.observations.finished_jobs)
                await deployed.record_observations(run)
        return Outcome()

    def mark_finished(self, status: Status, outcome: Outcome) -> None:
        if isinstance(outcome, _Swept):
            mark_swept(status, self._steps)

    def forget(self, ref: Ref) -> None:
        self._swept.discard(ref)

    async def _sweep(self, run: Run) -> Outcome | None:
        for history in (await nominated(run, [], of_steps=True)).values():
            if history.is_ours and history.step and history.step not in self._steps:
                try:
                    outcome = await self._uninstall(history)
                except (UserError, KubeError) as error:
                    return Outcome(
                        f"Cannot uninstall the release {history.id.name}, whose step is gone: {error}"
                    )
                if outcome.waiting:
                    return Outcome(waiting=outcome.waiting, requeue_after=outcome.requeue_after)
        return None

    async def _uninstall(self, history: History) -> Outcome:
        commands = Commands(await self._helm(), history.run, history.id)
        async with self._locks.setdefault(history.id, asyncio.Lock()):
            await history.reload()
            return await Uninstaller(history, commands, self._watch.timeout, None).uninstall()
