"""The CPU and memory of a process and all its descendants."""

import asyncio
import subprocess
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil

from watchkeeper.sandbox.processes import end

MIB = 1 << 20
_IDLE_WINDOW_SECONDS = 1.0
_IDLE_CPU_SECONDS = 0.025


class ProcessTree:
    def __init__(self, process: subprocess.Popen[bytes], log_file: Path) -> None:
        self.process = process
        self.log_file = log_file

    def cpu_seconds(self) -> float:
        """User and system time, including that of children which have ended."""
        return self._sum(lambda process: sum(process.cpu_times()[:4]))

    def pss_mib(self) -> float:
        return self._sum(lambda process: process.memory_full_info().pss) / MIB

    def stop(self) -> None:
        end(self.process, 10)

    async def until_idle(self, timeout: float = 600) -> None:
        deadline, before = time.monotonic() + timeout, self.cpu_seconds()
        while time.monotonic() < deadline:
            await asyncio.sleep(_IDLE_WINDOW_SECONDS)
            if abs((now := self.cpu_seconds()) - before) < _IDLE_CPU_SECONDS:
                return
            before = now
        raise TimeoutError(f"it never came to rest:\n{self._log_tail()}")

    async def until_logged(self, text: str) -> None:
        async with asyncio.timeout(120):
            while text not in self._log_tail():
                await asyncio.sleep(0.01)

    @asynccontextmanager
    async def sampling_pss(self) -> AsyncIterator[list[float]]:
        """Yield a list that fills with samples. Reading PSS is costly, so don't time anything meanwhile."""
        samples: list[float] = []

        async def sample() -> None:
            while True:
                samples.append(await asyncio.to_thread(self.pss_mib))
                await asyncio.sleep(0.05)

        task = asyncio.create_task(sample())
        try:
            yield samples
        finally:
            task.cancel()

    def _sum(self, measure: Callable[[psutil.Process], float]) -> float:
        if self.process.poll() is not None:
            raise RuntimeError(f"it exited with status {self.process.returncode}:\n{self._log_tail()}")
        root, total = psutil.Process(self.process.pid), 0.0
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += measure(process)
        return total

    def _log_tail(self) -> str:
        return self.log_file.read_text(errors="replace")[-4000:]
