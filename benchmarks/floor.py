"""The API calls of workload/site alone, sent by the standard library over connections that stay open."""

import asyncio
import http.client
import json
import ssl
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlsplit

from benchmarks.harness import NAMESPACE, Arena
from watchkeeper.kube.objects import Obj


class Cost(NamedTuple):
    """In seconds for each resource."""

    cpu: float
    wall: float


class _Call(NamedTuple):
    method: str
    path: str
    status: int
    body: Obj | None = None


async def measure(place: Arena, names: Sequence[str], concurrency: int) -> Cost:
    started = time.monotonic()
    shares = (names[start::concurrency] for start in range(concurrency))
    cpu = await asyncio.gather(*(asyncio.to_thread(_send_all, place, share) for share in shares))
    return Cost(sum(cpu) / len(names), (time.monotonic() - started) / len(names))


def _send_all(place: Arena, names: Sequence[str]) -> float:
    """Return the CPU time, without that of connecting."""
    sandbox = place.sandbox
    context = ssl.create_default_context(cafile=sandbox.ca_file)
    headers = {"Authorization": f"Bearer {sandbox.tokens['admin']}", "Content-Type": "application/json"}
    with closing(http.client.HTTPSConnection(urlsplit(sandbox.url).netloc, context=context)) as connection:
        connection.connect()
        started = time.thread_time()
        for call in (call for name in names for call in _calls(name)):
            connection.request(
                call.method, call.path, json.dumps(call.body).encode() if call.body else None, headers
            )
            response = connection.getresponse()
            answer = json.loads(response.read())
            if response.status != call.status:
                raise RuntimeError(f"{call.method} {call.path} got {response.status}: {answer}")
        return time.thread_time() - started


def _calls(site: str) -> Iterator[_Call]:
    labels = {"app": site}
    pod = {"containers": [{"name": "web", "image": "registry.example/web:1"}]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    deployment = {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}
    yield _Call("GET", f"{_path('v1', 'Secret')}/{site}", 404)
    yield from _keep("v1", "Secret", site, data={"password": "MDEyMzQ1Njc4OTAxMjM0NTY3ODk="})
    yield from _keep("v1", "ServiceAccount", site)
    for page in "abc":
        yield from _keep("v1", "ConfigMap", f"{site}-{page}", data={"greeting": "hello"})
    yield _Call("GET", f"{_path('v1', 'Service')}/{site}", 404)  # With `apply`, the module looks twice.
    yield from _keep(
        "v1", "Service", site, spec={"selector": labels, "ports": [{"port": 80, "protocol": "TCP"}]}
    )
    yield from _keep("apps/v1", "Deployment", site, spec=deployment)
    yield _Call("GET", f"{_path('apps/v1', 'Deployment')}/{site}", 200)


def _keep(api_version: str, kind: str, name: str, **fields: Obj) -> Iterator[_Call]:
    head = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": NAMESPACE}}
    yield _Call("GET", f"{_path(api_version, kind)}/{name}", 404)
    yield _Call("POST", _path(api_version, kind), 201, head | fields)


def _path(api_version: str, kind: str) -> str:
    return f"/{'apis' if '/' in api_version else 'api'}/{api_version}/namespaces/{NAMESPACE}/{kind.lower()}s"
