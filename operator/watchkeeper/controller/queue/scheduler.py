"""Starts queued runs as room appears, for all kinds together."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from watchkeeper.controller.queue.causes import Cause
from watchkeeper.controller.queue.work_queue import Work, WorkQueue
from watchkeeper.kube.objects import GVK, Ref
from watchkeeper.support.tasks import Tasks

Worker = Callable[[Work], Coroutine[Any, Any, None]]


class Authority(ABC):
    @abstractmethod
    def holds(self, ref: Ref) -> bool:
        """Tell whether this replica is the one to act on the resource, at this instant."""

    def holds_any(self) -> bool:
        """Tell whether this replica is one that reconciles, at this instant."""
        return True

    def keeps(self, ref: Ref) -> bool:
        """Tell whether this replica has a copy of the resource in memory."""
        return True


class SoleReplica(Authority):
    def holds(self, ref: Ref) -> bool:
        return True


class Scheduler:
    def __init__(self, limit: int, authority: Authority) -> None:
        self.queue = WorkQueue(limit)
        self.authority = authority
        self._workers: dict[GVK, Worker] = {}
        self._runs: dict[Ref, asyncio.Task[None]] = {}
        self._tasks = Tasks()
        self._wake_up: asyncio.Handle | None = None
        self._waking_now = False
        self._stopped = False

    def register(self, gvk: GVK, limit: int, worker: Worker) -> None:
        self.queue.set_limit(gvk, limit)
        self._workers[gvk] = worker

    @contextmanager
    def holding_back(self, gvk: GVK) -> Iterator[None]:
        """Start no run of the kind meanwhile. What is queued stays queued."""
        limit = self.queue.lanes[gvk].limit
        self.queue.set_limit(gvk, 0)
        try:
            yield
        finally:
            self.queue.set_limit(gvk, limit)
            self._dispatch_soon()

    def add(self, ref: Ref, cause: Cause, after: float = 0.0) -> None:
        self.queue.add(ref, cause, after)
        self._dispatch_soon()

    def release_worker(self, ref: Ref) -> None:
        self.queue.release_worker(ref)
        self._dispatch_soon()

    def once_free(self, ref: Ref, then: Callable[[], None]) -> None:
        """Call it now, or when the worker that has this resource is done."""
        if run := self._runs.get(ref):
            run.add_done_callback(lambda _: then())
        else:
            then()

    async def end_runs(self, which: Callable[[Ref], bool], grace: float) -> None:
        """Wait up to `grace` seconds for these runs, cancel the rest, and return once all have ended."""
        if runs := [run for ref, run in self._runs.items() if which(ref)]:
            _, unfinished = await asyncio.wait(runs, timeout=grace)
            for run in unfinished:
                if not run.cancelling():  # A second cancel would cut its clean-up short.
                    run.cancel()
            await asyncio.wait(runs)

    async def stop(self, grace: float) -> None:
        self._stopped = True
        await self.end_runs(lambda _: True, grace)

    def _dispatch_soon(self) -> None:
        if not self._waking_now:
            if self._wake_up:
                self._wake_up.cancel()
            self._waking_now = True
            self._wake_up = asyncio.get_running_loop().call_soon(self._dispatch)

    def _dispatch(self) -> None:
        self._waking_now = False
        if self._stopped:
            return
        while work := self.queue.pop():
            if self.authority.holds(work.ref):
                self._start(work)
            else:
                self.queue.done(work.ref)
        if (delay := self.queue.seconds_to_next_timer()) is not None and not self._waking_now:
            self._wake_up = asyncio.get_running_loop().call_later(delay, self._dispatch)

    def _start(self, work: Work) -> None:
        def finished(_: object) -> None:
            del self._runs[work.ref]
            self.queue.done(work.ref)
            self._dispatch_soon()

        self._runs[work.ref] = self._tasks.spawn(self._workers[work.ref.gvk](work), f"reconcile {work.ref}")
        self._runs[work.ref].add_done_callback(finished)
