"""What all handlers of one process share."""

import asyncio
from typing import TYPE_CHECKING

from watchkeeper.backends.provider import Provider
from watchkeeper.backends.python.executor import PythonExecutor
from watchkeeper.backends.python.importing import forget_project
from watchkeeper.backends.python.program import load_program
from watchkeeper.backends.python.threads import Job
from watchkeeper.controller.executor import Executor
from watchkeeper.kube.objects import Ref
from watchkeeper.project.watches.model import Watch
from watchkeeper.project.watches.webhooks import Webhook

if TYPE_CHECKING:
    from watchkeeper.webhooks.hooks import Runner


class PythonProvider(Provider):
    async def start(self) -> None:
        forget_project()  # A module that was imported earlier may have made a client for another cluster.
        # Calls that outlived their runs are kept here, so that a reload does not forget them.
        self._blocked: dict[Ref, Job] = {}

    async def executor(self, watch: Watch) -> Executor:
        program = await asyncio.to_thread(load_program, watch)  # Imports may take seconds.
        return PythonExecutor(watch, program, self._blocked)

    async def webhook(self, watch: Watch, webhook: Webhook) -> "Runner":
        from watchkeeper.backends.python.webhooks import FunctionRunner

        return await asyncio.to_thread(FunctionRunner, watch, webhook)
