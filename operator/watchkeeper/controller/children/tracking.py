"""Tells other people's changes to one object from those of one resource's own runs. No I/O."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from watchkeeper.controller.children import changes
from watchkeeper.controller.children.changes import STATUS, Fingerprint
from watchkeeper.controller.children.old_jobs import JobFacts
from watchkeeper.controller.children.workload_pods import Workload
from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.kube.objects import SECRET, Obj, Ref, is_deleting, version_of
from watchkeeper.kube.patches.pointers import Fields
from watchkeeper.kube.workloads import problem_of
from watchkeeper.project.watches.drift import DriftDetection

_UNSEEN_WRITES_KEPT = 8


class State(NamedTuple):
    """An object at one version."""

    version: int
    uid: str = ""
    fields: Fingerprint | None = None  # None if it does not exist.
    deleting: bool = False
    problem: str = ""  # What keeps a workload from being up.
    managed_fields: list[Obj] | None = None
    workload: Workload | None = None  # It is set only while there is a problem that pods may explain.
    job: JobFacts | None = None
    ignoring: tuple[Fields, Fingerprint] | None = None  # The fields that are ignored, and all the others.

    @classmethod
    def of(cls, obj: Obj, *, deleted: bool = False) -> "State":
        metadata, fields = obj["metadata"], None if deleted else changes.fingerprint(obj)
        uid, going = metadata.get("uid", ""), deleted or is_deleting(obj)
        problem = problem_of(obj)
        workload = Workload.of(obj) if problem and not deleted else None
        managed, job = metadata.get("managedFields"), None if deleted else JobFacts.of(obj)
        return cls(version_of(obj), uid, fields, going, problem, managed, workload, job)

    def under(self, rules: DriftDetection | None, obj: Obj | None) -> "State":
        """Return the state as one entry sees it. `obj` is what it was made of."""
        if rules and obj and self.fields is not None and (ignored := rules.ignored_in(obj)):
            return self._replace(ignoring=(ignored, changes.fingerprint_without(obj, ignored)))
        return self

    def compact(self) -> "State":
        return self._replace(managed_fields=None) if self.managed_fields else self


@dataclass(slots=True, eq=False)
class TrackedObject:
    """An object that one resource owns or reads.

    An event can come before or after the answer to the write that caused it. So events are held during a
    run, and each is then compared with the latest own write that is not newer than it.
    """

    ref: Ref
    known: State
    notify: Callable[["TrackedObject", Cause | None], None]  # The cause is None if only health changed.
    is_child: bool = False
    is_read: bool = False
    is_input: bool = False  # An expression read it.
    wants_status: bool = False
    drift_detection: DriftDetection | None = None
    is_recalled: bool = False  # Only the record says that it is read, and no run of this process has.
    is_unhandled: bool = False  # It has changed since the last run began.
    rewritten: bool = False  # The last run changed it.
    strikes: int = 0  # How often in a row someone changed it soon after a repair.
    _own_writes: list[State] = field(default_factory=list)
    _own_deletions: tuple[str, ...] = ()
    _held: list[State] | None = None

    @property
    def newest_version(self) -> int:
        return max([self.known.version, *(write.version for write in self._own_writes)])

    @property
    def newest_version_heard(self) -> int:
        """The newest version, counting the events that are held."""
        return max([self.newest_version, *(state.version for state in self._held or ())])

    def agrees_with(self, listed_version: int | None) -> bool:
        """Tell whether a list shows nothing new. None stands for an object that is not in it."""
        last = self._held[-1] if self._held else self.known
        return not self._own_writes and listed_version == (None if last.fields is None else last.version)

    def assume_changed(self) -> None:
        self.is_unhandled = True
        gone = self.is_child and self.is_missing
        self.notify(self, Cause(Reason.CHILD_DELETED if gone else self._reason, self.ref))

    @property
    def is_gone(self) -> bool:
        return self.latest.fields is None or self.latest.uid in self._own_deletions

    @property
    def stamp(self) -> str:
        """What the record says of it. Only a change that calls for a run makes it differ."""
        latest = self.latest
        if self.is_unhandled:
            return ""
        if latest.fields is None or self.is_gone:
            return "missing"
        if self.ref.gvk == SECRET:  # Whoever may read the resource could try passwords against a digest.
            return str(latest.version)
        fields = latest.ignoring[1] if latest.ignoring and self._may_ignore else latest.fields
        status = fields.get(STATUS, 0)
        rest = sum(fields.values()) - status if self.is_child or self.is_read else 0
        return f"{changes.digest([latest.uid, hex(rest), self._follows_status and status]):014x}"

    @property
    def _may_ignore(self) -> bool:
        return self.is_child and not self.is_input

    @property
    def _follows_status(self) -> bool:
        return self.wants_status or self.is_input or (self.is_read and not self.is_child)

    @property
    def _reason(self) -> Reason:
        return Reason.CHILD_CHANGED if self.is_child or not self.is_read else Reason.READ_CHANGED

    @property
    def is_missing(self) -> bool:
        return self.known.fields is None and not self._own_writes

    @property
    def latest(self) -> State:
        return next((write for write in reversed(self._own_writes) if write.fields is not None), self.known)

    @property
    def problem(self) -> str | None:
        """Empty if it is up, and None if it is gone with nothing amiss."""
        latest = self.latest
        if latest.uid in self._own_deletions:
            return None
        if latest.fields is None:
            return None if self.ref.gvk.kind == "Job" else "missing"  # Finished Jobs get cleaned up.
        return latest.problem

    def hold(self) -> None:
        self._held = []
        self.rewritten = self.is_unhandled = False
        del self._own_writes[:-_UNSEEN_WRITES_KEPT]  # With no working watch, no event removes them.

    def release(self) -> None:
        held, self._held = self._held or [], None
        for state in held:
            self.observe(state)

    def wrote(self, state: State) -> None:
        """Note an own write. Its fields are None if it went through a subresource such as /scale."""
        if state.version > self.newest_version:
            self._own_writes.append(state.compact())
            self.rewritten = True

    def deleted(self, uid: str) -> None:
        self._own_deletions = (*self._own_deletions[-_UNSEEN_WRITES_KEPT:], uid or self.known.uid)

    def rewind(self) -> None:
        """Accept older versions, because etcd was restored from a backup."""
        self.known = self.known._replace(version=0)
        self._own_writes.clear()
        if self._held:
            self._held.clear()

    def observe(self, state: State) -> None:
        if self._held is not None:
            if len(self._held) > 1 and _alike(self._held[-2], self._held[-1], state):
                self._held.pop()  # Of a series of status changes, only the last is needed.
            self._held.append(state)
            return
        if 0 < state.version < self.known.version:
            return
        before, problem = self.known, self.problem
        while self._own_writes and self._own_writes[0].version <= state.version:
            write = self._own_writes.pop(0)
            if write.fields is not None:
                before = write
            elif write.version == state.version:
                before = state
        self.known = state.compact()
        if (cause := self._cause(before, state)) or self.problem != problem:
            self.is_unhandled = self.is_unhandled or cause is not None
            self.notify(self, cause)

    def _cause(self, before: State, after: State) -> Cause | None:
        if (after.deleting or after.fields is None) and (after.uid or before.uid) in self._own_deletions:
            return None
        if before.fields is None:
            appeared = after.fields is not None and self.is_read
            return Cause(Reason.READ_CHANGED, self.ref, after.version) if appeared else None
        is_followed = self.is_child or self.is_read
        if after.fields is None or after.uid != before.uid:
            gone = Reason.CHILD_DELETED if self.is_child else self._reason
            return Cause(gone, self.ref, after.version) if is_followed else None
        old, new = before.fields, after.fields
        # An edit that takes an object into a rule's target, or out of it, is no ignored change.
        if (
            self._may_ignore
            and before.ignoring
            and after.ignoring
            and before.ignoring[0] == after.ignoring[0]
        ):
            old, new = before.ignoring[1], after.ignoring[1]
        changed = changes.changed_fields(old, new)
        paths = [path for path in changed if (self._follows_status if path == STATUS else is_followed)]
        if not paths:
            return None
        if self.is_recalled and not self.is_child:  # A forged record must not learn the keys of a Secret.
            return Cause(self._reason, self.ref, after.version)
        manager = changes.manager_of(after.managed_fields or [], paths)
        return Cause(self._reason, self.ref, after.version, changes.field_names(paths), manager)


def _alike(*states: State) -> bool:
    first, *others = ((state.uid, state.fields and state.fields | {STATUS: 0}) for state in states)
    return all(other == first for other in others)
