"""The kubelet's own endpoints, which the API server calls for exec and logs. Nothing here runs a command."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import web

from watchkeeper.kube.client import Client
from watchkeeper.kube.objects import POD, SECRET, Obj, Ref
from watchkeeper.project.pod_rules import PODS_FILE, Answer, rule_to_add
from watchkeeper.proxy.masking import Masker
from watchkeeper.sandbox.node.container_status import NO_IMAGE, container_status, waiting_reason
from watchkeeper.sandbox.node.kubelet import Kubelet, container_named
from watchkeeper.sandbox.node.pod_status import FINISHED
from watchkeeper.sandbox.node.streams import send_answer
from watchkeeper.support.timestamps import timestamp

_CANNOT_EXECUTE = 126
_FOLLOW_SECONDS = 0.25


@dataclass(frozen=True)
class Exec:
    """A command that was sent to a pod."""

    namespace: str
    pod: str
    container: str
    argv: tuple[str, ...]

    @property
    def command(self) -> str:
        """The text that rules are matched against."""
        return " ".join(self.argv)


class KubeletServer:
    def __init__(self, client: Client, kubelet: Kubelet, say: Callable[[str], None]) -> None:
        self.execs: list[Exec] = []
        self._client = client
        self._kubelet = kubelet
        self._say = say
        self.app = web.Application()
        self.app.router.add_route("*", "/exec/{namespace}/{pod}/{container}", self._exec)
        self.app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", self._logs)
        self.app.router.add_route("*", "/{rest:.*}", _not_simulated)

    async def _exec(self, request: web.Request) -> web.StreamResponse:
        pod, container = await self._target(request)
        if "running" not in container_status(pod, container["name"]).get("state", ()):
            raise web.HTTPInternalServerError(text=f'container not found ("{container["name"]}")')
        ref, argv = Ref.of(pod), tuple(request.query.getall("command", ()))
        self.execs.append(sent := Exec(ref.namespace, ref.name, container["name"], argv))
        answer = self._kubelet.rules.answer(pod, container, sent.command)
        return await send_answer(request, answer or await self._refusal(sent, container))

    async def _refusal(self, sent: Exec, container: Obj) -> Answer:
        mask = Masker()  # Its stars are a pattern that still matches, whatever the password is next time.
        mask.learn(await self._client.list(SECRET, sent.namespace))
        text = (
            f"No rule answers a command that was sent to the pod {sent.pod}. Add this to {PODS_FILE}:\n"
            + rule_to_add(container, mask(sent.command))
        )
        self._say(text)
        return Answer(sent.command, stderr=f"{text}\n", rc=_CANNOT_EXECUTE)

    async def _logs(self, request: web.Request) -> web.StreamResponse:
        pod, container = await self._target(request)
        status, query = container_status(pod, container["name"]), request.query
        place = f'container "{container["name"]}" in pod "{pod["metadata"]["name"]}"'
        if query.get("previous") == "true" and not status.get("lastState"):
            raise web.HTTPBadRequest(text=f"previous terminated {place} not found")
        if "containerID" not in status:
            reason = waiting_reason(status).replace(NO_IMAGE, "trying and failing to pull image")
            raise web.HTTPBadRequest(text=f"{place} is waiting to start: {reason or 'no logs yet'}")
        lines = self._kubelet.rules.logs(pod, container).splitlines()
        lines = lines[max(len(lines) - int(query.get("tailLines", len(lines))), 0) :]
        stamp = f"{timestamp(precision='microseconds')} " if query.get("timestamps") == "true" else ""
        text = "".join(f"{stamp}{line}\n" for line in lines).encode()
        response = web.StreamResponse(headers={"Content-Type": "text/plain"})
        await response.prepare(request)
        await response.write(text[: int(query.get("limitBytes", len(text)))])
        while query.get("follow") == "true" and await self._is_running(pod):
            await asyncio.sleep(_FOLLOW_SECONDS)
        return response

    async def _is_running(self, pod: Obj) -> bool:
        live = await self._client.find(Ref.of(pod))
        is_same = live is not None and live["metadata"]["uid"] == pod["metadata"]["uid"]
        return bool(live and is_same and live["status"]["phase"] not in FINISHED)

    async def _target(self, request: web.Request) -> tuple[Obj, Obj]:
        names = request.match_info
        pod = await self._client.find(Ref(POD, names["namespace"], names["pod"]))
        if pod is None or (container := container_named(pod, names["container"])) is None:
            raise web.HTTPNotFound(text=f'container "{names["container"]}" not found in pod "{names["pod"]}"')
        return pod, container


async def _not_simulated(request: web.Request) -> web.StreamResponse:
    raise web.HTTPBadRequest(
        text="the sandbox's node answers only exec and logs, since its pods are simulated"
    )
