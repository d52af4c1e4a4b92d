"""What all handlers of one process share."""

import asyncio
from typing import TYPE_CHECKING

from watchkeeper.api.process import declared
from watchkeeper.backends.provider import Provider
from watchkeeper.backends.python.daemons import DaemonCalls
from watchkeeper.backends.python.executor import Blocked, PythonExecutor
from watchkeeper.backends.python.health import HealthChecks
from watchkeeper.backends.python.importing import forget_project
from watchkeeper.backends.python.lifespans import Lifespans
from watchkeeper.backends.python.program import load_program
from watchkeeper.controller.executor import Daemon, Executor
from watchkeeper.project.watches.model import Watch
from watchkeeper.project.watches.webhooks import Webhook

if TYPE_CHECKING:
    from watchkeeper.webhooks.hooks import Runner


class PythonProvider(Provider):
    async def start(self) -> None:
        self._lifespans, self._checks, self._daemons = Lifespans(), HealthChecks(), DaemonCalls()
        forget_project()  # A module that was imported earlier may have made a client for another cluster.
        # Calls that outlived their runs are kept here, so that a reload does not forget them.
        self._blocked: Blocked = {}

    async def close(self) -> None:
        await self._lifespans.close()

    async def executor(self, watch: Watch) -> Executor:
        program = await asyncio.to_thread(load_program, watch)  # Imports may take seconds.
        await self._lifespans.start_new()
        return PythonExecutor(watch, program, self._blocked, self._daemons)

    async def webhook(self, watch: Watch, webhook: Webhook) -> "Runner":
        from watchkeeper.backends.python.webhooks import FunctionRunner

        runner = await asyncio.to_thread(FunctionRunner, watch, webhook)
        await self._lifespans.start_new()
        return runner

    def daemons(self) -> list[Daemon]:
        return [self._daemons.of_process(each.function) for each in declared("daemon")]

    async def problem(self, *, liveness: bool) -> str | None:
        return self._lifespans.problem or await self._checks.problem(liveness=liveness)

    async def reloaded(self) -> None:
        await self._lifespans.close(only_outdated=True)
