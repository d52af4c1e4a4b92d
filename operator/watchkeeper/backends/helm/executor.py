"""Makes each resource of one kind a Helm release."""

import time
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from watchkeeper.backends.helm import names, ownership
from watchkeeper.backends.helm.chart import overrides
from watchkeeper.backends.helm.objects.repair import Repair
from watchkeeper.backends.helm.outcome import Failed, ReleaseOutcome, mark_initialized, mark_outcome
from watchkeeper.backends.helm.release import trial, verdict
from watchkeeper.backends.helm.release.comparison import Inputs
from watchkeeper.backends.helm.release.deployed import Deployed
from watchkeeper.backends.helm.release.deployment import Deployer, Failure
from watchkeeper.backends.helm.release.finding import ReleaseLocks, locked_history
from watchkeeper.backends.helm.release.history import History
from watchkeeper.backends.helm.release.removal import Uninstaller
from watchkeeper.backends.helm.release.trial import Standing
from watchkeeper.backends.helm.source import Source
from watchkeeper.backends.helm.wanted import Wanted
from watchkeeper.controller.children.health import with_reason_shown
from watchkeeper.controller.evaluation import Evaluator, MissingInput
from watchkeeper.controller.executor import Executor, Outcome, Run
from watchkeeper.controller.queue.causes import OF_CHILDREN
from watchkeeper.controller.status.conditions import Status
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import Obj, Ref
from watchkeeper.project.expressions import ExpressionError
from watchkeeper.proxy.ownership import Policy
from watchkeeper.support.durations import format_duration
from watchkeeper.support.errors import UserError, abridged

_PROBLEMS_NAMED = 10


@dataclass(slots=True)
class LastUpdate:
    """Lets the next run skip Helm and its records. Without it, a run reads the records again."""

    inputs: Inputs
    namespace: str
    deployed: Deployed | None
    failure: Failure | None


