"""Says which hook Helm is waiting for, and stops Helm if the hook is stuck."""

import asyncio
import time
from collections.abc import Coroutine
from dataclasses import dataclass
from functools import partial
from typing import Any

import structlog

from watchkeeper.backends.helm.binary import HelmFailed
from watchkeeper.backends.helm.release import hook_progress
from watchkeeper.backends.helm.release.hook_progress import Progress
from watchkeeper.controller.annotations import SKIP_FINALIZER
from watchkeeper.controller.executor import Run
from watchkeeper.kube.errors import KubeError, suppress_status
from watchkeeper.kube.helm_marks import HOOK, is_hook
from watchkeeper.kube.objects import EVENT, GVK, POD, Obj, Ref, annotations, is_deleting
from watchkeeper.kube.transport import Response
from watchkeeper.proxy.ledger import Action, Sighting
from watchkeeper.proxy.session import DeletionGuard
from watchkeeper.support.durations import format_duration

log = structlog.get_logger("helm")


_POLL_SECONDS = 2.0
_STUCK_SECONDS = 300.0
# A hook that begins after the edit, as a rollback's does, gets this long to start its pod.
_LATE_HOOK_SECONDS = 10.0


class HookIsStuck(HelmFailed):
    """None of the hook's pods has run for a long time."""


@dataclass(slots=True)
class Wait:
    ref: Ref
    uid: str  # A removal has none.
    is_for_removal: bool  # Helm deletes a hook's last object, and waits until it is gone.
    is_late: bool
    idle_since: float

    def is_for(self, live: Obj) -> bool:
        return is_deleting(live) if self.is_for_removal else live["metadata"]["uid"] == self.uid

    def reason_to_end(self, now: float, *, superseded: bool) -> str | None:
        """Call this only while none of the hook's pods is running."""
        idle = now - self.idle_since
        if superseded and (idle >= _LATE_HOOK_SECONDS or not self.is_late):
            return "since the resource was edited or deleted"
        return f"after {format_duration(_STUCK_SECONDS)}" if idle >= _STUCK_SECONDS else None


class HookMonitor:
    """Helm runs hooks one by one, so it waits for the last one that it created or deleted."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._client = run.session.client
        self._wait: Wait | None = None
        self._last_reported = ""
        self._forbidden: set[GVK] = set()

    async def watch(self, helm: Coroutine[Any, Any, bytes]) -> bytes:
        session = self._run.session
        listeners, guard = session.ledger.listeners, session.deletion_guard
        listeners.append(self._note)
        session.deletion_guard = guard and partial(self._note_removal, guard)
        process = asyncio.create_task(helm)
        try:
            while not (await asyncio.wait([process], timeout=_POLL_SECONDS))[0]:
                if (failure := await self._poll()) and not process.done():
                    raise failure  # This kills Helm, so its revision is left pending.
            return process.result()
        finally:
            listeners.remove(self._note)
            session.deletion_guard = guard
            process.cancel()
            await asyncio.gather(process, return_exceptions=True)

    def _note(self, sighting: Sighting) -> None:
        runs = sighting.created and sighting.ref.gvk.kind in ("Job", "Pod")
        if runs and sighting.obj and is_hook(sighting.obj):
            self._begin_wait(sighting.ref, sighting.uid, is_for_removal=False)
        elif sighting.action is Action.WROTE and self._wait and sighting.ref != self._wait.ref:
            self._wait = None  # Helm has moved on.

    async def _note_removal(self, guard: DeletionGuard, ref: Ref) -> Response:
        """The ledger would miss an object that is being deleted already, such as a Job with a TTL."""
        response = await guard(ref)
        if response.ok:
            self._begin_wait(ref, "", is_for_removal=True)
        elif self._wait and self._wait.ref == ref:
            self._wait = None  # Helm has seen it end, and it is gone.
        return response

    def _begin_wait(self, ref: Ref, uid: str, *, is_for_removal: bool) -> None:
        self._wait = Wait(ref, uid, is_for_removal, self._run.superseded.is_set(), time.monotonic())

    async def _poll(self) -> HelmFailed | None:
        """Return the failure, if the wait is to end."""
        wait = self._wait
        if wait is None or time.monotonic() - wait.idle_since < _POLL_SECONDS / 2:
            return None
        superseded = self._run.superseded.is_set()  # Read first, so that the pods are newer than the edit.
        try:
            live = await self._client.find(wait.ref)
            if live is None or not wait.is_for(live):
                # Helm may miss the end of a hook that is deleted.
                events, progress = "deleted", None if wait.is_for_removal else hook_progress.GONE
            else:
                events = annotations(live).get(HOOK, "")
                progress = await self._progress(wait, live) if events else None
            if progress is None or wait is not self._wait:
                return None
            hook = f"the {events} hook {wait.ref}, which {progress.text}"
            if progress.is_running:
                wait.idle_since = time.monotonic()
            elif reason := wait.reason_to_end(time.monotonic(), superseded=superseded):
                kind = HelmFailed if superseded else HookIsStuck
                return kind(f"Stopped waiting {reason} for {hook}{self._skip_hint()}")
            if hook != self._last_reported:
                await self._run.say_waiting(f"Waiting for {hook}")
                self._last_reported = hook
        except KubeError as error:
            log.warning(f"Cannot tell how the hook {wait.ref} is doing: {error}")
        return None

    async def _progress(self, wait: Wait, live: Obj) -> Progress | None:
        if wait.is_for_removal:
            return hook_progress.of_removal(live)
        if wait.ref.gvk == POD:
            return hook_progress.of_pod(live)
        namespace = wait.ref.namespace
        wanted = (live["spec"].get("selector") or {}).get("matchLabels") or {}
        pods = await self._list(POD, namespace, labels=",".join(map("=".join, wanted.items())))
        refusals = f"involvedObject.uid={wait.uid},reason=FailedCreate"
        events = None if pods else await self._list(EVENT, namespace, fields=refusals)
        return hook_progress.of_job(live, pods, events or [])

    async def _list(self, gvk: GVK, namespace: str, labels: str = "", fields: str = "") -> list[Obj] | None:
        """Return None if the operator's role does not allow it."""
        if gvk not in self._forbidden:
            with suppress_status(403):
                return await self._run.session.onlooker.list(gvk, namespace, labels=labels, fields=fields)
        self._forbidden.add(gvk)
        return None

    def _skip_hint(self) -> str:
        if is_deleting(self._run.resource):
            return f'\nTo delete the resource without its hooks, annotate it {SKIP_FINALIZER}: "true"'
        return ""
