"""The operator that a suite tests. It runs in this process, and can be restarted and killed."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from typing import Any, Self

from watchkeeper.controller.queue.scheduler import Authority
from watchkeeper.kube.client import Client
from watchkeeper.kube.objects import Ref
from watchkeeper.manager.builder import build_manager
from watchkeeper.manager.manager import Manager
from watchkeeper.manager.settings import Settings
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.ledger import Action, Sighting
from watchkeeper.proxy.session import Session
from watchkeeper.tools.scenarios.testbeds.testbed import Testbed


class _Dead(Authority):
    """With this authority no write leaves the process, not even one that would tidy up."""

    def holds(self, ref: Ref) -> bool:
        return False

    def holds_any(self) -> bool:
        return False


class OperatorUnderTest:
    manager: Manager

    def __init__(self, settings: Settings, watches: Sequence[Watch], testbed: Testbed, admin: Client) -> None:
        self.on_start: list[Callable[[Manager], None]] = []  # These are called before anything runs.
        self.is_killed = False
        self._settings = settings
        self._watches = watches
        self._testbed = testbed
        self._admin = admin
        self._stack = AsyncExitStack()
        self._is_fatal: Callable[[Ref], bool] | None = None
        self._ending: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        await self._start()
        return self

    async def __aexit__(self, *error: Any) -> None:
        await self._stack.__aexit__(*error)

    @property
    def is_doomed(self) -> bool:
        return self.is_killed or self._is_fatal is not None

    async def restart(self) -> None:
        """As after SIGTERM, the runs under way may finish. Nothing is left of its caches or its modules."""
        self._is_fatal = None
        await (self._ending or self.manager.runtime.scheduler.stop(self._settings.shutdown_grace))
        await self._stack.aclose()
        await self._start()

    def kill_at(self, is_fatal: Callable[[Ref], bool] | None) -> None:
        """Kill it the moment that a run has written or deleted such an object."""
        self._is_fatal = is_fatal

    def kill(self) -> None:
        runtime = self.manager.runtime
        runtime.authority = runtime.scheduler.authority = _Dead()
        runtime.run_listeners.clear()
        self.is_killed, self._is_fatal = True, None
        self._ending = asyncio.create_task(runtime.scheduler.stop(grace=0))

    async def _start(self) -> None:
        # The steps' client registers the webhooks, since the operator may lack the rights.
        registrar = self._testbed.registrar(self._admin, self._settings)
        async with AsyncExitStack() as stack:
            building = build_manager(
                self._settings, self._watches, registrar=lambda _: registrar, authority=self._testbed
            )
            self.manager = await stack.enter_async_context(building)
            self.is_killed, self._ending = False, None
            self.manager.runtime.proxy.session_listeners += [self._testbed.observe, self._follow]
            for listener in self.on_start:
                listener(self.manager)
            await stack.enter_async_context(self.manager.running())
            self._stack = stack.pop_all()

    def _follow(self, session: Session) -> None:
        def note(sighting: Sighting) -> None:
            is_change = sighting.action in (Action.WROTE, Action.DELETED)
            if is_change and self._is_fatal and self._is_fatal(sighting.ref):
                self.kill()

        if session.owner:
            session.ledger.listeners.append(note)
