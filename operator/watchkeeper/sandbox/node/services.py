"""Answers HTTP requests for Services, as the rules say that their pods would."""

from collections.abc import Callable
from http import HTTPStatus

import orjson
from aiohttp import web

from watchkeeper.kube.client import Client
from watchkeeper.kube.kinds import BY_NAME
from watchkeeper.kube.objects import POD, SECRET, Obj, Ref, condition, is_deleting, labels
from watchkeeper.project.pod_rules import PODS_FILE, Response, http_rule_to_add
from watchkeeper.proxy.masking import Masker
from watchkeeper.sandbox.node.kubelet import Kubelet


class ServiceServer:
    def __init__(self, client: Client, kubelet: Kubelet, say: Callable[[str], None]) -> None:
        self._client = client
        self._kubelet = kubelet
        self._say = say
        self.app = web.Application()
        self.app.router.add_route("*", "/{namespace}/{name}/{rest:.*}", self._serve)

    async def _serve(self, request: web.Request) -> web.Response:
        service = Ref(BY_NAME["Service"], request.match_info["namespace"], request.match_info["name"])
        line = f"{request.method} /{request.raw_path.split('/', 3)[3]}"
        if not (pods := await self._ready_pods(service)):
            return _refusal(HTTPStatus.SERVICE_UNAVAILABLE, f"No ready pod is behind {service}")
        for pod in pods:
            for container in pod["spec"]["containers"]:
                if response := self._kubelet.rules.response(pod, container, line):
                    return web.Response(
                        status=response.status, text=response.body, content_type=_type(response)
                    )
        mask = Masker()
        mask.learn(await self._client.list(SECRET, service.namespace))
        rule = http_rule_to_add(pods[0]["spec"]["containers"][0], mask(line))
        self._say(f"No rule answers a request that was sent to {service}. Add this to {PODS_FILE}:\n{rule}")
        return _refusal(HTTPStatus.NOT_IMPLEMENTED, f"No rule in {PODS_FILE} answers this request")

    async def _ready_pods(self, ref: Ref) -> list[Obj]:
        service = await self._client.find(ref)
        if not service or not (selector := service["spec"].get("selector")):
            return []
        return [
            pod
            for pod in await self._client.list(POD, ref.namespace)
            if selector.items() <= labels(pod).items()
            and not is_deleting(pod)
            and (condition(pod, "Ready") or {}).get("status") == "True"
        ]


def _refusal(status: int, text: str) -> web.Response:
    """Of a failed request, Ansible's message has only the status line."""
    return web.Response(status=status, reason=text, text=f"{text}\n")


def _type(response: Response) -> str:
    try:
        orjson.loads(response.body)
    except orjson.JSONDecodeError:
        return "text/plain"
    return "application/json"
