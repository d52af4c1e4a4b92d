"""What the process keeps between the runs of one resource. Losing it costs a run at most."""

import asyncio
from dataclasses import dataclass, field

from watchkeeper.controller.children.dependents import Dependents
from watchkeeper.controller.record.writer import Pending
from watchkeeper.kube.objects import Ref


@dataclass(slots=True)
class ResourceState:
    dependents: Dependents
    pending: Pending = field(default_factory=Pending)
    failures: int = 0
    own_writes: frozenset[tuple[Ref, int]] = frozenset()
    superseded: asyncio.Event | None = None  # The event of the run that is under way.
    references_checked: bool = False
    deletion_seen_at: float | None = None
    orphaning: bool = False
    finalized: bool = False
