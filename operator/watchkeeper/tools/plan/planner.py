"""Runs resources' content against the overlay."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum

from watchkeeper.controller import finalizers
from watchkeeper.controller.annotations import PAUSED, is_set
from watchkeeper.controller.decision import Ending, decide
from watchkeeper.controller.execution import carry_out, execute, policy_for
from watchkeeper.controller.executor import Executor, Outcome, Run
from watchkeeper.controller.metrics import ControllerMetrics
from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.controller.record import previous_spec, run_once
from watchkeeper.controller.record.storage import read_record
from watchkeeper.controller.refusals import Refused, checked_timing
from watchkeeper.controller.runtime import Runtime
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import Obj, Ref, is_deleting, labels
from watchkeeper.manager.builder import build_manager
from watchkeeper.manager.settings import Settings
from watchkeeper.project.project import Project
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.ledger import Ledger
from watchkeeper.proxy.masking import Masker
from watchkeeper.proxy.ownership import Owner
from watchkeeper.support import logs
from watchkeeper.support.errors import UserError
from watchkeeper.tools.plan.changes import Plan, changes_in
from watchkeeper.tools.plan.inputs import Inputs
from watchkeeper.tools.plan.overlay import Overlay


async def make_plan(
    settings: Settings, project: Project, subject: str | Sequence[Obj], timeout: float | None
) -> Plan:
    """`subject` is a live resource as KIND/NAME, or objects to apply first."""
    # The manager is never started: no controller runs, and only the planner calls the backends.
    async with build_manager(settings, project.watches(), transport=Overlay) as manager:
        client, credentials = manager.runtime.client, manager.runtime.connection.credentials
        plan, mask = Plan(credentials.server), Masker()
        namespace = settings.namespaces[0] if settings.namespaces else credentials.namespace
        inputs = Inputs(client, project, namespace, mask)
        overlay = client.transport
        assert isinstance(overlay, Overlay)
        planner = Planner(manager.runtime, overlay, plan, mask)
        try:
            found = [await inputs.live(subject)] if isinstance(subject, str) else await inputs.apply(subject)
            for watch, resource in found:
                limited = replace(watch, timeout=timeout or watch.timeout)
                await planner.run(limited, await manager.executor_for(limited), resource)
        except KubeError as error:
            raise UserError(mask(str(error))) from error
        return planner.finished()


class Planner:
    """Makes one plan. Each of its runs sees what the earlier ones wrote."""

    def __init__(self, runtime: Runtime, overlay: Overlay, plan: Plan, mask: Masker) -> None:
        self._runtime = runtime
        self._overlay = overlay
        self._plan = plan
        self._mask = mask
        self._ledgers: list[Ledger] = []

    async def run(self, watch: Watch, executor: Executor, resource: Obj) -> Ending:
        """Run one resource's content, and add to the plan how that went."""
        runtime, plan, mask, owner = self._runtime, self._plan, self._mask, Owner.of(resource)
        plan.resources.append(owner.ref)
        try:
            checked_timing(watch, resource, default_period=0)
        except Refused as error:
            plan.failures.append(f"{owner.ref}: {error}")
            return Ending.REFUSED
        policy = policy_for(watch, executor, resource, inject=runtime.inject_owner)
        async with runtime.proxy.session(owner, policy, interceptor=self._overlay) as session:
            self._ledgers.append(session.ledger)
            session.ledger.mask = mask  # One run may quote the Secret of another.
            mask.keep(owner.ref.name, owner.ref.namespace)
            run = Run(
                resource=resource,
                causes=(Cause(Reason.REQUESTED),),
                session=session,
                write_kubeconfig=functools.partial(runtime.proxy.write_kubeconfig, session),
                record_event=lambda *_: None,
                plan=True,
                previous_spec=previous_spec.for_run(watch, resource, read_record(resource)),
                orphaning=finalizers.is_being_orphaned(resource),
                deselected=_is_finalized_though_it_stays(watch, executor, resource),
            )
            plan.notes += _notes(watch, run)
            call = functools.partial(carry_out, watch, executor, policy)
            with logs.masked_by(mask):
                outcome = await execute(call, run, watch.run_timeout, ControllerMetrics(watch.gvk))
        plan.skipped += outcome.skipped
        if outcome.skipped:
            plan.notes.append("What depends on a skipped task may turn out otherwise in a real run.")
        if outcome.failure is not None:
            plan.failures.append(f"{owner.ref}: {outcome.failure}")
        elif outcome.waiting is not None:
            plan.notes.append(f"{owner.ref} would wait, and a later run may change more: {outcome.waiting}")
        elif outcome.requeue_after is not None:
            plan.notes.append(f"{owner.ref} asks to be run again; that run may change more.")
        if watch.prune and not executor.prunes_itself and outcome.failure is None:
            plan.notes += _pruning_notes(owner.ref, outcome)
        plan.notes += [f"{ref} is not deleted: {reason.removesuffix('.')}." for ref, reason in run.kept]
        return decide(outcome).ending

    def finished(self) -> Plan:
        plan = self._plan
        plan.changes = changes_in(self._overlay.state.values(), self._ledgers, self._mask)
        plan.refused = self._overlay.refused
        for texts in (plan.skipped, plan.refused, plan.notes, plan.failures):
            texts[:] = dict.fromkeys(map(self._mask, texts))
        return plan


class Exemption(Enum):
    """Why the operator would not apply its content to a resource. Each value is the note of a plan."""

    DELETING = "{ref} is being deleted, so this is the plan of its finalizer."
    PAUSED = f"{{ref}} is paused: none of this happens until {PAUSED} is removed."
    DESELECTED = "The selector at {location} leaves {ref} out, so this is the plan of its finalizer."
    UNSELECTED = "The selector at {location} leaves {ref} out, so the operator would not run it."
    RAN_ONCE = "{ref} has had its one run (`runOnce`), so the operator would not run it again."


def exemption(watch: Watch, resource: Obj) -> Exemption | None:
    if is_deleting(resource):
        return Exemption.DELETING
    if is_set(resource, PAUSED):
        return Exemption.PAUSED
    if not watch.selector.matches(labels(resource)):
        return Exemption.UNSELECTED
    if watch.run_once and run_once.standing(resource, read_record(resource)) is not run_once.Standing.DUE:
        return Exemption.RAN_ONCE
    return None


def caveats(watch: Watch) -> list[str]:
    return [each.plan_caveat for each in watch.backends if each.plan_caveat]


def _pruning_notes(ref: Ref, outcome: Outcome) -> list[str]:
    reason = outcome.doubt if decide(outcome).is_complete else "the run asks to be run again"
    return [f"Pruning is held back for {ref}: {reason.removesuffix('.')}."] if reason else []


def _is_finalized_though_it_stays(watch: Watch, executor: Executor, resource: Obj) -> bool:
    ours = finalizers.Finalizers(watch.selector, (), executor.finalizers, prunes=watch.prune)
    return watch.is_deselected(resource) and not is_set(resource, PAUSED) and bool(ours.claims(resource))


def _notes(watch: Watch, run: Run) -> list[str]:
    reason = Exemption.DESELECTED if run.deselected else exemption(watch, run.resource)
    own = [reason.value.format(ref=run.ref, location=watch.location)] if reason else []
    return caveats(watch) + own
