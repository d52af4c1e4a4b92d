"""Polling with a deadline, for waits that are too short or too rare to be worth a watch."""

import asyncio
import time
from collections.abc import Iterable, Sequence

from watchkeeper.kube.client import Client
from watchkeeper.kube.objects import GVK, Obj, Ref, condition
from watchkeeper.support.errors import UserError


class Poll:
    """The pauses between the checks of one wait. They start short and grow to `longest` seconds."""

    def __init__(self, timeout: float, longest: float = 0.4) -> None:
        self._deadline = time.monotonic() + timeout
        self._longest = longest
        self._pause = 0.02

    async def again(self) -> bool:
        """Pause before the next check. Past the deadline, return False at once."""
        if pause := self._next_pause():
            await asyncio.sleep(pause)
        return bool(pause)

    def again_blocking(self) -> bool:
        if pause := self._next_pause():
            time.sleep(pause)
        return bool(pause)

    def _next_pause(self) -> float:
        self._pause = min(self._pause * 1.5, self._longest)
        return self._pause if time.monotonic() < self._deadline else 0.0


def is_established(crd: Obj) -> bool:
    return (condition(crd, "Established") or {}).get("status") == "True"


async def wait_until_established(client: Client, crds: Iterable[Obj], timeout: float = 60.0) -> None:
    """Raise UserError for a CRD whose names another has taken, or that is not established in time."""
    poll = Poll(timeout)
    for ref in map(Ref.of, crds):
        while True:
            crd = await client.get(ref)
            if (names := condition(crd, "NamesAccepted")) and names["status"] == "False":
                raise UserError(f"{ref.gvk.kind} {ref.name} clashes with another: {names['message']}")
            if is_established(crd):
                break
            if not await poll.again():
                raise UserError(f"{ref.gvk.kind} {ref.name} is still not served; see `kubectl describe crd`")


async def wait_until_served(client: Client, crds: Sequence[Obj], timeout: float = 60.0) -> None:
    """Discovery lists a kind a moment after its CRD is established."""
    await wait_until_established(client, crds, timeout)
    poll = Poll(timeout, longest=0.1)
    for spec in (crd["spec"] for crd in crds):
        for version in (each["name"] for each in spec["versions"] if each["served"]):
            while not await client.discovery.serves(
                gvk := GVK(spec["group"], version, spec["names"]["kind"])
            ):
                if not await poll.again():
                    raise UserError(f"{gvk} is still not served; see `kubectl describe crd`")
