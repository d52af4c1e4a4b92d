"""The client's methods that concern runs themselves."""

import asyncio
from datetime import timedelta
from typing import Any

from watchkeeper.api.access import Access
from watchkeeper.api.resource import Resource, mark_saved, status_edit
from watchkeeper.api.results import Requeue
from watchkeeper.api.targets import Caller, Target, blocking


class AsyncRunControl(Caller):
    async def save_status(self, resource: Resource[Any, Any]) -> None:
        """Write the changes to the status now. Once it has returned, they survive a kill."""
        edit = status_edit(resource)

        async def save(access: Access) -> None:
            if access.save_status is None:
                raise RuntimeError("only a reconciler or a finalizer can save a status; use request_run()")
            await access.save_status(resource.uid, edit)

        await self._channel(save)
        mark_saved(resource, edit)

    async def request_run(self, target: Target, name: str = "", *, namespace: str | None = None) -> None:
        """Ask for a run of a resource of this operator, or with no name of all. It doesn't wait for them."""
        ref = self._ref(target, name, namespace)

        async def request(access: Access) -> None:
            if access.request_run is None:
                raise RuntimeError("a webhook can't ask for a run; the change that it admits starts one")
            access.request_run(ref)

        await self._channel(request)

    async def sleep(self, seconds: float | timedelta) -> None:
        """Pause. If the run or the daemon is stopped meanwhile, it raises asyncio.CancelledError at once."""
        pause = Requeue(seconds).seconds
        await self._channel(lambda _: asyncio.sleep(pause))


class RunControl:
    _client: AsyncRunControl

    def save_status(self, resource: Resource[Any, Any]) -> None:
        blocking(self._client.save_status(resource))

    def request_run(self, target: Target, name: str = "", *, namespace: str | None = None) -> None:
        blocking(self._client.request_run(target, name, namespace=namespace))

    def sleep(self, seconds: float | timedelta) -> None:
        blocking(self._client.sleep(seconds))
