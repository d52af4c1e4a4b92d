"""Starts backends for `handler:` entries."""

import asyncio

from watchkeeper.backends.provider import Environment, Provider
from watchkeeper.backends.python.backend import PythonBackend
from watchkeeper.backends.python.program import load_program
from watchkeeper.backends.python.threads import Job
from watchkeeper.controller.backend import Backend
from watchkeeper.kube.objects import Ref
from watchkeeper.project.watches.model import Watch


class PythonProvider(Provider):
    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        # Calls that outlived their runs. Kept here, to survive a reload.
        self._stragglers: dict[Ref, Job] = {}

    async def backend(self, watch: Watch) -> Backend:
        program = await asyncio.to_thread(load_program, watch)  # Imports may take seconds.
        return PythonBackend(watch, program, self._stragglers)
