"""The kubelet's part: gives each pod on the node its status, and lets deleted ones go."""

import ipaddress
import itertools
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import suppress_status
from watchkeeper.kube.objects import EVENT, Obj, Ref, condition, is_deleting
from watchkeeper.project.pod_rules import PodRules
from watchkeeper.sandbox.node.container_status import (
    BAD_CONFIG,
    CRASH_LOOP,
    NO_IMAGE,
    container_status,
    statuses_of,
    waiting_reason,
)
from watchkeeper.sandbox.node.pod_status import FINISHED, pod_status
from watchkeeper.sandbox.node.references import Need, containers_of, needs_of
from watchkeeper.support.timestamps import timestamp

NODE_NAME = "simulated"

_PODS = ipaddress.ip_network("198.18.0.0/15")  # It is reserved for tests, and routed nowhere.
_EVENT_REASONS = {BAD_CONFIG: "Failed", NO_IMAGE: "BackOff", CRASH_LOOP: "BackOff"}


class Kubelet:
    def __init__(self, client: Client) -> None:
        self.rules = PodRules()
        self._client = client
        self._numbers = itertools.count()
        self._reported: set[tuple[str, str, str]] = set()

    async def sync(self, pod: Obj) -> bool:
        """Return whether the pod may change by itself: what it lacks may appear, or a back-off may end."""
        if "nodeName" not in pod["spec"]:
            await self._place_if_ordered(pod)
        if pod["spec"].get("nodeName") != NODE_NAME:
            return False
        unmet: Mapping[Need, str] = {}
        status = pod["status"]
        if status["phase"] not in FINISHED:
            unmet = {} if self._must_start(pod) else await self._unmet_needs(pod)
            status = pod_status(pod, self.rules, unmet, self._new_address, datetime.now(UTC))
            await self._report(pod, status, unmet)
        if status != pod["status"]:
            await self._client.replace(pod | {"status": status}, subresource="status")
        elif is_deleting(pod) and pod["metadata"].get("deletionGracePeriodSeconds"):
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
            with suppress_status(404, 409):
                await self._client.call("DELETE", _path(pod), options)
        return bool(unmet) or CRASH_LOOP in map(waiting_reason, statuses_of(pod["status"]))

    def _must_start(self, pod: Obj) -> bool:
        """A rule's state holds even for a pod that wants another node, or a Secret that a real Job makes."""
        return any(self.rules.state(pod, each) not in (None, "Pending") for each in pod["spec"]["containers"])

    async def _place_if_ordered(self, pod: Obj) -> None:
        is_refused = (condition(pod, "PodScheduled") or {}).get("reason") == "Unschedulable"
        if is_refused and not is_deleting(pod) and self._must_start(pod):
            meta = {key: pod["metadata"][key] for key in ("name", "uid")}
            binding = {"apiVersion": "v1", "kind": "Binding", "metadata": meta, "target": {"name": NODE_NAME}}
            with suppress_status(404, 409):
                await self._client.call("POST", f"{_path(pod)}/binding", binding)

    async def _unmet_needs(self, pod: Obj) -> dict[Need, str]:
        """They are read live, since a watch may lag behind that of pods. What has started needs no more."""
        needs = [
            need
            for need in needs_of(pod)
            if not (pod["status"].get("podIP") if need.volume else _has_started(pod, need.container))
        ]
        found = {ref: await self._client.find(ref) for ref in {need.ref for need in needs}}
        return {need: fault for need in needs if (fault := need.fault(found[need.ref]))}

    async def _report(self, pod: Obj, status: Obj, unmet: Mapping[Need, str]) -> None:
        """Record each warning once. For a volume that is missing, nothing else says why."""
        meta, now = pod["metadata"], timestamp()
        for reason, message in _warnings(status, unmet):
            if (key := (meta["uid"], reason, message)) not in self._reported:
                event = {
                    "apiVersion": EVENT.api_version,
                    "kind": EVENT.kind,
                    "metadata": {"namespace": meta["namespace"], "generateName": f"{meta['name'][:200]}-"},
                    "involvedObject": Ref.of(pod).as_json() | {"uid": meta["uid"]},
                    "source": {"component": "kubelet", "host": NODE_NAME},
                    "type": "Warning",
                    "reason": reason,
                    "message": message,
                    "firstTimestamp": now,
                    "lastTimestamp": now,
                    "count": 1,
                }
                with suppress_status(403, 404):  # Its namespace is being deleted.
                    await self._client.create(event)
                self._reported.add(key)

    def _new_address(self) -> str:
        return str(_PODS[2 + next(self._numbers) % (_PODS.num_addresses - 3)])


def container_named(pod: Obj, name: str) -> Obj | None:
    return next((each for each in containers_of(pod) if each["name"] == name), None)


def _has_started(pod: Obj, container: str) -> bool:
    return "containerID" in container_status(pod, container)


def _warnings(status: Obj, unmet: Mapping[Need, str]) -> Iterator[tuple[str, str]]:
    yield from (("FailedMount", fault) for need, fault in unmet.items() if need.volume)
    for each in statuses_of(status):
        if reason := _EVENT_REASONS.get(waiting_reason(each)):
            yield reason, each["state"]["waiting"]["message"]


def _path(pod: Obj) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"
