"""`up local --once`: the operator's own controller gives one resource one run."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from watchkeeper.controller.annotations import PAUSED, is_set
from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.controller.queue.scheduler import Authority
from watchkeeper.controller.record import run_once
from watchkeeper.controller.record.storage import read_record
from watchkeeper.controller.runtime import FinishedRun
from watchkeeper.kube.client import Client, connect
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import GVK, Obj, Ref, is_deleting, labels, version_of
from watchkeeper.kube.waiting import Poll
from watchkeeper.manager.manager import Manager
from watchkeeper.manager.settings import Settings
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.durations import format_duration
from watchkeeper.support.errors import UserError, abridged
from watchkeeper.tools.local.live_table import say

INTERRUPTED = "interrupted before the run had finished"
_LIST_SECONDS = 30.0
_NAMES_SHOWN = 20


class Subject(NamedTuple):
    kind: str
    name: str

    @classmethod
    def parse(cls, text: str) -> Self:
        kind, _, name = text.partition("/")
        if not kind or not name or "/" in name:
            raise UserError(f"--once {text!r} names no resource; write KIND/NAME, such as memcached/sample")
        return cls(kind, name)


class Once(Authority):
    """As the manager's authority, it holds no resource until `run`, and then only its own."""

    def __init__(self, ref: Ref, watches: Sequence[Watch]) -> None:
        self.ref = ref
        # The other entries get no controller. Their webhooks still see the samples and what the run writes.
        self.watches = [
            # Like `reconcile-at`, a run that is asked for waits for no turn.
            replace(each, rollout=None) if each.gvk == ref.gvk else replace(each, content=None)
            for each in watches
        ]
        self._is_due = False

    @classmethod
    async def find(
        cls, subject: Subject, settings: Settings, watches: Sequence[Watch], namespace: str
    ) -> Self:
        """Look up the kind. The resource may be a sample that has yet to be applied."""
        with_content = [watch.gvk for watch in watches if watch.steps]
        async with connect(settings.credentials) as (_, client):
            try:
                gvk = await client.discovery.find_kind(subject.kind, with_content)
                if gvk not in with_content:
                    raise UserError(_not_watched(gvk, watches))
                is_namespaced = (await client.discovery.resource(gvk)).namespaced
            except KubeError as error:
                raise UserError(str(error)) from error
        return cls(Ref(gvk, namespace if is_namespaced else "", subject.name), watches)

    def holds(self, ref: Ref) -> bool:
        return self._is_due and ref == self.ref

    def holds_any(self) -> bool:
        return False  # One run needs no daemons of the process.

    def is_about(self, ref: Ref) -> bool:
        """Tell whether a sample is this resource, in any version."""
        return (ref.gvk.group, ref.gvk.kind, ref.name) == (
            self.ref.gvk.group,
            self.ref.gvk.kind,
            self.ref.name,
        )

    async def run(self, manager: Manager, *, is_empty: bool) -> None:
        """Raise UserError if the run fails. `is_empty` is for a sandbox with no samples."""
        try:
            resource = await self._resource(manager.runtime.client, is_empty)
        except KubeError as error:
            raise UserError(f"cannot read {self.ref}: {error}") from error
        if reason := why_not_run(manager.controllers[self.ref.gvk].watch, resource):
            raise UserError(reason)
        await self._wait_until_seen(manager, resource)
        if (finished := await self._reconcile(manager)) is None:
            state = "is being deleted, and no finalizer ran" if is_deleting(resource) else "was not run"
            raise UserError(f"{self.ref} {state}; see the log above, and `operator explain`")
        took, again = format_duration(finished.seconds), finished.outcome.requeue_after
        if finished.outcome.failure is not None:
            raise UserError(f"the run of {self.ref} failed after {took}; the cause is in the log above")
        if finished.outcome.waiting is not None:
            say(f"The run of {self.ref} took {took}, and waits: {finished.outcome.waiting}")
            return
        more = "" if again is None else f" It asks to be run again in {format_duration(again)}."
        say(f"The run of {self.ref} succeeded in {took}.{more}")

    async def _resource(self, client: Client, is_empty: bool) -> Obj:
        if resource := await client.find(self.ref):
            return resource
        others = await client.list(self.ref.gvk, self.ref.namespace, metadata_only=True)
        place = f"the namespace {self.ref.namespace}" if self.ref.namespace else "the cluster"
        if names := abridged(sorted(each["metadata"]["name"] for each in others), _NAMES_SHOWN):
            raise UserError(f"there is no {self.ref}; {place} has {', '.join(names)}")
        fix = "a new sandbox is empty, so add --samples" if is_empty else "create it, or check --namespace"
        raise UserError(f"there is no {self.ref}, and {place} has no other; {fix}")

    async def _wait_until_seen(self, manager: Manager, resource: Obj) -> None:
        """The controller runs its own copy, which may be older than a sample that was just applied."""
        controller, poll = manager.controllers[self.ref.gvk], Poll(_LIST_SECONDS, longest=0.1)
        while (seen := controller.get(self.ref)) is None or version_of(seen) < version_of(resource):
            if not await poll.again():
                problem = manager.runtime.watchers.problem_with(self.ref.gvk) or "it changed meanwhile"
                raise UserError(f"{self.ref} was not run: {problem}")

    async def _reconcile(self, manager: Manager) -> FinishedRun | None:
        finished: list[FinishedRun] = []
        manager.runtime.run_listeners.append(finished.append)
        self._is_due = True
        manager.controllers[self.ref.gvk].enqueue(self.ref, Cause(Reason.REQUESTED))
        await asyncio.sleep(0)  # The scheduler starts the run in the loop's next turn.
        # A stopped scheduler starts no retry or second run, and waits for the status and the finalizers.
        ending = asyncio.create_task(manager.runtime.scheduler.stop(grace=math.inf))
        signalled = asyncio.create_task(manager.run_until_signal())
        try:
            await asyncio.wait([ending, signalled], return_when=asyncio.FIRST_COMPLETED)
            if manager.is_signalled and not finished:
                raise UserError(INTERRUPTED)
        finally:
            ending.cancel()
            signalled.cancel()
        return finished[0] if finished else None


def why_not_run(watch: Watch, resource: Obj) -> str | None:
    """Tell why the operator would leave a resource alone, and what to do about that."""
    ref = Ref.of(resource)
    if not watch.selector.matches(labels(resource)):
        return f"the selector at {watch.location} leaves {ref} out; change its labels, or the selector"
    if is_deleting(resource):  # Neither a pause nor `runOnce` holds back a finalizer.
        return None
    if is_set(resource, PAUSED):
        return f"{ref} is paused; remove its annotation {PAUSED}"
    if watch.run_once and run_once.standing(resource, read_record(resource)) is not run_once.Standing.DUE:
        return f"{ref} has had its one run (`runOnce`); {run_once.HOW_TO_ASK}"
    return None


def _not_watched(gvk: GVK, watches: Sequence[Watch]) -> str:
    has_entry = any((each.gvk.group, each.gvk.kind) == (gvk.group, gvk.kind) for each in watches)
    fault = "has only webhooks for" if has_entry else "has no entry for"
    kinds = ", ".join(str(watch.gvk) for watch in watches if watch.steps)
    return f"watches.yaml {fault} {gvk}; it runs {kinds or 'no kind'}"
