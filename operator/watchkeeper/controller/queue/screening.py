"""Asks the content's own predicates which changes to a resource call for a run."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NamedTuple

from watchkeeper.controller.annotations import RECORD_FIELD, RECORDS
from watchkeeper.controller.executor import Predicate
from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.controller.status.conditions import Status
from watchkeeper.kube.objects import Obj, Ref, annotations, version_of, without

_MOST_WAITING = 1000  # Past this, a change simply starts a run.


class Generations(NamedTuple):
    """Nothing that matters to the content differs between these."""

    first: int
    last: int

    def then(self, later: "Generations") -> "Generations":
        return later._replace(first=self.first) if self.last == later.first else later


def is_bookkeeping(old: Obj, new: Obj) -> bool:
    """Tell whether only the finalizers or the record have changed."""

    def rest(resource: Obj) -> object:
        noise = "annotations", "finalizers", "managedFields", "resourceVersion"
        return (
            without(resource, "metadata", "status"),
            without(resource["metadata"], *noise),
            without(annotations(resource), *RECORDS),
            without(Status.of(resource).fields, RECORD_FIELD),
        )

    return rest(old) == rest(new)


class Screen:
    """Changes are judged in `run` and in order, because users' code may be slow at it."""

    def __init__(
        self,
        predicates: Sequence[Predicate | None],
        on_wanted: Callable[[Ref, Cause], None],
        on_spared: Callable[[Ref, Generations], None],
    ) -> None:
        self._predicates = [each for each in predicates if each]
        self._usual_rule_counts = None in predicates
        self._on_wanted = on_wanted
        self._on_spared = on_spared
        self._changes: asyncio.Queue[tuple[Obj, Obj, Cause]] = asyncio.Queue(_MOST_WAITING)

    def takes(self, old: Obj, new: Obj, usual: Cause | None) -> bool:
        """Tell whether the change is now up to the predicates. `usual` is its cause without them."""
        if not self._predicates or (
            usual and (usual.reason is not Reason.UPDATED or self._usual_rule_counts)
        ):
            return False
        if usual is None and is_bookkeeping(old, new):
            return False
        cause = usual or Cause(Reason.UPDATED, Ref.of(new), version_of(new))
        if self._changes.full():
            self._on_wanted(Ref.of(new), cause)
        else:
            self._changes.put_nowait((old, new, cause))
        return True

    async def run(self) -> None:
        while True:
            old, new, cause = await self._changes.get()
            first, last = (each["metadata"].get("generation") for each in (old, new))
            if await self._is_wanted(old, new):
                self._on_wanted(Ref.of(new), cause)
            elif first != last:
                self._on_spared(Ref.of(new), Generations(first, last))

    async def _is_wanted(self, old: Obj, new: Obj) -> bool:
        for predicate in self._predicates:
            if await predicate(old, new):
                return True
        return False
