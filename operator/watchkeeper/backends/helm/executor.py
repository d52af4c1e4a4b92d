"""Makes each resource of one kind a Helm release."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

import structlog

from watchkeeper.backends.helm import names
from watchkeeper.backends.helm.annotations import PREFIX
from watchkeeper.backends.helm.objects.repair import DesiredObject, Repair
from watchkeeper.backends.helm.outcome import Failed, ReleaseOutcome, Summary, mark_initialized, mark_outcome
from watchkeeper.backends.helm.release import lookups
from watchkeeper.backends.helm.release.comparison import Inputs
from watchkeeper.backends.helm.release.deployment import Deployer, Failure
from watchkeeper.backends.helm.release.history import History
from watchkeeper.backends.helm.release.removal import Uninstaller, is_in_foreground_deletion
from watchkeeper.backends.helm.release.revision import OBSERVED, Observations
from watchkeeper.backends.helm.source import Source
from watchkeeper.controller.executor import Executor, Outcome, Run
from watchkeeper.controller.queue.causes import Reason
from watchkeeper.controller.status.conditions import Status
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.helm_marks import is_kept_by_helm
from watchkeeper.kube.objects import CRD, Obj, Ref, version_of
from watchkeeper.proxy.ownership import Policy
from watchkeeper.support.errors import UserError

log = structlog.get_logger("helm")

# The key is a namespace and a name. All kinds share the locks, since two may want the same release.
ReleaseLocks = WeakValueDictionary[tuple[str, str], asyncio.Lock]


@dataclass(slots=True)
class Deployed:
    summary: Summary
    objects: list[DesiredObject]
    secret: Ref
    secret_version: int
    observations: Observations
    recorded: str  # The observations as the Secret has them.

    async def is_current(self, run: Run) -> bool:
        """Whatever Helm does to a release, it writes to the deployed revision's Secret."""
        version = run.watched_version(self.secret)
        if version is None and (secret := await run.session.client.find(self.secret)):
            version = version_of(secret)
        return version == self.secret_version

    async def lookups_changed(self, run: Run) -> bool:
        read, objects = self.observations.lookups or {}, self.objects
        return await lookups.have_changed(run, read, lambda ref: any(each.ref == ref for each in objects))

    async def record_observations(self, run: Run) -> None:
        lookups.accept_own_writes(run, self.observations.lookups or {})
        text = self.observations.encoded()
        if text == self.recorded or run.plan:
            return
        # The version makes sure that nobody else's change to the release passes for ours.
        metadata = {"annotations": {OBSERVED: text or None}, "resourceVersion": str(self.secret_version)}
        try:
            secret = await run.session.client.patch(self.secret, {"metadata": metadata})
        except KubeError as error:
            log.warning(f"Cannot annotate {self.secret}, so the next run tries again: {error}")
        else:
            self.secret_version, self.recorded = version_of(secret), text


@dataclass(slots=True)
class LastUpdate:
    """Lets the next run skip Helm and its records. Without it, a run reads the records again."""

    inputs: Inputs
    deployed: Deployed | None
    failure: Failure | None


