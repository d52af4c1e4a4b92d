"""Whose turn is next, from the standings of all the resources of a kind. No I/O.

Every replica puts the resources in the same order, and a resource counts all those before it that are not
through, whether or not it has seen them begin. So a replica whose view lags admits fewer, and never more.
"""

import heapq
import math
from collections.abc import Mapping
from typing import NamedTuple

from watchkeeper.controller.rollout.standing import Stage, Standing
from watchkeeper.kube.objects import Ref

HALTING = (Stage.FAILED, Stage.TIMED_OUT)


class Wave(NamedTuple):
    turns: frozenset[Ref] = frozenset()  # Those that may begin now.
    unavailable: frozenset[Ref] = frozenset()  # Those that have begun, and are not through.
    halting: frozenset[Ref] = frozenset()
    changes_at: float = math.inf  # When a deadline passes, in Unix time.


def next_wave(standings: Mapping[Ref, Standing], limit: int, now: float) -> Wave:
    pending, begun = list[tuple[int, Ref]](), dict[Ref, Standing]()
    for ref, each in standings.items():
        if each.stage is Stage.PENDING:
            pending.append((each.rank, ref))
        elif each.at(now) not in (Stage.DONE, Stage.PAUSED):
            begun[ref] = each
    halting = frozenset(ref for ref, each in begun.items() if each.at(now) in HALTING)
    first = [] if halting else heapq.nsmallest(limit - len(begun), pending)
    rank = min([*(rank for rank, _ in first), *(each.rank for each in begun.values())], default=0)
    return Wave(
        frozenset(ref for its_rank, ref in first if its_rank == rank),
        frozenset(begun),
        halting,
        min((each.deadline for each in begun.values() if each.deadline > now), default=math.inf),
    )
