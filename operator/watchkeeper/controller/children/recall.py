"""Follows what a resource's record names, with no run, and notices what has changed since it was written."""

import functools
from collections.abc import Callable

from watchkeeper.controller.children.dependents import Dependents
from watchkeeper.controller.children.lookups import Lookup, Lookups
from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.controller.record import parts, restart
from watchkeeper.controller.record.model import Followed, History
from watchkeeper.kube.objects import Obj
from watchkeeper.kube.workloads import has_health


class Recall:
    def __init__(self, dependents: Dependents, enqueue: Callable[[Cause], None]) -> None:
        self.is_sure = False  # Every object was found, so any change since the record has asked for a run.
        self._dependents = dependents
        self._enqueue = enqueue
        self._compares = False
        self._left = 0
        self._then: Callable[[], None] | None = None

    def start(self, history: History, lookups: Lookups, then: Callable[[], None]) -> None:
        recorded, is_whole = parts.followed(history.followed)
        named = {each.ref for each in recorded}
        self._compares = restart.is_done(history, self._dependents.owner.uid)
        if not self._compares:  # Runs that were not done, and those of release 0.1.0, left no stamps.
            recorded += [
                Followed(ref, "child") for ref in history.owns if has_health(ref.gvk) and ref not in named
            ]
        allowed = [each for each in recorded if self._may_look_at(each, history)]
        self.is_sure = self._compares and is_whole and len(allowed) == len(recorded)
        self._left, self._then = len(allowed) + 1, then
        for each in allowed:
            lookups.add(Lookup(each.ref, functools.partial(self._found, each), self._failed))
        self._count_down()

    def cancel(self) -> None:
        self._then = None

    def _may_look_at(self, recorded: Followed, history: History) -> bool:
        """Whoever may edit the resource can write its annotations, and must not probe other namespaces."""
        home = self._dependents.owner.ref.namespace
        is_near = home in ("", recorded.ref.namespace)
        return self._dependents.may_recall(recorded) and (
            is_near or not (recorded.is_read and history.in_annotation)
        )

    def _found(self, recorded: Followed, obj: Obj | None) -> None:
        dependents = self._dependents
        if self._then and recorded.ref not in dependents.tracked:
            tracked = dependents.recall(recorded, obj)
            # A run that has begun sees for itself, and its own writes would pass for changes.
            if self._compares and not dependents.started_at:
                if tracked is None:
                    self._enqueue(Cause(Reason.CHILD_CHANGED))  # It is not ours, so it is not named.
                elif tracked.stamp != recorded.stamp:
                    tracked.assume_changed()
        self._count_down()

    def _failed(self) -> None:
        self.is_sure = False
        self._count_down()

    def _count_down(self) -> None:
        self._left -= 1
        if not self._left and (then := self._then):
            self._dependents.knows_workloads, self._then = True, None
            then()
