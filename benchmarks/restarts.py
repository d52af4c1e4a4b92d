"""What a restart costs a settled fleet whose resources each keep the ConfigMap of their name."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from benchmarks.harness import NAMESPACE, Arena, Observer
from benchmarks.processes import ProcessTree
from watchkeeper.kube.objects import CONFIG_MAP, Obj, Ref

_SAMPLES = 10
INTACT = {"state": "intact"}


@dataclass(frozen=True)
class Restart:
    trees: Sequence[ProcessTree]
    cpu_seconds: float
    seconds: float  # From the start of the processes until they rest.
    repair_of_earlier: float  # From that start until the last child is back that was harmed before it.
    repair_of_later: float  # The slowest, of children that were harmed once it was at rest.


async def restart(
    place: Arena, maps: Observer, names: Sequence[str], start: Callable[[], Awaitable[Sequence[ProcessTree]]]
) -> Restart:
    """No operator may be running."""
    step = len(names) // _SAMPLES
    earlier, later = names[step - 1 :: step], names[::step]
    for number, name in enumerate(earlier):
        await _harm(place, maps, name, deletes=number % 2 == 0)
    started = time.monotonic()
    trees = await start()
    repaired = await maps.until(earlier, _is_intact) - started
    await asyncio.gather(*(tree.until_idle() for tree in trees))
    seconds, cpu = time.monotonic() - started, sum(tree.cpu_seconds() for tree in trees)
    waits = []
    for number, name in enumerate(later):
        harmed = await _harm(place, maps, name, deletes=number % 2 == 0)
        waits.append(await maps.until([name], _is_intact) - harmed)
    return Restart(trees, cpu, seconds, repaired, max(waits))


async def _harm(place: Arena, maps: Observer, name: str, *, deletes: bool) -> float:
    """Return the monotonic time of the harm, once the observer has seen it."""
    ref, seen, started = Ref(CONFIG_MAP, NAMESPACE, name), maps.objects[name], time.monotonic()
    await (place.client.delete(ref) if deletes else place.client.patch(ref, {"data": {"state": "harmed"}}))
    while maps.objects.get(name) is seen:
        await asyncio.sleep(0.001)
    return started


def _is_intact(obj: Obj) -> bool:
    return INTACT.items() <= obj.get("data", {}).items()
