"""How many runs fit in the container."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from watchkeeper.project.watches.model import Chart, Handler, Watch

MIB = 1 << 20
_RUNS_PER_CPU = 4  # Runs spend much of their time waiting for the API server.
_HANDLERS_PER_CPU = 8


@dataclass(frozen=True)
class Capacity:
    cpus: int
    memory: int | None  # Bytes; None if unlimited.

    @classmethod
    def detect(cls, cgroup: Path = Path("/sys/fs/cgroup")) -> "Capacity":
        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        quota = _numbers(cgroup / "cpu.max") or [
            *_numbers(cgroup / "cpu/cpu.cfs_quota_us"),
            *_numbers(cgroup / "cpu/cpu.cfs_period_us"),
        ]
        if len(quota) == 2:
            cpus = min(cpus, math.ceil(quota[0] / quota[1]))
        limits = _numbers(cgroup / "memory.max") or _numbers(cgroup / "memory/memory.limit_in_bytes")
        return cls(cpus, limits[0] if limits and limits[0] < 1 << 60 else None)

    def runs_per_kind(self, watch: Watch) -> int:
        # At least two, so that one long run doesn't hold up every other resource.
        return self.cpus * _HANDLERS_PER_CPU if isinstance(watch.content, Handler) else max(2, self.cpus)

    def runs_in_all(self, watches: Sequence[Watch], wanted: int) -> int:
        """`wanted` is the most that any one kind may run: only memory overrules that."""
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
    """Return the bytes when idle and for each run, with a margin over docs/performance.md."""
    contents = [watch.content for watch in watches if watch.content]
    has_charts = any(isinstance(content, Chart) for content in contents)
    has_ansible = any(not isinstance(content, Chart | Handler) for content in contents)
    return (190 if has_ansible else 90) * MIB, (80 if has_charts else 60 if has_ansible else 1) * MIB


def _numbers(path: Path) -> list[int]:
    """Return the file's numbers. `max` and `-1`, which mean no limit, are left out."""
    try:
        return [int(word) for word in path.read_text().split() if word.isdecimal()]
    except OSError:
        return []
