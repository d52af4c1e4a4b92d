"""Runs resources' content against the overlay."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from watchkeeper.controller import finalizers
from watchkeeper.controller.annotations import PAUSED, is_set
from watchkeeper.controller.decision import decide
from watchkeeper.controller.execution import carry_out, execute, policy_for
from watchkeeper.controller.executor import Outcome, Run
from watchkeeper.controller.metrics import ControllerMetrics
from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.controller.record import previous_spec, run_once
from watchkeeper.controller.record.storage import read_record
from watchkeeper.controller.refusals import Refused, checked_timing
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import Obj, Ref, is_deleting, labels
from watchkeeper.manager.builder import build_manager
from watchkeeper.manager.manager import Manager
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
        try:
            found = [await inputs.live(subject)] if isinstance(subject, str) else await inputs.apply(subject)
            ledgers = [
                await _run(manager, replace(watch, timeout=timeout or watch.timeout), resource, plan, mask)
                for watch, resource in found
            ]
        except KubeError as error:
            raise UserError(mask(str(error))) from error
        overlay = client.transport
        assert isinstance(overlay, Overlay)
        plan.changes = changes_in(overlay.state.values(), ledgers, mask)
        plan.refused = overlay.refused
        for texts in (plan.skipped, plan.refused, plan.notes, plan.failures):
            texts[:] = dict.fromkeys(map(mask, texts))
        return plan


async def _run(manager: Manager, watch: Watch, resource: Obj, plan: Plan, mask: Masker) -> Ledger:
    """Run one resource's content, and add to the plan how that went."""
    runtime, owner = manager.runtime, Owner.of(resource)
    try:
        checked_timing(watch, resource, default_period=0)
    except Refused as error:
        plan.resources.append(owner.ref)
        plan.failures.append(f"{owner.ref}: {error}")
        return Ledger()
    executor = await manager.executor_for(watch)
    policy = policy_for(watch, executor, resource, inject=runtime.inject_owner)
    async with runtime.proxy.session(owner, policy) as session:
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
        )
        plan.notes += _notes(watch, resource)
        call = functools.partial(carry_out, watch, executor, policy)
        with logs.masked_by(mask):
            outcome = await execute(call, run, watch.timeout, ControllerMetrics(watch.gvk))
    plan.resources.append(owner.ref)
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
    return session.ledger


def _pruning_notes(ref: Ref, outcome: Outcome) -> list[str]:
    reason = outcome.doubt if decide(outcome).is_complete else "the run asks to be run again"
    return [f"Pruning is held back for {ref}: {reason.removesuffix('.')}."] if reason else []


def _notes(watch: Watch, resource: Obj) -> list[str]:
    ref, notes = Ref.of(resource), [each.plan_caveat for each in watch.backends if each.plan_caveat]
    if is_deleting(resource):
        notes.append(f"{ref} is being deleted, so this is the plan of its finalizer.")
    elif is_set(resource, PAUSED):
        notes.append(f"{ref} is paused: none of this happens until {PAUSED} is removed.")
    elif not watch.selector.matches(labels(resource)):
        notes.append(f"The selector at {watch.location} leaves {ref} out, so the operator would not run it.")
    elif watch.run_once and run_once.standing(resource, read_record(resource)) is not run_once.Standing.DUE:
        notes.append(f"{ref} has had its one run (`runOnce`), so the operator would not run it again.")
    return notes
