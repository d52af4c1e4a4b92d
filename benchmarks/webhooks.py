"""The latency that the example webhooks add to a create, as the API server's client sees it."""

import asyncio
import itertools
import math
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from benchmarks import report
from benchmarks.ansible import ENV, ROLE, SITE, SUCCEEDED
from benchmarks.harness import NAMESPACE, OURS, Arena, Bench, arena
from benchmarks.processes import ProcessTree
from watchkeeper.kube.objects import GVK, Obj

REPOSITORY = Path(__file__).parent.parent
POD = GVK("", "v1", "Pod")
MYAPP = GVK("apps.example.com", "v1", "Myapp")
HOOKED = {"matchLabels": {"hooked": "true"}}  # Other objects go past the webhook, and are the baseline.
QUEUED = 100
_WARM_UP = 5
_NUMBERS = itertools.count()

Maker = Callable[[Obj], Obj]


def pod(metadata: Obj) -> Obj:
    metadata["annotations"] = {"example.com/credentials": "token"}
    spec = {"containers": [{"name": name, "image": name} for name in ("app", "proxy")]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def myapp(metadata: Obj) -> Obj:
    return {"apiVersion": MYAPP.api_version, "kind": "Myapp", "metadata": metadata, "spec": {"image": "a:1"}}


async def run(bench: Bench) -> None:
    python_creates, playbook_creates = (500, 50) if bench.quick else (3000, 200)
    async with arena() as place:
        await start(place)
        show("Python", await timed_pairs(place, myapp, python_creates), 10)
        show("Pod playbook", await timed_pairs(place, pod, playbook_creates), 200)
        busy = asyncio.create_task(keep_queue_full(place, full := asyncio.Event()))
        await full.wait()
        show(f"Pod playbook, {QUEUED} queued", await timed_pairs(place, pod, playbook_creates), 1000)
        busy.cancel()


async def start(place: Arena, env: Mapping[str, str] = ENV) -> ProcessTree:
    place.install_kind(SITE)
    place.install_kind(MYAPP)
    inject = {"playbook": str(REPOSITORY / "playbooks/inject-credentials.yml"), "operations": ["CREATE"]}
    default = {"handler": "controllers.myapp_webhooks:default"}
    (place.folder / "controllers").symlink_to(REPOSITORY / "controllers")
    watches = [
        gvk._asdict() | {"webhooks": [{"type": "mutating", "objectSelector": HOOKED, **content}]}
        for gvk, content in ((POD, inject), (MYAPP, default))
    ]
    place.write("watches.yaml", [*watches, SITE._asdict() | {"role": str(ROLE)}])
    operator = place.spawn([*OURS, "up", "local", "--zap-encoder=json"], env)
    while "Registered the webhooks" not in operator.log_file.read_text():
        await operator.until_idle()
    return operator


async def timed_pairs(place: Arena, make: Maker, count: int) -> list[tuple[float, float]]:
    """Alternate creates with and without the webhook, so that both meet the same noise."""
    return [
        (await create_ms(place, make, hooked=True), await create_ms(place, make, hooked=False))
        for _ in range(_WARM_UP + count)
    ][_WARM_UP:]


async def create_ms(place: Arena, make: Maker, *, hooked: bool) -> float:
    labels = {"hooked": str(hooked).lower()}
    obj = make({"name": f"object-{next(_NUMBERS)}", "namespace": NAMESPACE, "labels": labels})
    started = time.perf_counter()
    spec = (await place.client.create(obj))["spec"]
    elapsed = time.perf_counter() - started
    if bool(spec.keys() & {"initContainers", "environment"}) != hooked:  # A failed call would be ignored.
        raise RuntimeError(f"the webhook {'missed' if hooked else 'changed'} {obj['metadata']['name']}")
    return elapsed * 1000


async def keep_queue_full(place: Arena, full: asyncio.Event) -> None:
    sites, created = await place.observe(SITE), 0
    while True:
        waiting = created - sum(map(SUCCEEDED, sites.objects.values()))
        missing = max(QUEUED + 20 - waiting, 0)  # With a margin for those that run or end meanwhile.
        await place.create(SITE, (f"site-{created + index}" for index in range(missing)), {"size": 1})
        created += missing
        full.set()
        await asyncio.sleep(0.2)


def added_to_median(pairs: list[tuple[float, float]]) -> float:
    hooked, plain = zip(*pairs, strict=True)
    return statistics.median(hooked) - statistics.median(plain)


def show(name: str, pairs: list[tuple[float, float]], target: float) -> None:
    """Compare like with like: a create has a long tail of its own."""
    hooked, plain = map(sorted, zip(*pairs, strict=True))
    p99 = math.ceil(len(pairs) * 0.99) - 1
    report.figure(f"{name}: added to the median", "ms", added_to_median(pairs))
    report.figure(f"{name}: added to the p99", "ms", hooked[p99] - plain[p99], at_most=target)
    report.figure(f"{name}: p99 without", "ms", plain[p99])
