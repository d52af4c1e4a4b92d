"""The controllers' metrics, under the names that upstream and controller-runtime use."""

import functools
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from watchkeeper.controller.decision import Decision, Ending, result_of
from watchkeeper.controller.executor import StepResult
from watchkeeper.controller.queue.work_queue import Work, WorkQueue
from watchkeeper.controller.rollout.roster import Roster
from watchkeeper.controller.rollout.standing import Stage
from watchkeeper.kube.objects import GVK, Obj, Ref
from watchkeeper.support.metrics import REGISTRY, counter, histogram

_CONTROLLER = ("controller",)
_QUEUE = ("name", "controller")
_RESOURCE = ("name", "namespace", *GVK._fields)
RESULTS = ("success", "error", "requeue", "requeue_after")


_runs = functools.partial(counter, labelnames=_CONTROLLER)
_TOTAL = counter("controller_runtime_reconcile", "Runs by result.", ("controller", "result"))
_ERRORS = _runs("controller_runtime_reconcile_errors", "Failed runs.")
_TERMINAL = _runs("controller_runtime_terminal_reconcile_errors", "Failed runs that are not retried.")
_PANICS = _runs("controller_runtime_reconcile_panics", "Runs that ended in an unexpected exception.")
_TIMEOUTS = _runs("controller_runtime_reconcile_timeouts", "Runs that passed their timeout.")
_SECONDS = histogram("controller_runtime_reconcile_time_seconds", "Length of runs.", _CONTROLLER)
_ADDS = counter("workqueue_adds", "Requests for a run.", _QUEUE)
_RETRIES = counter("workqueue_retries", "Runs put off for a retry.", _QUEUE)
_WAITED = histogram("workqueue_queue_duration_seconds", "Time in the queue.", _QUEUE)
_WORKED = histogram("workqueue_work_duration_seconds", "Time from leaving the queue to done.", _QUEUE)
_WAITED_BY_PRIORITY = histogram(
    "watchkeeper_queue_wait_seconds",
    "Time in the queue, for changes and re-checks.",
    ("controller", "priority"),
)
_STARTED = counter("watchkeeper_runs_started", "Runs by their first cause.", ("controller", "cause"))
_STEPS = counter("watchkeeper_steps", "Runs of each step by result.", ("controller", "step", "result"))
_STEP_SECONDS = histogram("watchkeeper_step_time_seconds", "Length of each step.", ("controller", "step"))


class _CreationTimes(Collector):
    """A Gauge would keep a kilobyte for each resource."""

    def __init__(self) -> None:
        self.of: dict[Ref, float] = {}

    def collect(self) -> Iterable[Metric]:
        family = GaugeMetricFamily(
            "resource_created_at_seconds", "When each resource was created.", labels=_RESOURCE
        )
        for ref, seconds in self.of.copy().items():  # A scrape runs in a thread.
            family.add_metric([ref.name, ref.namespace, *ref.gvk], seconds)
        return [family]


_CREATED_AT = _CreationTimes()
REGISTRY.register(_CREATED_AT)


def controller_name(gvk: GVK) -> str:
    return f"{gvk.kind.lower()}-{gvk.version.lower()}-controller"


class ControllerMetrics:
    def __init__(self, gvk: GVK) -> None:
        name = self._name = controller_name(gvk)
        self.results = {result: _TOTAL.labels(name, result) for result in RESULTS}
        self.errors = _ERRORS.labels(name)
        self.terminal_errors = _TERMINAL.labels(name)
        self.panics = _PANICS.labels(name)
        self.timeouts = _TIMEOUTS.labels(name)
        self._run_seconds = _SECONDS.labels(name)
        self.adds = _ADDS.labels(name, name)
        self.retries = _RETRIES.labels(name, name)
        self.work_seconds = _WORKED.labels(name, name)
        self._waited = _WAITED.labels(name, name)
        self._waited_by_priority = functools.cache(functools.partial(_WAITED_BY_PRIORITY.labels, name))
        self._started = functools.cache(functools.partial(_STARTED.labels, name))

    def dequeued(self, work: Work) -> None:
        waited = time.monotonic() - work.since
        self._waited.observe(waited)
        self._waited_by_priority("recheck" if work.is_recheck else "change").observe(waited)

    def run_started(self, work: Work) -> None:
        first = next((cause for cause in work.causes if not cause.is_recheck), work.causes[0])
        self._started(first.reason).inc()

    def run_ended(self, seconds: float, steps: Iterable[StepResult]) -> None:
        self._run_seconds.observe(seconds)
        for step in steps:
            if step.name:
                _STEPS.labels(self._name, step.name, result_of(step)).inc()
                _STEP_SECONDS.labels(self._name, step.name).observe(step.seconds)

    def decided(self, decision: Decision) -> None:
        if decision.ending in (Ending.FAILED, Ending.REFUSED):
            result = "error"
            self.errors.inc()
            (self.retries if decision.next_run else self.terminal_errors).inc()
        elif decision.is_complete:
            result = "success"
        else:
            result = "requeue" if decision.next_run and not decision.next_run.after else "requeue_after"
        self.results[result].inc()

    def resource_seen(self, resource: Obj) -> None:
        ref, created = Ref.of(resource), datetime.fromisoformat(resource["metadata"]["creationTimestamp"])
        _CREATED_AT.of[ref] = created.timestamp()

    def resource_gone(self, ref: Ref) -> None:
        _CREATED_AT.of.pop(ref, None)


