"""Roles and playbooks beside the latest release."""

from benchmarks import against
from benchmarks.harness import Bench


async def run(bench: Bench) -> None:
    await against.compare([*against.RELEASES][-1], ("ansible", "webhooks"), bench)
