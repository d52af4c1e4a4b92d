"""Watches what runs own and read, as their ledgers show it."""

import functools
import time
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import structlog

from watchkeeper.controller.children import health, old_jobs
from watchkeeper.controller.children.awaited import may_follow, seen_in
from watchkeeper.controller.children.informers import SharedInformers
from watchkeeper.controller.children.pace import Pace
from watchkeeper.controller.children.pod_informer import Follower, PodInformer
from watchkeeper.controller.children.tracking import State, TrackedObject
from watchkeeper.controller.children.wait import Wait
from watchkeeper.controller.children.workload_pods import Workload
from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.controller.record.model import Followed
from watchkeeper.controller.status.conditions import Status
from watchkeeper.kube.objects import CONFIG_MAP, GVK, SECRET, Obj, Ref
from watchkeeper.kube.workloads import has_health
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.ledger import Action, Ledger, Sighting
from watchkeeper.proxy.ownership import Owner
from watchkeeper.support.backoff import backoff

log = structlog.get_logger("controller")

# A child that is changed again this soon after each repair, this many times, is being fought over.
_FIGHT_SECONDS = 10.0
_FIGHT_STRIKES = 5
_LONGEST_DAMPING = 300.0


@dataclass(eq=False, repr=False)
class Dependents:
    """The objects that one resource owns or reads, and whose changes run it."""

    owner: Owner
    _watch: Watch
    _status_kinds: frozenset[GVK]
    _informers: SharedInformers
    _enqueue: Callable[[Ref, Cause, float], None]
    _health_changed: Callable[[Ref], None]
    tracked: dict[Ref, TrackedObject] = field(default_factory=dict)
    knows_workloads: bool = False  # True once a whole run or the record has shown them all.
    wait: Wait | None = None  # It is set from a run that waits until one that doesn't.
    started_at: float = 0.0  # When the last run began. It is 0 until this process has made one.
    _has_whole_run: bool = False
    _pace: Pace = field(default_factory=Pace)
    _finished_at: float = 0.0
    _jobs_present: Sequence[TrackedObject] = ()  # The Jobs that existed when the last run ended.
    _followers: dict[Follower, PodInformer] = field(default_factory=dict)

    @property
    def rewrote_any(self) -> bool:
        return any(dependent.rewritten for dependent in self.tracked.values())

    @property
    def reads_any(self) -> bool:
        return any(each.is_read and not each.is_child for each in self.tracked.values())

    def problems(self) -> dict[Ref, str]:
        """Return each owned workload, with what keeps it from being up."""
        workloads = [each for each in self.tracked.values() if each.is_child and has_health(each.ref.gvk)]
        old = old_jobs.outdated({each.ref: job for each in workloads if (job := each.latest.job)})
        current = (each for each in workloads if each.ref not in old)
        return {each.ref: problem for each in current if (problem := each.problem) is not None}

    def mark_health(self, status: Status) -> None:
        """Set Healthy, and from now on follow the pods of exactly the workloads that it calls not up."""
        if not health.is_ours(status):
            self._follow_pods({})
            return
        problems = self.problems()
        down = (self.tracked[ref] for ref, problem in problems.items() if problem)
        self._follow_pods({each.ref: workload for each in down if (workload := each.latest.workload)})
        pod_problems = {each.ref: informer.problem_for(each) for each, informer in self._followers.items()}
        health.mark(status, problems, pod_problems)

    @contextmanager
    def holding_events(self) -> Iterator[Callable[[Container[Ref], Sighting], None]]:
        """Hold events back while a run is under way, and yield a listener for its inputs and sightings."""
        self.started_at = time.monotonic()
        if self.wait:
            self.wait.close()
        for dependent in self.tracked.values():
            dependent.hold()
        try:
            yield self._note
        finally:
            self._finished_at = time.monotonic()
            self._pace.run_ended()
            jobs = [each for each in self.tracked.values() if each.ref.gvk.kind == "Job"]
            self._jobs_present = [job for job in jobs if not job.is_missing]
            for dependent in list(self.tracked.values()):
                dependent.release()

    def wait_for(self, ledger: Ledger, after: float | None, warn: Callable[[str], None]) -> None:
        """Run the resource once anything changes that the run read or wrote."""
        warned = self.wait.unwatched if self.wait else set()
        enqueue = functools.partial(self._enqueue, self.owner.ref)
        self.wait = Wait(self._informers, self._pace, after, enqueue, self._reason_for, warn, warned)
        self.wait.follow(seen_in(ledger, self.owner.ref, self._watch.blacklist), self.started_at)

    def watched_version(self, ref: Ref) -> int | None:
        dependent = self.tracked.get(ref)
        if dependent is None or dependent.is_missing or not self._informers.of(ref).is_up_to_date:
            return None
        return dependent.newest_version

    def watched_problem(self, ref: Ref) -> str | None:
        return None if self.watched_version(ref) is None else self.tracked[ref].problem

    def problem_at_deletion(self, ref: Ref) -> str | None:
        dependent = self.tracked.get(ref)
        # A deletion that only a relist revealed has no UID.
        return dependent.known.problem if dependent and dependent.is_missing and dependent.known.uid else None

    def drop_unused(self, ledger: Ledger) -> None:
        """Drop what a whole run no longer reads. Untouched children stay: some are made only if missing."""
        self.knows_workloads = self._has_whole_run = True
        for ref, dependent in list(self.tracked.items()):
            entry = ledger.objects.get(ref)
            dependent.is_read = dependent.is_read and entry is not None and Action.READ in entry.actions
            dependent.is_input = ref in ledger.inputs
            # A Job that was deleted during this run stays, since the next run asks how it ended.
            is_gone = dependent.is_missing and dependent not in self._jobs_present
            if not dependent.is_read and (is_gone or not (dependent.is_child or dependent.wants_status)):
                self._informers.of(ref).remove(self.tracked.pop(ref))

    def followed(self) -> Iterator[Followed]:
        for each in self.tracked.values():
            # The stamp of an object that only a record has named would tell its forger of it.
            is_child, is_read = each.is_child or each.wants_status, each.is_read and not each.is_recalled
            if is_read or (is_child and (each.is_unhandled or not each.is_gone)):
                roles = {"child": is_child, "read": is_read, "input": each.is_input}
                yield Followed(each.ref, "+".join(filter(roles.get, roles)), each.stamp)

    def may_recall(self, recorded: Followed) -> bool:
        """Tell whether a run could have come to follow this object."""
        ref = recorded.ref
        if not may_follow(ref, self.owner.ref, self._watch.blacklist):
            return False
        if recorded.is_read:
            return self._follows_reads(ref, owned=False) or "input" in recorded.role
        return self._in_scope(ref) and (
            self._watch.watch_dependent_resources or ref.gvk in self._status_kinds
        )

    def recall(self, recorded: Followed, obj: Obj | None) -> TrackedObject | None:
        """Track an object that the record names. Whether it is a child is for the object itself to say."""
        ref = recorded.ref
        was_child = "child" in recorded.role and self.owner.can_be_referenced_from(ref.namespace)
        owned = self._in_scope(ref) and (
            self.owner.owns(obj) if obj else was_child and not self._has_whole_run
        )
        is_read = recorded.is_read and not self._has_whole_run
        if not (owned or is_read):
            return None
        new = self._track(ref, obj)
        new.is_child = owned and self._watch.watch_dependent_resources
        new.wants_status = owned and ref.gvk in self._status_kinds
        new.is_read = new.is_recalled = is_read
        new.is_input = is_read and "input" in recorded.role
        if self.started_at > self._finished_at:
            new.hold()
        return new

    def close(self) -> None:
        if self.wait:
            self.wait.close()
        for ref, dependent in self.tracked.items():
            self._informers.of(ref).remove(dependent)
        self.tracked.clear()
        self._follow_pods({})

    def _reason_for(self, changed: Ref) -> Reason:
        is_child = changed in self.tracked and self.tracked[changed].is_child
        return Reason.CHILD_CHANGED if is_child else Reason.READ_CHANGED

    def _follow_pods(self, wanted: dict[Ref, Workload]) -> None:
        for old in [each for each in self._followers if wanted.get(each.ref) != each.workload]:
            self._followers.pop(old).remove(old)
        for ref in wanted.keys() - {each.ref for each in self._followers}:
            if informer := self._informers.of_pods(ref.namespace):
                new = Follower(ref, wanted[ref], lambda: self._health_changed(self.owner.ref))
                self._followers[new] = informer
                informer.add(new)

    def _note(self, inputs: Container[Ref], sighting: Sighting) -> None:
        ref, obj, watch = sighting.ref, sighting.obj, self._watch
        if not may_follow(ref, self.owner.ref, watch.blacklist):
            return
        if sighting.resource.namespaced and not ref.namespace:
            return
        owned = obj is not None and self.owner.owns(obj) and self._in_scope(ref)
        is_child = owned and watch.watch_dependent_resources
        wants_status = owned and ref.gvk in self._status_kinds
        dependent = self.tracked.get(ref)
        is_input = ref in inputs or bool(dependent and dependent.is_input)
        follows_reads = is_input or self._follows_reads(ref, owned=owned)
        is_read = follows_reads and sighting.action is Action.READ

        if dependent is None:
            if not (is_child or wants_status or is_read):
                return
            dependent = self._track(ref, obj)
            dependent.hold()
        elif sighting.action is Action.WROTE and not watch.watch_own_writes:
            if not 0 < sighting.version <= dependent.newest_version:
                state = State.of(obj) if obj else State(sighting.version, sighting.uid)
                dependent.wrote(state.under(watch.drift_detection, obj))
        elif sighting.action is Action.DELETED and not watch.watch_own_writes:
            dependent.deleted(sighting.uid)
        if obj is not None:
            dependent.is_child, dependent.wants_status = is_child, wants_status
        dependent.is_read = follows_reads and (dependent.is_read or is_read)
        dependent.is_input, dependent.is_recalled = is_input, False

    def _follows_reads(self, ref: Ref, *, owned: bool) -> bool:
        wanted = self._watch.watch_read_resources
        return (wanted == "all" and not owned) or (bool(wanted) and ref.gvk in (SECRET, CONFIG_MAP))

    def _track(self, ref: Ref, obj: Obj | None) -> TrackedObject:
        rules = self._watch.drift_detection
        known = State.of(obj).compact().under(rules, obj) if obj else State(0)
        new = self.tracked[ref] = TrackedObject(ref, known, self._changed, drift_detection=rules)
        self._informers.of(ref).add(new)
        return new

    def _in_scope(self, child: Ref) -> bool:
        if not child.namespace:
            return not self.owner.ref.namespace or self._watch.watch_cluster_scoped_resources
        return not self._informers.namespaces or child.namespace in self._informers.namespaces

    def _changed(self, dependent: TrackedObject, cause: Cause | None) -> None:
        if has_health(dependent.ref.gvk):
            self._health_changed(self.owner.ref)
        if cause is None:
            return
        if cause.fields == ("status",):
            is_paced = self.wait is not None or not dependent.wants_status
            self._enqueue(self.owner.ref, cause, self._pace.delay(dependent.ref) if is_paced else 0.0)
            return
        if time.monotonic() - self._finished_at > _FIGHT_SECONDS + _damping(dependent.strikes):
            dependent.strikes = 0
        if dependent.rewritten:
            dependent.strikes, dependent.rewritten = dependent.strikes + 1, False
            if dependent.strikes == _FIGHT_STRIKES:
                log.warning(
                    f"{dependent.ref} keeps being changed back by {cause.manager or 'someone else'}, "
                    f"so runs of {self.owner.ref} are slowed down; "
                    f"let only one of the two set {', '.join(cause.fields) or 'it'}"
                )
        self._enqueue(self.owner.ref, cause, _damping(dependent.strikes))


def _damping(strikes: int) -> float:
    if strikes < _FIGHT_STRIKES:
        return 0.0
    return backoff(strikes - _FIGHT_STRIKES + 1, first=1.0, longest=_LONGEST_DAMPING)
