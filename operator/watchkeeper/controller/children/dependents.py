"""Watches what runs own and read, as their ledgers show it."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import structlog

from watchkeeper.controller.children.follow import Follow, State
from watchkeeper.controller.children.followed_kind import FollowedKind
from watchkeeper.controller.children.health import has_health
from watchkeeper.controller.queue.causes import Cause
from watchkeeper.controller.watchers import Watchers
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import ApiError, UnknownKind
from watchkeeper.kube.objects import CONFIG_MAP, GVK, SECRET, Obj, Ref
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.ledger import Action, Ledger, Sighting
from watchkeeper.proxy.ownership import Owner
from watchkeeper.support.backoff import backoff
from watchkeeper.support.tasks import Tasks

log = structlog.get_logger("controller")

_UNUSED_WATCH_SECONDS = 300.0
# A child that is changed again this soon after each repair, this many times, is being fought over.
_FIGHT_SECONDS = 10.0
_FIGHT_STRIKES = 5
_LONGEST_DAMPING = 300.0


class FollowedKinds:
    """One watch for each kind and scope, shared by every controller, and ended when unused."""

    def __init__(self, watchers: Watchers, client: Client, namespaces: Sequence[str], tasks: Tasks) -> None:
        self.namespaces = namespaces
        self._watchers = watchers
        self._client = client
        self._tasks = tasks
        self._kinds: dict[tuple[GVK, str], FollowedKind] = {}

    def of(self, ref: Ref) -> FollowedKind:
        key = ref.gvk, ref.namespace if self.namespaces else ""
        if key not in self._kinds:
            self._kinds[key] = FollowedKind(self._client, self._tasks)
            self._tasks.spawn(self._watch_while_used(*key), f"follow {ref.gvk}")
        return self._kinds[key]

    async def _watch_while_used(self, gvk: GVK, namespace: str) -> None:
        kind = self._kinds[gvk, namespace]
        with self._watchers.running(gvk, namespace, kind, list_metadata_only=True) as watcher:
            kind.watcher = watcher
            while True:
                await asyncio.sleep(_UNUSED_WATCH_SECONDS)
                if not kind.follows:
                    del self._kinds[gvk, namespace]
                    return


class Dependents:
    """What one resource follows."""

    def __init__(
        self,
        owner: Owner,
        watch: Watch,
        status_kinds: frozenset[GVK],
        kinds: FollowedKinds,
        enqueue: Callable[[Ref, Cause, float], None],
        health_changed: Callable[[Ref], None],
    ) -> None:
        self.owner = owner
        self.follows: dict[Ref, Follow] = {}
        self.knows_workloads = False  # All of them, which takes a whole run or `recall`.
        self._watch = watch
        self._status_kinds = status_kinds
        self._kinds = kinds
        self._enqueue = enqueue
        self._health_changed = health_changed
        self._finished_at = 0.0
        self._jobs_present: list[Follow] = []  # As far as the last run could know.

    @property
    def rewrote_any(self) -> bool:
        return any(follow.rewritten for follow in self.follows.values())

    def problems(self) -> dict[Ref, str]:
        """Return each owned workload, with what keeps it from being up."""
        workloads = (
            follow for follow in self.follows.values() if follow.is_child and has_health(follow.ref.gvk)
        )
        return {follow.ref: problem for follow in workloads if (problem := follow.problem) is not None}

    @contextmanager
    def holding_events(self) -> Iterator[Callable[[Sighting], None]]:
        """Wrap a run. Yields the listener for its ledger."""
        for follow in self.follows.values():
            follow.hold()
        try:
            yield self._note
        finally:
            self._finished_at = time.monotonic()
            jobs = [each for each in self.follows.values() if each.ref.gvk.kind == "Job"]
            self._jobs_present = [job for job in jobs if not job.is_missing]
            for follow in list(self.follows.values()):
                follow.release()

    def watched_version(self, ref: Ref) -> int | None:
        follow = self.follows.get(ref)
        if follow is None or follow.is_missing or not self._kinds.of(ref).is_up_to_date:
            return None
        return follow.newest_version

    def problem_at_deletion(self, ref: Ref) -> str | None:
        follow = self.follows.get(ref)
        # A deletion that only a relist revealed has no UID.
        return follow.known.problem if follow and follow.is_missing and follow.known.uid else None

    def drop_unused(self, ledger: Ledger) -> None:
        """After a whole run. A child stays followed even if untouched: some are made only when missing."""
        self.knows_workloads = True
        for ref, follow in list(self.follows.items()):
            entry = ledger.objects.get(ref)
            follow.is_read = follow.is_read and entry is not None and Action.READ in entry.actions
            # The next run asks how a Job ended that went during this one.
            is_gone = follow.is_missing and follow not in self._jobs_present
            if not follow.is_read and (is_gone or not (follow.is_child or follow.wants_status)):
                self._kinds.of(ref).remove(self.follows.pop(ref))

    async def recall(self, recorded: Iterable[Ref], client: Client) -> None:
        """Follow the workloads that an earlier process saw, where no whole run has shown them to this one."""
        for ref in recorded:
            is_wanted = has_health(ref.gvk) and ref.gvk not in self._watch.blacklist and self._in_scope(ref)
            if not is_wanted or ref in self.follows or not self._watch.watch_dependent_resources:
                continue
            try:
                obj = await client.find(ref)
            except (UnknownKind, ValueError):
                continue
            except ApiError as error:
                if error.status != 403:
                    raise
                continue
            # Whoever may edit the resource can edit the record, and must not learn of other people's objects.
            if self.owner.owns(obj) if obj else self.owner.ref.namespace in ("", ref.namespace):
                self._follow(ref, obj).is_child = True
        self.knows_workloads = True

    def close(self) -> None:
        for ref, follow in self.follows.items():
            self._kinds.of(ref).remove(follow)
        self.follows.clear()

    def _note(self, sighting: Sighting) -> None:
        ref, obj, watch = sighting.ref, sighting.obj, self._watch
        # Events expire by themselves, which is no reason to run.
        if ref == self.owner.ref or ref.gvk in watch.blacklist or ref.gvk.kind == "Event":
            return
        if sighting.resource.namespaced and not ref.namespace:
            return
        owned = obj is not None and self.owner.owns(obj) and self._in_scope(ref)
        is_child = owned and watch.watch_dependent_resources
        wants_status = owned and ref.gvk in self._status_kinds
        is_read = (
            sighting.action is Action.READ and watch.watch_read_resources and ref.gvk in (SECRET, CONFIG_MAP)
        )

        follow = self.follows.get(ref)
        if follow is None:
            if not (is_child or wants_status or is_read):
                return
            follow = self._follow(ref, obj)
            follow.hold()
        elif sighting.action is Action.WROTE and not watch.watch_own_writes:
            if not 0 < sighting.version <= follow.newest_version:
                follow.wrote(State.of(obj) if obj else State(sighting.version, sighting.uid))
        elif sighting.action is Action.DELETED and not watch.watch_own_writes:
            follow.deleted(sighting.uid)
        if obj is not None:
            follow.is_child, follow.wants_status = is_child, wants_status
        follow.is_read = follow.is_read or is_read

    def _follow(self, ref: Ref, obj: Obj | None) -> Follow:
        follow = self.follows[ref] = Follow(ref, State.of(obj).compact() if obj else State(0), self._changed)
        self._kinds.of(ref).add(follow)
        return follow

    def _in_scope(self, child: Ref) -> bool:
        if not child.namespace:
            return not self.owner.ref.namespace or self._watch.watch_cluster_scoped_resources
        return not self._kinds.namespaces or child.namespace in self._kinds.namespaces

    def _changed(self, follow: Follow, cause: Cause | None) -> None:
        if has_health(follow.ref.gvk):
            self._health_changed(self.owner.ref)
        if cause is None:
            return
        if cause.fields == ("status",):
            self._enqueue(self.owner.ref, cause, 0.0)
            return
        if time.monotonic() - self._finished_at > _FIGHT_SECONDS + _damping(follow.strikes):
            follow.strikes = 0
        if follow.rewritten:
            follow.strikes, follow.rewritten = follow.strikes + 1, False
            if follow.strikes == _FIGHT_STRIKES:
                log.warning(
                    f"{follow.ref} keeps being changed back by {cause.manager or 'someone else'}, so runs of "
                    f"{self.owner.ref} are slowed down; "
                    f"let only one of the two set {', '.join(cause.fields) or 'it'}"
                )
        self._enqueue(self.owner.ref, cause, _damping(follow.strikes))


def _damping(strikes: int) -> float:
    if strikes < _FIGHT_STRIKES:
        return 0.0
    return backoff(strikes - _FIGHT_STRIKES + 1, first=1.0, longest=_LONGEST_DAMPING)