class QueueCollector(Collector):
    """Reads the gauges off the queue at each scrape, so that they can't drift from it."""

    def __init__(self, queue: WorkQueue) -> None:
        self._queue = queue

    def collect(self) -> Iterable[Metric]:
        by_controller = functools.partial(GaugeMetricFamily, labels=_CONTROLLER)
        by_queue = functools.partial(GaugeMetricFamily, labels=_QUEUE)
        limit = by_controller("controller_runtime_max_concurrent_reconciles", "Most runs at once.")
        active = by_controller("controller_runtime_active_workers", "Runs under way.")
        depth = by_queue("workqueue_depth", "Resources that wait for a run.", labels=(*_QUEUE, "priority"))
        unfinished = by_queue("workqueue_unfinished_work_seconds", "Age of all runs under way.")
        longest = by_queue("workqueue_longest_running_processor_seconds", "Age of the oldest run.")
        for gvk, lane in list(self._queue.lanes.items()):
            name = controller_name(gvk)
            ages = [time.monotonic() - since for since in list(lane.running.values())]
            limit.add_metric([name], lane.limit)
            active.add_metric([name], len(ages))
            depth.add_metric([name, name, "0"], len(lane.changes))
            depth.add_metric([name, name, "-100"], len(lane.rechecks))  # controller-runtime's LowPriority
            unfinished.add_metric([name, name], sum(ages))
            longest.add_metric([name, name], max(ages, default=0))
        return limit, active, depth, unfinished, longest


class RolloutCollector(Collector):
    """Every replica counts all of a kind's resources, since it sees them all."""

    def __init__(self, rosters: Callable[[], Mapping[GVK, Roster]]) -> None:
        self._rosters = rosters

    def collect(self) -> Iterable[Metric]:
        resources = GaugeMetricFamily(
            "watchkeeper_rollout_resources",
            "Resources at each stage of a rollout.",
            labels=("controller", "stage"),
        )
        halted = GaugeMetricFamily(
            "watchkeeper_rollout_halted", "1 while a rollout is halted.", labels=_CONTROLLER
        )
        for gvk, roster in self._rosters().items():
            counts = roster.counts()
            for stage in Stage:
                resources.add_metric([controller_name(gvk), stage], counts[stage])
            halted.add_metric([controller_name(gvk)], bool(roster.wave.halting))
        return resources, halted


class Outlook(NamedTuple):
    ref: Ref
    waiting: str
    since: str
    next_run: tuple[float, str] | None  # Unix time, and the cause.


class OutlookCollector(Collector):
    def __init__(self, outlooks: Callable[[], Iterable[Outlook]]) -> None:
        self._outlooks = outlooks

    def collect(self) -> Iterable[Metric]:
        waiting = GaugeMetricFamily(
            "watchkeeper_resource_waiting_since_seconds",
            "Since when each waiting resource waits, and for what.",
            labels=(*_RESOURCE, "message"),
        )
        next_run = GaugeMetricFamily(
            "watchkeeper_resource_next_run_seconds",
            "When each resource runs next, if no change comes first.",
            labels=(*_RESOURCE, "cause"),
        )
        for ref, message, since, due in self._outlooks():
            names = [ref.name, ref.namespace, *ref.gvk]
            if since:
                waiting.add_metric([*names, message], datetime.fromisoformat(since).timestamp())
            if due:
                next_run.add_metric([*names, due[1]], round(due[0]))
        return waiting, next_run