class HelmExecutor(Executor):
    finalizers = ownership.FINALIZERS
    prunes_itself = True

    def __init__(self, source: Source, locks: ReleaseLocks) -> None:
        self._source = source
        self._options = source.options
        self._locks = locks
        self._updates: dict[Ref, LastUpdate] = {}

    def sources(self) -> list[Path]:
        return [chart.path for chart in self._source.charts.folders.values()]

    def variables(self) -> list[str]:
        return overrides.variables_in(self._options.override_values.values())

    def ownership(self, resource: Obj) -> Policy:
        return ownership.policy_for(resource)

    async def apply(self, run: Run) -> Outcome:
        spec = run.resource.get("spec")
        if self._options.values is None and not isinstance(spec, dict):
            fault = "is missing" if spec is None else "is not a map"
            return ReleaseOutcome(
                f"The spec {fault}; it holds the chart's values, and `spec: {{}}` takes the defaults",
                permanent=True,
            )
        try:
            wanted = await self._source.wanted(run)
        except (MissingInput, ExpressionError) as error:
            if (last := self._updates.get(run.ref)) and last.deployed and await last.deployed.is_current(run):
                await self._repair(run, last.deployed)  # What is deployed is still looked after.
            return Outcome(waiting=str(error)) if isinstance(error, MissingInput) else Outcome(str(error))
        ownership.label_with(wanted.chart.facts.name, run)
        inputs = await self._source.inputs(run, wanted)
        update = self._updates.get(run.ref)
        if update is None or not await self._is_still_valid(run, update, wanted, inputs):
            update = await self._update(run, wanted, inputs)
        outcome = await self._outcome(run, update)
        if update.deployed and outcome.failure is None and self._options.waits and not run.plan:
            try:
                if await self._judge(run, wanted, update.deployed, outcome):
                    return await self._outcome(run, await self._update(run, wanted, update.inputs))
            except (UserError, KubeError) as error:
                outcome.failure = str(error)
        return outcome

    async def finalize(self, run: Run) -> Outcome:
        self._updates.pop(run.ref, None)
        namespace, wanted = names.namespace_of(run.ref), None
        # What the expressions read may be gone by now. Then the status says where the release is.
        with suppress(MissingInput, ExpressionError, KubeError):
            namespace = await self._source.namespace(run, Evaluator(run))
            wanted = await self._source.wanted(run)
            self._source.hide_credentials(run, wanted.values)
            ownership.label_with(wanted.chart.facts.name, run)
        chart_name = wanted.chart.facts.name if wanted else None
        try:
            async with locked_history(run, self._source.claim, namespace, chart_name, self._locks) as history:
                commands = self._source.commands(run, history.id)
                return await Uninstaller(history, commands, self._source.watch.timeout, wanted).uninstall()
        except (UserError, KubeError) as error:
            return ReleaseOutcome(str(error), failed=Failed.UNINSTALL)

    def mark_started(self, status: Status) -> None:
        mark_initialized(status)

    def mark_finished(self, status: Status, outcome: Outcome) -> None:
        ours = outcome if isinstance(outcome, ReleaseOutcome) else ReleaseOutcome(outcome.failure)
        mark_outcome(status, ours, self._source.claim.step, is_first=self._source.claim.is_first)

    def forget(self, ref: Ref) -> None:
        self._updates.pop(ref, None)
        self._source.patcher.forget(ref)

    async def _outcome(self, run: Run, update: LastUpdate) -> ReleaseOutcome:
        outcome, failure = ReleaseOutcome(), update.failure
        if deployed := update.deployed:
            outcome.deployed, outcome.output = deployed.summary, deployed.summary.facts
            unrepaired = await self._repair(run, deployed)
            failure = failure or unrepaired
        if failure:
            outcome.failure, outcome.failed = failure.message, failure.reason
            outcome.permanent = outcome.reopens = failure.is_final  # So its objects are still repaired.
        return outcome

    async def _repair(self, run: Run, deployed: Deployed) -> Failure | None:
        failure, repair = None, Repair(run, deployed.summary.id, self._source.watch.drift_detection)
        try:
            await repair.repair(deployed.objects, deployed.observations.finished_jobs)
        except UserError as error:
            failure = Failure(Failed.RECONCILE, str(error))
        await deployed.record_observations(run)
        return failure

    async def _judge(self, run: Run, wanted: Wanted, deployed: Deployed, outcome: Outcome) -> bool:
        """Make the outcome wait while the release is not up. Tell whether its trial has ended."""
        is_pending, limit = deployed.trial.standing is Standing.PENDING, self._options.wait_seconds
        problems = await verdict.problems_of(run, deployed.objects, trusts_watch=not is_pending)
        # Only an upgrade has a deadline, since there is nothing better to do with any other release.
        left = deployed.deployed_at + limit - time.time() if is_pending and deployed.trial.fallback else None
        if problems and (left is None or left > 0):
            listed = "; ".join(abridged(problems, _PROBLEMS_NAMED))
            outcome.waiting = f"Waiting for the release {deployed.summary.id.name} to come up: {listed}"
            outcome.requeue_after = left
            return False
        if not is_pending:
            return False
        async with self._locked(run, wanted) as history:
            revision, failure = history.last_good, None
            if revision is None or revision.ref != deployed.secret:
                raise UserError(
                    f"somebody else changed the release {history.id.name} while it was being judged"
                )
            if problems:
                lines = [with_reason_shown(line, Status.of(run.resource)) for line in problems]
                listed = "; ".join(abridged(lines, _PROBLEMS_NAMED))
                failure = f"did not come up within {format_duration(limit)}: {listed}"
            elif self._options.test:
                failure = await verdict.run_tests(
                    history, revision, self._source.commands(run, history.id), limit
                )
            await verdict.record(history, revision, failure, trial.terms_of(self._options, run.resource))
        return True

    async def _is_still_valid(self, run: Run, update: LastUpdate, wanted: Wanted, inputs: Inputs) -> bool:
        if (update.inputs, update.namespace) != (inputs, wanted.namespace):
            return False
        # A child's change calls for a repair. It is no reason to render, nor to cut a back-off short.
        only_children = {each.reason for each in run.causes} <= OF_CHILDREN
        if not only_children and (update.failure or self._options.dry_run_option == "server"):
            return False
        if update.deployed is None:
            return True
        if not update.failure and await update.deployed.lookups_changed(run):
            return False
        return await update.deployed.is_current(run)

    async def _update(self, run: Run, wanted: Wanted, inputs: Inputs) -> LastUpdate:
        last = self._updates.pop(run.ref, None)
        async with self._locked(run, wanted) as history:
            deployer = Deployer(self._source, history, wanted, inputs)
            release, failure = await deployer.update()
        if failure:  # Mask it now, since a later run may repeat it without having seen the Secrets.
            failure = replace(failure, message=run.session.ledger.mask(failure.message))
        update = LastUpdate(deployer.inputs, wanted.namespace, None, failure)
        if release:
            repair = Repair(run, release.id, self._source.watch.drift_detection)
            earlier = last.deployed if last else None
            objects, unserved = await repair.desired(release, earlier.objects if earlier else ())
            if unserved and not failure:
                update.failure = Failure(
                    Failed.RECONCILE,
                    f"The release has {', '.join(sorted(map(str, unserved)))}, which the cluster does not "
                    "serve; move the chart to an API version that is served, or install the CRD",
                )
            update.deployed = Deployed.of(
                run, release, objects, earlier, is_step=bool(self._source.claim.step)
            )
            if not deployer.looks_up or (deployer.looked_up is not None and not update.failure):
                update.deployed.observations.lookups = deployer.looked_up
        if not run.plan:
            self._updates[run.ref] = update
        return update

    def _locked(self, run: Run, wanted: Wanted) -> AbstractAsyncContextManager[History]:
        return locked_history(run, self._source.claim, wanted.namespace, wanted.chart.facts.name, self._locks)