class HelmExecutor(Executor):
    finalizers = (f"{PREFIX}uninstall-release", "uninstall-helm-release")
    prunes_itself = True

    def __init__(self, source: Source, locks: ReleaseLocks) -> None:
        self._source = source
        self._locks = locks
        self._updates: dict[Ref, LastUpdate] = {}

    def sources(self) -> list[Path]:
        return [self._source.chart.path]

    def ownership(self, resource: Obj) -> Policy:
        # Garbage collection would at once delete a hook with such an owner, so we delete hooks ourselves.
        in_foreground = is_in_foreground_deletion(resource)
        return Policy(
            adopt=True,
            controller=True,
            owned_by=False,  # A repair adopts whatever the release lists.
            content_deletes=False,
            labels={f"{PREFIX}chart": self._source.chart.facts.name},
            outlives_owner=lambda obj: in_foreground or is_kept_by_helm(obj) or obj.get("kind") == CRD.kind,
        )

    async def apply(self, run: Run) -> Outcome:
        spec = run.resource.get("spec")
        if not isinstance(spec, dict):
            fault = "is missing" if spec is None else "is not a map"
            return ReleaseOutcome(
                f"The spec {fault}; it holds the chart's values, and `spec: {{}}` takes the defaults",
                permanent=True,
            )
        values = self._source.values(spec)
        inputs = await self._source.inputs(run, values)
        update = self._updates.get(run.ref)
        if update is None or not await self._is_still_valid(run, update, inputs):
            self._updates.pop(run.ref, None)
            update = await self._update(run, values, inputs, update.deployed if update else None)
            if not run.plan:
                self._updates[run.ref] = update

        failure, deployed = update.failure, update.deployed
        if deployed:
            try:
                repair = Repair(run, deployed.summary.name)
                await repair.repair(deployed.objects, deployed.observations.finished_jobs)
            except UserError as error:
                failure = failure or Failure(Failed.RECONCILE, str(error))
            await deployed.record_observations(run)
        summary = deployed.summary if deployed else None
        if failure is None:
            return ReleaseOutcome(deployed=summary)
        return ReleaseOutcome(failure.message, failed=failure.step, deployed=summary)

    async def finalize(self, run: Run) -> Outcome:
        self._updates.pop(run.ref, None)
        if isinstance(spec := run.resource.get("spec"), dict):
            self._source.hide_credentials(run, self._source.values(spec))
        try:
            async with self._locked_history(run) as history:
                return await Uninstaller(self._source, history).uninstall()
        except (UserError, KubeError) as error:
            return ReleaseOutcome(str(error), failed=Failed.UNINSTALL)

    def mark_started(self, status: Status) -> None:
        mark_initialized(status)

    def mark_finished(self, status: Status, outcome: Outcome) -> None:
        ours = outcome if isinstance(outcome, ReleaseOutcome) else ReleaseOutcome(outcome.failure)
        mark_outcome(status, ours)

    def forget(self, ref: Ref) -> None:
        self._updates.pop(ref, None)

    async def _is_still_valid(self, run: Run, update: LastUpdate, inputs: Inputs) -> bool:
        if update.inputs != inputs:
            return False
        # A child's change calls for a repair. It is no reason to render, nor to cut a back-off short.
        only_children = {each.reason for each in run.causes} <= {Reason.CHILD_CHANGED, Reason.CHILD_DELETED}
        if not only_children and (update.failure or self._source.options.dry_run_option == "server"):
            return False
        if update.deployed is None:
            return True
        if not update.failure and await update.deployed.lookups_changed(run):
            return False
        return await update.deployed.is_current(run)

    async def _update(self, run: Run, values: Obj, inputs: Inputs, earlier: Deployed | None) -> LastUpdate:
        async with self._locked_history(run) as history:
            deployer = Deployer(self._source, history, values, inputs)
            release, failure = await deployer.update()
        ledger = run.session.ledger
        if failure:  # Mask it now, since a later run may repeat it without having seen the Secrets.
            failure = Failure(failure.step, ledger.mask(failure.message))
        if release is None:
            return LastUpdate(inputs, None, failure)
        seen = ledger.objects.get(release.secret)
        summary = Summary.of(release, ledger.mask)
        known = earlier.objects if earlier else ()
        objects, unserved = await Repair(run, release.name).desired(release, known)
        if unserved and not failure:
            failure = Failure(
                Failed.RECONCILE,
                f"The release has {', '.join(sorted(map(str, unserved)))}, which the cluster does not serve; "
                "move the chart to an API version that is served, or install the CRD",
            )
        secret = seen.obj if seen else None
        observations = Observations.stored_on(secret) if secret else Observations()
        recorded = observations.encoded()
        if earlier and earlier.secret == release.secret and earlier.objects == objects:
            observations.finished_jobs |= earlier.observations.finished_jobs  # They may not be recorded yet.
        if not deployer.looks_up or (deployer.looked_up is not None and not failure):
            observations.lookups = deployer.looked_up
        version = version_of(secret) if secret else 0
        deployed = Deployed(summary, objects, release.secret, version, observations, recorded)
        return LastUpdate(inputs, deployed, failure)

    @asynccontextmanager
    async def _locked_history(self, run: Run) -> AsyncIterator[History]:
        name = names.wanted_name(self._source.options.release_name, run.ref)
        async with self._locks.setdefault((names.namespace_of(run.ref), name), asyncio.Lock()):
            yield await History.find(run, name)
