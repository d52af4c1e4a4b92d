"""Calls the project's health checks for the probes."""

import asyncio
from contextlib import suppress

import structlog

from watchkeeper.api.process import Declared, declared
from watchkeeper.backends.python import shared_loop, threads
from watchkeeper.backends.python.calling import is_async, name_of

log = structlog.get_logger("python")

_ANSWER_SECONDS = 3.0  # The manifests give a probe 5 s.


class HealthChecks:
    def __init__(self) -> None:
        self._calls: dict[Declared, threads.Job] = {}  # Probes share a call, so that none pile up.
        self._failing: set[str] = set()

    async def problem(self, *, liveness: bool) -> str | None:
        checks = declared("liveness" if liveness else "readiness")
        return next(filter(None, await asyncio.gather(*map(self._problem_of, checks))), None)

    async def _problem_of(self, check: Declared) -> str | None:
        """Anyone may call a probe, so only the log has the exception."""
        if (job := self._calls.get(check)) is None or job.finished.done():
            start = shared_loop.SharedJob if is_async(check.function) else threads.start
            job = self._calls[check] = start(check.function, lambda _: None)
        with suppress(TimeoutError):
            await asyncio.wait_for(threads.wait(job), _ANSWER_SECONDS)
        name, error = name_of(check.function), None
        if not job.finished.done():
            job.cancel()
            problem = f"the health check {name} gave no answer in {_ANSWER_SECONDS:g} s"
        elif (error := job.finished.exception()) or _is_no(job.finished.result()):
            problem = f"the health check {name} failed"
        else:
            if name in self._failing:
                log.info(f"The health check {name} passes again")
            self._failing.discard(name)
            return None
        if name not in self._failing:
            log.warning(f"T{problem[1:]}", exc_info=error)
        self._failing.add(name)
        return problem


def _is_no(result: object) -> bool:
    return result is not None and not result
