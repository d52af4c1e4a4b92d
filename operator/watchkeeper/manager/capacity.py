"""How many runs fit in the container."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from watchkeeper.project.backend import Backend
from watchkeeper.project.watches.model import Watch

MIB = 1 << 20
_RUNS_PER_CPU = 4  # Runs spend much of their time waiting for the API server.


@dataclass(frozen=True)
class Capacity:
    cpus: int
    memory: int | None  # Bytes; None if unlimited.

    @classmethod
    def detect(cls, cgroup: Path = Path("/sys/fs/cgroup")) -> "Capacity":
        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        in_v1 = _numbers(cgroup / "cpu/cpu.cfs_quota_us") + _numbers(cgroup / "cpu/cpu.cfs_period_us")
        if len(quota := _numbers(cgroup / "cpu.max") or in_v1) == 2:
            cpus = min(cpus, math.ceil(quota[0] / quota[1]))
        limits = _numbers(cgroup / "memory.max") or _numbers(cgroup / "memory/memory.limit_in_bytes")
        return cls(cpus, limits[0] if limits and limits[0] < 1 << 60 else None)

    def runs_per_kind(self, watch: Watch) -> int:
        # At least two, so that one long run doesn't hold up every other resource.
        return max(2, self.cpus * min((each.runs_per_cpu for each in watch.backends), default=1))

    def runs_in_all(self, watches: Sequence[Watch], wanted: int) -> int:
        """Allow at least `wanted` runs, the highest limit of any one kind, unless memory is short."""
        by_cpu = max(self.cpus * _RUNS_PER_CPU, wanted)
        idle, per_run = memory_needs(watches)
        return by_cpu if self.memory is None else max(1, min(by_cpu, (self.memory - idle) // per_run))

    def shortage(self, watches: Sequence[Watch]) -> str | None:
        needed = sum(memory_needs(watches))
        if self.memory is None or self.memory >= needed:
            return None
        return (
            f"The memory limit of {self.memory // MIB} MiB is too low for one run; "
            f"raise it to {needed // MIB} MiB or more"
        )


def memory_needs(watches: Sequence[Watch]) -> tuple[int, int]:
    """Return the bytes when idle and for each run."""
    used = [backend for watch in watches for backend in watch.backends]
    idle = max((backend.idle_mib for backend in used), default=Backend.idle_mib)
    return idle * MIB, max((backend.run_mib for backend in used), default=Backend.run_mib) * MIB


def _numbers(path: Path) -> list[int]:
    """Return the file's numbers. `max` and `-1`, which mean no limit, are left out."""
    try:
        return [int(word) for word in path.read_text().split() if word.isdecimal()]
    except OSError:
        return []
