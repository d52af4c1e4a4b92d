"""The controller of one entry of watches.yaml: it watches the resources and decides when each runs."""

import asyncio
import contextvars
import functools
import random
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import suppress
from typing import Any

import structlog

from watchkeeper.controller.annotations import PAUSED, RESUME_ROLLOUT, is_set
from watchkeeper.controller.children.dependents import Dependents
from watchkeeper.controller.children.recall import Recall
from watchkeeper.controller.decision import Decision, Result, decide
from watchkeeper.controller.executor import Executor, Outcome
from watchkeeper.controller.finalizers import held_by, is_being_orphaned
from watchkeeper.controller.metrics import ControllerMetrics, Outlook
from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.controller.queue.debouncer import Debouncer
from watchkeeper.controller.queue.mapping import mapped_kind
from watchkeeper.controller.queue.predicates import (
    cause_of_change,
    cause_on_first_sight,
    is_superseded,
    wake_up_call,
)
from watchkeeper.controller.queue.screening import Generations, Screen
from watchkeeper.controller.queue.work_queue import Work
from watchkeeper.controller.reconciler import Reconciler
from watchkeeper.controller.record import progress, restart, schedule
from watchkeeper.controller.record.storage import read_record
from watchkeeper.controller.record.writer import lost_record
from watchkeeper.controller.resource_daemons import ResourceDaemons
from watchkeeper.controller.resources import Resources
from watchkeeper.controller.rollout.standing import Stage
from watchkeeper.controller.rollout.waves import Wave
from watchkeeper.controller.runtime import Runtime
from watchkeeper.controller.state import ResourceState
from watchkeeper.controller.status.writer import ResourceGone
from watchkeeper.controller.triggers import Triggers
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import Obj, Ref, annotations, is_deleting, labels, version_of
from watchkeeper.kube.workloads import has_health
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.ownership import Owner

log = structlog.get_logger("controller")

# A timer stands still while the machine sleeps, and ignores a clock that is set.
_LONGEST_ALARM_SECONDS = 60.0
_CAUSES_HELD = 64
_WRITES_KEPT = 8
_NEXT_OFFER_SECONDS = 1.0


