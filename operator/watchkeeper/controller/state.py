"""What is kept between the runs of one resource. Losing it costs a run at most."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from watchkeeper.controller.children.dependents import Dependents
from watchkeeper.controller.status.conditions import Status
from watchkeeper.kube.objects import Obj, Ref, annotations


@dataclass(frozen=True)
class Report:
    """A run's result, as the status is to show it."""

    mark: Callable[[Status], None]
    generation: int | None
    history: Obj | None = None  # Unless it goes into an annotation.


@dataclass(slots=True)
class ResourceState:
    dependents: Dependents
    failures: int = 0
    own_writes: frozenset[tuple[Ref, int]] = field(default_factory=frozenset)
    superseded: asyncio.Event | None = None  # That of the run under way.
    references_checked: bool = False

    deletion_seen_at: float | None = None
    orphaning: bool = False
    finalized: bool = False

    unwritten: dict[str, str] = field(default_factory=dict)  # Annotations that the resource should have.
    unreported: Report | None = None
    write_failures: int = 0
    write_retry: asyncio.TimerHandle | None = None

    def note(self, resource: Obj, wanted: dict[str, str]) -> None:
        found = annotations(resource)
        self.unwritten |= {
            key: value for key, value in wanted.items() if key in self.unwritten or found.get(key) != value
        }

    def as_recorded(self, resource: Obj) -> Obj:
        """Return the resource as it would be if every annotation had been written."""
        if not self.unwritten:
            return resource
        return resource | {
            "metadata": resource["metadata"] | {"annotations": annotations(resource) | self.unwritten}
        }

    def close(self) -> None:
        self.dependents.close()
        if self.write_retry:
            self.write_retry.cancel()
