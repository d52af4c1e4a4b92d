"""The standings of all the resources of a kind, those of other shards too, and the wave that follows."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import structlog

from watchkeeper.controller.record.storage import read_record
from watchkeeper.controller.rollout.standing import Stage, Standing, standing_of
from watchkeeper.controller.rollout.waves import Wave, next_wave
from watchkeeper.kube.objects import Obj, Ref
from watchkeeper.project.watches.rollout import Rollout
from watchkeeper.support.errors import abridged

log = structlog.get_logger("rollout")

_GATHER_SECONDS = 0.05
_SHARE_OF_A_CORE = 0.05  # The most that working out waves may take, however large the fleet.
_CONFIRM_SECONDS = 10.0
_NAMED = 5


class Roster:
    """Only the watch feeds it, so it shows all replicas' writes in the order in which they were made."""

    def __init__(self, rollout: Rollout, revision: str) -> None:
        self.rollout = rollout
        self.revision = revision
        self.wave = Wave()
        self._standings: dict[Ref, Standing] = {}
        self._pending: dict[Ref, Standing] = {}
        self._begun: dict[Ref, Standing] = {}
        self._earned: dict[Ref, Standing] = {}  # Of those with a turn, as the wave found them.
        self._changed = asyncio.Event()
        self._confirming: dict[Ref, asyncio.Event] = {}

    def refs(self) -> list[Ref]:
        return list(self._standings)

    def note(self, ref: Ref, resource: Obj | None) -> None:
        """`resource` is None once it is gone, or no longer the entry's."""
        old = self._standings.pop(ref, None)
        self._pending.pop(ref, None)
        self._begun.pop(ref, None)
        if resource:
            found = standing_of(resource, read_record(resource).history, self.revision, self.rollout.canary)
            self._standings[ref] = found
            if found.stage not in (Stage.DONE, Stage.PAUSED):
                (self._pending if found.stage is Stage.PENDING else self._begun)[ref] = found
        if ref not in self._pending and ref in self._confirming:
            self._confirming[ref].set()
        if self._standings.get(ref) != old:
            self._changed.set()

    def admits(self, ref: Ref, standing: Standing) -> bool:
        """A turn holds only while the holder and the watch both see the standing that earned it."""
        return self._earned.get(ref) == standing == self._standings.get(ref)

    def pending(self) -> list[Ref]:
        return list(self._pending)

    def counts(self) -> Counter[Stage]:
        now = time.time()
        return Counter(each.at(now) for each in list(self._standings.values()))

    async def confirms(self, ref: Ref) -> bool:
        """Tell whether a turn that was just written may go on.

        Replicas differ on the order for a moment when a resource is unpaused, relabelled or recovers. Of two
        turns that they begin then, the one that was written later sees the other.
        """
        begun = self._confirming[ref] = asyncio.Event()
        try:
            if ref in self._pending:
                await asyncio.wait_for(begun.wait(), _CONFIRM_SECONDS)
        except TimeoutError:
            return False
        finally:
            del self._confirming[ref]
        wave = next_wave(self._begun, self._limit, time.time())
        return not wave.halting and len(wave.unavailable) <= self._limit

    async def run(self, is_listed: Callable[[], bool], on_wave: Callable[[Wave, Wave], None]) -> None:
        """`on_wave` is given the old wave and the new one."""
        while not is_listed():
            await asyncio.sleep(_GATHER_SECONDS)
        was_under_way = False
        while True:
            self._changed.clear()
            began = time.thread_time()
            old, self.wave = self.wave, next_wave(self._pending | self._begun, self._limit, time.time())
            self._earned = {ref: self._pending[ref] for ref in self.wave.turns}
            pause = max(_GATHER_SECONDS, (time.thread_time() - began) / _SHARE_OF_A_CORE)
            self._narrate(old, was_under_way)
            was_under_way = self._is_under_way
            on_wave(old, self.wave)
            left = self.wave.changes_at - time.time()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), None if math.isinf(left) else left)
            await asyncio.sleep(pause)

    @property
    def _limit(self) -> int:
        return self.rollout.max_unavailable.of(len(self._standings))

    @property
    def _is_under_way(self) -> bool:
        return bool(self.wave.turns or self.wave.unavailable)

    def _narrate(self, old: Wave, was_under_way: bool) -> None:
        subject = f"The rollout of revision {self.revision}"
        if self._is_under_way and not was_under_way:
            left = len(self._pending) + len(self._begun)
            log.info(f"{subject} has {left} resources to go, {self._limit} at a time")
        if self.wave.halting and not old.halting:
            names = abridged(sorted(map(str, self.wave.halting)), _NAMED)
            log.warning(f"{subject} is halted by {', '.join(names)}")
        elif old.halting and not self.wave.halting:
            log.info(f"{subject} goes on")
        if was_under_way and not self._is_under_way:
            log.info(f"{subject} is complete")
