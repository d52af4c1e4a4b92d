"""Calls an executor once, and turns whatever happens into an Outcome."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from watchkeeper.controller.children.owner_references import repair_seen
from watchkeeper.controller.children.pruning import failed_call, prune
from watchkeeper.controller.decision import decide
from watchkeeper.controller.executor import Executor, Outcome, Run
from watchkeeper.controller.finalizers import held_by
from watchkeeper.controller.metrics import ControllerMetrics
from watchkeeper.controller.record.model import Record
from watchkeeper.controller.record.storage import read_record
from watchkeeper.controller.steps import with_step_named
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import SECRET, Obj
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.ledger import Ledger
from watchkeeper.proxy.ownership import Policy
from watchkeeper.support.durations import format_duration
from watchkeeper.support.errors import UserError

log = structlog.get_logger("controller")

PRUNING = "(prune)"  # The ledger's name for pruning, where it would name a task.
_OWNING = "(ownership)"
_LONG_RUN_SECONDS = 1800.0


def policy_for(watch: Watch, executor: Executor, resource: Obj, *, inject: bool) -> Policy:
    policy = executor.ownership(resource)
    controller = policy.controller or watch.controller_reference
    return policy._replace(
        inject=policy.inject and inject, on_apply=watch.own_on_apply, controller=controller
    )


async def carry_out(
    watch: Watch, executor: Executor, policy: Policy, run: Run, record: Record | None = None
) -> Outcome:
    """Call the executor, then prune and repair owner references. Real runs and plans both use this.

    `record` is given where it may be newer than what is stored on the resource.
    """
    if run.ref.gvk == SECRET:  # The content is given it, and so never reads it through the session.
        run.session.ledger.mask.learn(run.resource)
        await run.session.ledger.mask.prepare()
    if not run.finalizing:
        outcome = await executor.apply(run)
    elif any(name in executor.finalizers for name in held_by(run.resource)):
        outcome = await executor.finalize(run)
    else:
        outcome = Outcome()
    if watch.prune and not executor.prunes_itself and decide(outcome).is_complete:
        run.session.ledger.task = PRUNING
        outcome.doubt = outcome.doubt or failed_call(run)
        try:
            await prune(run, (record or read_record(run.resource)).inventory, outcome.doubt)
        except (KubeError, UserError) as error:
            if not watch.run_once or run.finalizing:
                raise
            # Failing would repeat content that has had its one run.
            log.warning("Pruning did not finish", error=str(error))
            run.record_event("Warning", "NotPruned", f"Pruning did not finish, and waits for a run: {error}")
    if policy.inject and outcome.failure is None and not run.finalizing:
        run.session.ledger.task = _OWNING
        await repair_seen(run, policy)
    return outcome


class _Reminder:
    """Warns now and then of a run that has no timeout.

    A closure that scheduled itself would be a reference cycle, and keep the run's Secret values in memory.
    """

    async def __aenter__(self) -> None:
        self._schedule(_LONG_RUN_SECONDS)

    async def __aexit__(self, *_: object) -> None:
        self._timer.cancel()

    def _schedule(self, age: float) -> None:
        self._timer = asyncio.get_running_loop().call_later(_LONG_RUN_SECONDS, self._remind, age)

    def _remind(self, age: float) -> None:
        log.warning(f"Still running after {format_duration(age)}; set `timeout` to end such runs")
        self._schedule(age + _LONG_RUN_SECONDS)


async def execute(
    call: Callable[[Run], Awaitable[Outcome]], run: Run, timeout: float | None, metrics: ControllerMetrics
) -> Outcome:
    outcome = await outcome_of(call(run), timeout, metrics)
    ledger, outcome.steps = run.session.ledger, run.steps
    unnamed = () if outcome.is_paced else run.steps  # Several reconcilers have named themselves.
    if outcome.failure is not None:
        outcome.failure = with_step_named(ledger.mask(outcome.failure + _missing_rules(ledger)), unnamed)
    if outcome.waiting is not None:
        outcome.waiting = with_step_named(ledger.mask(outcome.waiting), unnamed)
    return outcome


async def outcome_of(work: Awaitable[Outcome], timeout: float | None, metrics: ControllerMetrics) -> Outcome:
    deadline = asyncio.timeout(timeout) if timeout else _Reminder()
    try:
        async with deadline:
            return await work
    except Exception as error:
        has_expired = isinstance(deadline, asyncio.Timeout) and deadline.expired()
        return Outcome(_failure(error, timeout if has_expired else None, metrics))


def _failure(error: Exception, timed_out_after: float | None, metrics: ControllerMetrics) -> str:
    if timed_out_after:
        metrics.timeouts.inc()
        limit = format_duration(timed_out_after)
        return f"The run timed out after {limit} and was ended; if it needs longer, raise `timeout`"
    if isinstance(error, UserError | KubeError | OSError):
        return str(error) or type(error).__name__
    metrics.panics.inc()
    log.exception("The run crashed")
    return f"Unable to run reconciliation: {type(error).__name__}: {error}"


def _missing_rules(ledger: Ledger) -> str:
    verbs: dict[tuple[str, str, str], set[str]] = {}
    for target in ledger.denied:
        verbs.setdefault((target.group, target.resource, target.namespace), set()).add(target.verb)
    return "".join(
        "\nThe operator's role lacks this rule "
        f"{f'in namespace {namespace}' if namespace else 'cluster-wide'}: "
        f'{{apiGroups: ["{group}"], resources: [{resource}], verbs: [{", ".join(sorted(missing))}]}}'
        for (group, resource, namespace), missing in sorted(verbs.items())
    )