class Controller:
    def __init__(
        self, watch: Watch, executor: Executor, runtime: Runtime, *, period: float, limit: int
    ) -> None:
        self.watch = watch
        self._executor = executor
        self._runtime = runtime
        self._metrics = ControllerMetrics(watch.gvk)
        self._repairs = Debouncer(self._catch_up, longest_retry=60.0)
        self._reconciler = Reconciler(
            watch, executor, runtime, self._metrics, self._remember, self._repairs.mark, period
        )
        self.roster = self._reconciler.turns.roster if self._reconciler.turns else None
        # A trigger function that is given the resources may decide for one by what the others say.
        needs_all = any(kind.reads_resources for kind in executor.mapped_kinds)
        self.resources = Resources(
            watch.gvk, runtime, self._is_ours, self._on_change, self.roster, keeps_all=needs_all
        )
        self._states: dict[Ref, ResourceState] = {}
        self._held: dict[Ref, list[Cause]] = {}  # Causes that came during a run, and may be its own writes.
        self._status_kinds = executor.status_kinds | {t.gvk for t in watch.triggers if t.child_status}
        mapped = [mapped_kind(trigger) for trigger in watch.triggers if not trigger.child_status]
        self._triggers = Triggers(
            [*mapped, *executor.mapped_kinds], runtime, self.resources.__iter__, self._on_mapped
        )
        self._screen = Screen(executor.predicates, self._enqueue_unless_own, self._on_spared)
        self.daemons = ResourceDaemons(watch, executor, runtime, self.get, self._reconciler.turns)
        self._tasks: list[asyncio.Task[None]] = []
        self._limit = limit
        self._reloaded = False
        self._health = Debouncer(self._report_health, longest_retry=5.0)
        # A halt changes the condition of thousands, which must not hold up the health of any.
        self._notices = Debouncer(self._report_health, longest_retry=60.0)

    def start(self, *, reloaded: bool = False) -> None:
        self._reloaded = reloaded
        self._runtime.scheduler.register(self.watch.gvk, self._limit, self._work)
        self._runtime.run_requests[self.watch.gvk] = self._on_request
        self._spawn(self._health.run(), "health of")
        self._spawn(self._repairs.run(), "records of")
        self._spawn(self.resources.open(), "find")
        self._spawn(self._triggers.run(), "triggers of")
        self._spawn(self._screen.run(), "predicates of")
        if self.roster:
            self._spawn(self._notices.run(), "conditions of")
            self._spawn(self.roster.run(self.resources.is_listed, self._on_wave), "rollout of")

    async def stop(self, grace: float) -> None:
        """Stop for good, so that another controller can take the kind."""
        for task in self._tasks:
            task.cancel()
        await self.daemons.close()
        refs = self.refs()
        self.resources.close()
        await self._runtime.scheduler.end_runs(lambda ref: ref.gvk == self.watch.gvk, grace)
        for ref in refs:
            self._forget(ref)

    def refs(self) -> list[Ref]:
        return self.resources.refs()

    def get(self, ref: Ref) -> Obj | None:
        return self.resources.get(ref)

    def outlooks(self) -> Iterator[Outlook]:
        """Yield what each resource waits for, and when it runs next."""
        for ref, state in list(self._states.items()):
            times = [(at.timestamp(), Reason.SCHEDULE)] if (at := schedule.next_time(state.schedule)) else []
            if timer := self._runtime.scheduler.queue.timer_of(ref):
                times.append((time.time() + timer[0], timer[1].reason))
            yield Outlook(ref, state.progress.waiting, state.progress.since, min(times, default=None))

    def take_over(self, ref: Ref) -> None:
        """Go on with a resource that another replica has been looking after."""
        if resource := self.get(ref):
            self._resume(resource, cause_on_first_sight(self.watch, resource))

    def hand_over(self, ref: Ref) -> None:
        """Drop what is kept for a resource that another replica looks after now. End its run first."""
        self._runtime.scheduler.queue.discard(ref)
        self.daemons.stop(ref)
        if state := self._states.pop(ref, None):
            state.close()
        self._executor.forget(ref)
        if not self.resources.keeps(ref):
            self.resources.drop(ref)
            self._metrics.resource_gone(ref)

    def enqueue(self, ref: Ref, cause: Cause, after: float = 0.0) -> None:
        """Ask for a run. Another replica's resource is skipped: a takeover finds what has changed."""
        if ref in self.resources and self._holds(ref):
            self._metrics.adds.inc()
            self._runtime.scheduler.add(ref, cause, after)

    def _spawn(self, work: Coroutine[Any, Any, None], name: str) -> None:
        self._tasks.append(self._runtime.tasks.spawn(work, f"{name} {self.watch.gvk}"))

    def _is_ours(self, resource: Obj) -> bool:
        """A resource that has left the selector is still ours to finalize, or it could never go."""
        if self.watch.selector.matches(labels(resource)):
            return True
        is_due = is_deleting(resource) or (self.watch.finalize_on_deselect and not is_set(resource, PAUSED))
        return is_due and bool(self._reconciler.finalizers.claims(resource))

    def _remember(self, before: Obj, written: Obj) -> None:
        ref = Ref.of(written)
        cached = self.get(ref) if any(self._executor.predicates) else None
        # If our copy is older than `before`, the change that we are about to see has others' edits too.
        if cached and version_of(cached) >= version_of(before) and (state := self._states.get(ref)):
            state.written_versions = (*state.written_versions[-_WRITES_KEPT:], version_of(written))
        self.resources.remember(written)

    def _on_change(self, old: Obj | None, new: Obj | None, listed: bool) -> None:
        if old and is_superseded(old, new):
            state = self._states.get(Ref.of(old))
            if state and state.superseded:
                state.superseded.set()
        if old and self._executor.daemons:
            self.daemons.notice(old, new)
        if new is None:
            if old and (ref := Ref.of(old)) not in self._held:
                self._forget(ref)
            return
        if old is None or old["metadata"]["uid"] != new["metadata"]["uid"]:
            self._metrics.resource_seen(new)
        else:
            if state := self._states.get(Ref.of(new)):
                state.notice(new)
            self._notice_losses(old, new)
            self._notice_late_run(old, new)
            if (turns := self._reconciler.turns) and self._holds(Ref.of(new)):
                turns.narrate(old, new)
                if RESUME_ROLLOUT in annotations(new):
                    self._health.mark(Ref.of(new))
            for listener in self._runtime.resource_listeners:
                listener(old, new)
        if is_being_orphaned(new):  # The garbage collector takes that finalizer off within moments.
            self._state_of(new).orphaning = True
        cause = cause_of_change(self.watch, old, new, listed=listed)
        if old and not self.watch.finalizes(new) and self._screen.takes(old, new, cause):
            cause = None
        if cause:
            if self._reloaded and cause.reason is Reason.STARTUP:
                cause = Cause(Reason.RELOADED)
            if old is None and listed:
                self._resume(new, cause)
            else:
                self._enqueue_unless_own(Ref.of(new), cause)
        elif old and (cause := wake_up_call(old, new)):
            self._enqueue_unless_own(Ref.of(new), cause)

    def _resume(self, resource: Obj, cause: Cause) -> None:
        """Follow what the record names. A mere re-check waits for that, which may show a change."""
        ref = Ref.of(resource)
        if not self._holds(ref):
            return
        dependents = self._state_of(resource).dependents

        def enqueue_unless_run() -> None:
            if not dependents.started_at:
                self.enqueue(ref, cause)

        # A change may have got a worker already, whose run has yet to begin.
        recheck = functools.partial(self._runtime.scheduler.once_free, ref, enqueue_unless_run)

        if not cause.is_recheck:
            self._recall(resource)
            self.enqueue(ref, cause)
        elif self.watch.run_on_start == "changed":
            self._recall(resource, functools.partial(self._triggers.once_listed, recheck))
        else:
            self._recall(resource, recheck)

    def _recall(self, resource: Obj, then: Callable[[], None] = lambda: None) -> None:
        ref, state = Ref.of(resource), self._state_of(resource)
        if state.recall or self.watch.finalizes(resource):
            then()
            return

        def recalled() -> None:
            if any(has_health(each.gvk) for each in state.dependents.tracked) or self.roster:
                self._health.mark(ref)
            then()
            self._offer_turn(ref)

        state.recall = Recall(state.dependents, functools.partial(self.enqueue, ref))
        state.recall.start(state.pending.record(resource).history, self._runtime.lookups, recalled)

    def _on_wave(self, old: Wave, new: Wave) -> None:
        for ref in sorted(new.turns - old.turns):
            self._offer_turn(ref)
        for ref in old.halting ^ new.halting:
            self._health.mark(ref)
        if self.roster and bool(old.halting) != bool(new.halting):
            for ref in filter(self._states.__contains__, self.roster.pending()):
                self._notices.mark(ref)

    def _offer_turn(self, ref: Ref, after: float = 0.0) -> None:
        """The roster lags behind this replica's own runs, so the resource itself is asked too."""
        turns, state = self._reconciler.turns, self._states.get(ref)
        if turns and state and ref in turns.roster.wave.turns and ref not in self._held:
            resource = self.get(ref)
            is_pending = resource and turns.standing(resource, state).stage is Stage.PENDING
            if resource and is_pending and not self.watch.finalizes(resource):
                self.enqueue(ref, Cause(Reason.ROLLOUT), after)

    def _notice_losses(self, old: Obj, new: Obj) -> None:
        """`kubectl replace` drops every finalizer and annotation that its file lacks."""
        lost = lost_record(old, new)
        dropped = set(held_by(old)).difference(held_by(new)).intersection(self._reconciler.finalizers.wanted)
        if (lost or (dropped and not self.watch.finalizes(new))) and self._holds(Ref.of(new)):
            state = self._state_of(new)
            if lost:
                state.pending.restore(old)
            self._repairs.mark(Ref.of(new))

    def _notice_late_run(self, old: Obj, new: Obj) -> None:
        """A watch that lags may have shown us an older record than the one that the last holder left."""
        state = self._states.get(ref := Ref.of(new))
        if state and state.recall and not state.dependents.started_at:
            before, after = (read_record(each).history.runs for each in (old, new))
            if before and after and before != after:
                state.recall.is_sure = False
                self.enqueue(ref, Cause(Reason.STARTUP))

    def _on_mapped(self, namespace: str, name: str, cause: Cause) -> None:
        exact = [Ref(self.watch.gvk, scope, name) for scope in {namespace, ""}]
        for ref in exact if namespace else [ref for ref in self.refs() if ref.name == name]:
            # A trigger's first list matters only to a run that has begun before it.
            if not cause.is_recheck or ((state := self._states.get(ref)) and state.dependents.started_at):
                self._enqueue_unless_own(ref, cause)

    def _on_spared(self, ref: Ref, generations: Generations) -> None:
        if state := self._states.get(ref):
            state.spared = state.spared.then(generations) if state.spared else generations
            self._health.mark(ref)
        else:
            self.enqueue(ref, Cause(Reason.UPDATED))

    def _on_request(self, ref: Ref) -> None:
        if ref.name:
            self._on_mapped(ref.namespace, ref.name, Cause(Reason.TRIGGER))
            return
        for each in self.refs():
            if not each.namespace or ref.namespace in ("", each.namespace):
                self.enqueue(each, Cause(Reason.TRIGGER))

    def _enqueue_unless_own(self, ref: Ref, cause: Cause) -> None:
        held, state = self._held.get(ref), self._states.get(ref)
        if cause.version and held is not None and len(held) < _CAUSES_HELD:
            held.append(cause)  # Only the finished run's ledger can tell whether it wrote this.
        elif cause.reason is Reason.READ_CHANGED and not (state and state.dependents.wait):
            return  # The resource's own labels and annotations matter only while it waits.
        elif not (state and state.wrote(cause)):
            self.enqueue(ref, cause)

    def _forget(self, ref: Ref) -> None:
        self.hand_over(ref)
        self._metrics.resource_gone(ref)

    async def _work(self, work: Work) -> None:
        ref, started = work.ref, time.monotonic()
        resource = self.get(ref)
        if resource is None:
            return
        structlog.contextvars.bind_contextvars(kind=ref.gvk.kind, namespace=ref.namespace, name=ref.name)
        self._metrics.dequeued(work)
        state = self._state_of(resource)
        resource = state.as_written or resource
        self._recall(resource)
        self._held[ref], state.superseded = [], asyncio.Event()
        state.triggers = self._triggers.stamp(ref)
        state.cancel_alarm()
        try:
            self._plan_next(ref, await self._reconcile(work, resource, state))
            self._set_alarm(ref, state)
            self._tend_daemons(resource, state)
        finally:
            state.superseded = None
            if state.as_written and (cached := self.get(ref)):
                state.notice(cached)
            for cause in self._held.pop(ref):
                self._enqueue_unless_own(ref, cause)
            if ref not in self.resources:
                self._forget(ref)
            elif state.health_is_due or self.roster:
                self._health.mark(ref)
                self._offer_turn(ref, _NEXT_OFFER_SECONDS * random.uniform(1, 2))
            self._metrics.work_seconds.observe(time.monotonic() - started)

    async def _reconcile(self, work: Work, resource: Obj, state: ResourceState) -> Result:
        errors, state.errors = state.errors, 0
        try:
            return await self._reconciler.reconcile(work, resource, state)
        except ResourceGone:
            return None
        except Exception as error:
            if isinstance(error, KubeError):
                log.error("Cannot update the resource", error=str(error))
            else:
                self._metrics.panics.inc()
                log.exception("Reconciling crashed")
            state.errors = errors + 1
            return decide(Outcome(str(error)), failures=errors)

    async def _catch_up(self, ref: Ref) -> bool:
        resource, state = self.get(ref), self._states.get(ref)
        if resource and state and self._holds(ref) and state.dependents.owner == Owner.of(resource):
            with suppress(ResourceGone):
                return await self._reconciler.catch_up(resource, state)
        return True

    async def _report_health(self, ref: Ref) -> bool:
        resource, state = self.get(ref), self._states.get(ref)
        if state:
            state.health_is_due = ref in self._held
        is_free = state and self._holds(ref) and not state.health_is_due
        if resource and state and is_free and not self.watch.finalizes(resource):
            with suppress(ResourceGone):
                if spared := state.spared:
                    await self._spare(resource, state, spared)
                return await self._reconciler.report_health(self.get(ref) or resource, state)
        return True

    async def _spare(self, resource: Obj, state: ResourceState, spared: Generations) -> None:
        if await self._reconciler.spare(resource, state, spared):
            self._tend_daemons(resource, state)
        else:
            self.enqueue(Ref.of(resource), Cause(Reason.UPDATED))
        if state.spared is spared:
            state.spared = None

    def _tend_daemons(self, seen: Obj, state: ResourceState) -> None:
        if self._executor.daemons and self._states.get(ref := Ref.of(seen)) is state and self._holds(ref):
            self.daemons.tend(seen, state)

    def _holds(self, ref: Ref) -> bool:
        return self._runtime.authority.holds(ref)

    def _state_of(self, resource: Obj) -> ResourceState:
        owner = Owner.of(resource)
        state = self._states.get(owner.ref)
        if state and state.dependents.owner == owner:
            return state
        if state:  # The resource was deleted and created again under the same name.
            state.close()
            self._executor.forget(owner.ref)
        dependents = Dependents(
            owner, self.watch, self._status_kinds, self._runtime.informers, self.enqueue, self._health.mark
        )
        history = read_record(resource).history
        state = ResourceState(
            dependents, progress.recalled(history.progress), restart.handled(resource, history)
        )
        self._states[owner.ref] = state
        return state

    def _plan_next(self, ref: Ref, result: Result) -> None:
        spread = 1.0
        if isinstance(result, Decision):
            self._metrics.decided(result)
            result, spread = result.next_run, random.uniform(1, 1 + restart.PERIOD_SPREAD)
        if result:
            self.enqueue(
                ref, Cause(result.reason), result.after * (1 if result.reason is Reason.REQUEUE else spread)
            )

    def _set_alarm(self, ref: Ref, state: ResourceState) -> None:
        if (due := schedule.next_time(state.schedule)) is None or self._states.get(ref) is not state:
            return
        if (left := due.timestamp() - time.time()) <= 0:
            self.enqueue(ref, Cause(Reason.SCHEDULE))
        else:
            later = functools.partial(asyncio.get_running_loop().call_later, context=contextvars.Context())
            state.alarm = later(min(left, _LONGEST_ALARM_SECONDS), self._set_alarm, ref, state)
