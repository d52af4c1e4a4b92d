"""Kubernetes Events, written in the background so that they never hold a run up."""

import asyncio
import hashlib
import time
from collections import OrderedDict
from contextlib import suppress

import structlog

from watchkeeper.controller.backend import EventType
from watchkeeper.controller.status import shorten
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import ApiError, KubeError
from watchkeeper.kube.objects import EVENT, Obj, Ref, timestamp

log = structlog.get_logger("controller")

_MAX_WAITING = 2048
_REPEATS_KEPT = 1024
_MAX_MESSAGE_CHARACTERS = 1000


class EventRecorder:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._waiting: asyncio.Queue[Obj] = asyncio.Queue(_MAX_WAITING)
        self._written: OrderedDict[bytes, tuple[Ref, int]] = OrderedDict()
        self._warned = False

    def record(self, resource: Obj, type_: EventType, reason: str, message: str) -> None:
        ref = Ref.of(resource)
        about = {"apiVersion": ref.gvk.api_version, "kind": ref.gvk.kind, "name": ref.name}
        about |= {"namespace": ref.namespace, "uid": resource["metadata"]["uid"]}
        event = {
            "involvedObject": about,
            "type": type_,
            "reason": reason,
            "message": shorten(message, _MAX_MESSAGE_CHARACTERS),
            "source": {"component": f"{ref.gvk.kind.lower()}-controller"},
            "lastTimestamp": timestamp(),
        }
        with suppress(asyncio.QueueFull):  # Events are a courtesy; status and logs have the same facts.
            self._waiting.put_nowait(event)

    async def run(self) -> None:
        while True:
            event = await self._waiting.get()
            try:
                await self._write(event)
            except KubeError as error:
                self._note(error)
            except Exception:
                log.exception("Recording an Event crashed")
            finally:
                self._waiting.task_done()

    async def flush(self, timeout: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._waiting.join(), timeout)

    async def _write(self, event: Obj) -> None:
        about = event["involvedObject"]
        identity = f"{about['uid']}/{event['type']}/{event['reason']}/{event['message']}"
        key = hashlib.blake2s(identity.encode(), digest_size=16).digest()
        if earlier := self._written.pop(key, None):
            ref, count = earlier
            with suppress(ApiError):  # It may have expired, or `patch` may not be ours to use.
                await self._client.patch(ref, {"count": count + 1, "lastTimestamp": event["lastTimestamp"]})
                self._written[key] = ref, count + 1
                return
        ref = Ref(
            EVENT, about["namespace"] or "default", f"{about['name'][:230].rstrip('.-')}.{time.time_ns():x}"
        )
        head = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": ref.name, "namespace": ref.namespace},
        }
        await self._client.create(head | event | {"count": 1, "firstTimestamp": event["lastTimestamp"]})
        self._written[key] = ref, 1
        if len(self._written) > _REPEATS_KEPT:
            self._written.popitem(last=False)

    def _note(self, error: KubeError) -> None:
        denied = isinstance(error, ApiError) and error.status == 403 and "being terminated" not in str(error)
        if denied and not self._warned:
            self._warned = True
            log.warning(f"Cannot record Events: {error}; allow `create` and `patch` on events to see them")
        else:
            log.debug("Cannot record an Event", error=str(error))
