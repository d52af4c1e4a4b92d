"""Kubernetes Events, written in the background so that they never hold a run up."""

import asyncio
import hashlib
import time
from collections import OrderedDict
from contextlib import suppress

import structlog

from watchkeeper.controller.executor import EventType
from watchkeeper.controller.status.conditions import shorten
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import ApiError, KubeError, Unreachable
from watchkeeper.kube.objects import Obj, Ref
from watchkeeper.support.backoff import backoff
from watchkeeper.support.timestamps import timestamp

log = structlog.get_logger("controller")

_MAX_WAITING = 2048
_TRIES = 6
_LONGEST_PAUSE = 5.0
# A deletion's Event may be the only trace of it, and one run can delete 1,500 objects.
_DELETED = "Deleted"
_MAX_WAITING_DELETIONS = 50_000
_DELETION_TRIES = 120
_DELETION_WRITERS = 4
_LAST_DELETIONS_SECONDS = 10.0
_REPEATS_KEPT = 1024
_MAX_MESSAGE_CHARACTERS = 1000


class EventRecorder:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._waiting: asyncio.Queue[Obj] = asyncio.Queue(_MAX_WAITING)
        self._written: OrderedDict[bytes, tuple[Ref, int]] = OrderedDict()
        self._deletions: asyncio.Queue[Obj] = asyncio.Queue(_MAX_WAITING_DELETIONS)
        self._last_stamp = 0
        self._warned = False

    def record(self, resource: Obj, type_: EventType, reason: str, message: str) -> None:
        ref = Ref.of(resource)
        about = ref.as_json() | {"uid": resource["metadata"]["uid"]}
        # The name is fixed now, so that a write whose answer was lost is not made twice.
        self._last_stamp = max(time.time_ns(), self._last_stamp + 1)
        name = f"{ref.name[:230].rstrip('.-')}.{self._last_stamp:x}"
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name, "namespace": ref.namespace or "default"},
            "involvedObject": about,
            "type": type_,
            "reason": reason,
            "message": shorten(message, _MAX_MESSAGE_CHARACTERS),
            "source": {"component": f"{ref.gvk.kind.lower()}-controller"},
            "lastTimestamp": timestamp(),
        }
        with suppress(asyncio.QueueFull):  # Events are best effort: the status and the log have the facts.
            (self._deletions if reason == _DELETED else self._waiting).put_nowait(event)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._drain(self._waiting, _TRIES))
            for _ in range(_DELETION_WRITERS):
                group.create_task(self._drain(self._deletions, _DELETION_TRIES))

    async def flush(self, timeout: float) -> None:
        for queue, seconds in ((self._deletions, _LAST_DELETIONS_SECONDS), (self._waiting, timeout)):
            with suppress(TimeoutError):
                await asyncio.wait_for(queue.join(), seconds)

    async def _drain(self, queue: asyncio.Queue[Obj], tries: int) -> None:
        while True:
            event = await queue.get()
            for failures in range(1, tries + 1):
                try:
                    await self._write(event)
                except KubeError as error:
                    self._note(error)
                    if _is_transient(error):
                        await asyncio.sleep(backoff(failures, first=0.1, longest=_LONGEST_PAUSE))
                        continue
                except Exception:
                    log.exception("Recording an Event crashed")
                break
            queue.task_done()

    async def _write(self, event: Obj) -> None:
        about = event["involvedObject"]
        identity = f"{about['uid']}/{event['type']}/{event['reason']}/{event['message']}"
        key = hashlib.blake2s(identity.encode(), digest_size=16).digest()
        if earlier := self._written.get(key):
            self._written.move_to_end(key)
            ref, count = earlier
            with suppress(ApiError):  # It may have expired, or RBAC may not allow `patch`.
                await self._client.patch(ref, {"count": count + 1, "lastTimestamp": event["lastTimestamp"]})
                self._written[key] = ref, count + 1
                return
        await self._client.create(event | {"count": 1, "firstTimestamp": event["lastTimestamp"]})
        self._written[key] = Ref.of(event), 1
        if len(self._written) > _REPEATS_KEPT:
            self._written.popitem(last=False)

    def _note(self, error: KubeError) -> None:
        denied = isinstance(error, ApiError) and error.status == 403 and "being terminated" not in str(error)
        if denied and not self._warned:
            self._warned = True
            log.warning(f"Cannot record Events: {error}; allow `create` and `patch` on events to see them")
        else:
            log.debug("Cannot record an Event", error=str(error))


def _is_transient(error: KubeError) -> bool:
    if isinstance(error, ApiError):
        return error.status == 429 or error.status >= 500
    return isinstance(error, Unreachable)
