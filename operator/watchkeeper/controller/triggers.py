"""Watches the other kinds whose objects map to an entry's resources."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, suppress

from watchkeeper.controller.executor import MappedKind, Resources
from watchkeeper.controller.queue.causes import Cause
from watchkeeper.controller.queue.mapping import Mapper
from watchkeeper.controller.record.model import UNKNOWN
from watchkeeper.controller.runtime import Runtime
from watchkeeper.kube.objects import Ref
from watchkeeper.kube.transport import Request, Response
from watchkeeper.kube.watch.watcher import Watcher
from watchkeeper.proxy.session import Session
from watchkeeper.proxy.target import may_change_state

_LIST_SECONDS = 10.0  # A kind may not be served at all.


class Triggers:
    def __init__(
        self,
        kinds: Sequence[MappedKind],
        runtime: Runtime,
        resources: Resources,
        notify: Callable[[str, str, Cause], None],
    ) -> None:
        self._kinds = kinds
        self._runtime = runtime
        self._resources = resources
        self._notify = notify
        self._mappers: dict[Mapper, Watcher] = {}
        self._unopened = len(kinds)
        self._waiting: list[Callable[[], None]] | None = [] if kinds else None

    async def run(self) -> None:
        with ExitStack() as watches:
            async with asyncio.TaskGroup() as group:
                opening = [group.create_task(self._open(kind, watches, group)) for kind in self._kinds]
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LIST_SECONDS):
                        for task in opening:
                            await asyncio.shield(task)
                waiting, self._waiting = self._waiting or [], None
                for then in waiting:
                    then()

    def once_listed(self, then: Callable[[], None]) -> None:
        """Call `then` once there are stamps, or it has become clear that there are none."""
        if self._waiting is None:
            then()
        else:
            self._waiting.append(then)

    def stamp(self, ref: Ref) -> str:
        """It differs after any change to the objects that map to the resource. With no triggers it is ""."""
        is_listed = not self._unopened and all(each.is_up_to_date for each in self._mappers.values())
        # A mapping that looks at the resources is not made anew when those change, so it may be out of date.
        if not is_listed or any(kind.reads_resources for kind in self._kinds):
            return UNKNOWN
        return f"{sum(mapper.stamp(ref) for mapper in self._mappers):x}" if self._kinds else ""

    async def _open(self, kind: MappedKind, watches: ExitStack, group: asyncio.TaskGroup) -> None:
        opened = []
        for namespace in await self._runtime.watchers.scopes(kind.gvk, self._runtime.namespaces):
            mapper = Mapper(kind, self._resources, self._notify, self._session)
            group.create_task(mapper.run())
            self._mappers[mapper] = watches.enter_context(
                self._runtime.watchers.running(kind.gvk, namespace, mapper)
            )
            opened.append(self._mappers[mapper])
        self._unopened -= 1
        for watcher in opened:
            await watcher.tried.wait()

    def _session(self) -> AbstractAsyncContextManager[Session]:
        return self._runtime.proxy.session(None, gate=_read_only)


def _read_only(request: Request) -> Response | None:
    """Every replica calls the triggers, whether or not it holds a Lease."""
    if may_change_state(request):
        return Response.refusal(403, "a trigger may only read; make the change in the reconciler")
    return None
