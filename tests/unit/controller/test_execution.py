"""The warning about a run that nothing will end."""

import asyncio
import gc
import weakref
from types import SimpleNamespace

import pytest

from watchkeeper.controller import execution
from watchkeeper.controller.executor import Outcome
from watchkeeper.controller.metrics import ControllerMetrics
from watchkeeper.kube.objects import GVK
from watchkeeper.proxy.ledger import Ledger
from watchkeeper.support import logs

PERIOD = 0.01


@pytest.mark.parametrize(("timeout", "expected"), [(None, ["10ms", "20ms"]), (60, [])])
async def test_a_long_run_with_no_timeout_is_warned_of_until_it_ends(monkeypatch, timeout, expected):
    warnings = []
    monkeypatch.setattr(execution, "_LONG_RUN_SECONDS", PERIOD)
    monkeypatch.setattr(execution.log, "warning", warnings.append)

    async def call(run):
        for _ in range(3):  # Timers fire in order, so each of these outlasts a reminder.
            await asyncio.sleep(PERIOD)
        return Outcome()

    run = SimpleNamespace(session=SimpleNamespace(ledger=Ledger()), steps=[])
    await execution.execute(call, run, timeout, ControllerMetrics(GVK("example.com", "v1", "Long")))
    given = list(warnings)
    await asyncio.sleep(2 * PERIOD)
    assert warnings == given
    assert given[:2] == [f"Still running after {each}; set `timeout` to end such runs" for each in expected]


async def test_the_reminder_does_not_keep_a_runs_secret_values_until_a_collection():
    async def call(run):
        return Outcome()

    run = SimpleNamespace(session=SimpleNamespace(ledger=Ledger()), steps=[])
    mask = weakref.ref(run.session.ledger.mask)
    gc.disable()
    try:
        with logs.masked_by(mask()):
            await execution.execute(call, run, None, ControllerMetrics(GVK("example.com", "v1", "Long")))
        del run
        await asyncio.sleep(0)  # The loop drops the cancelled timer.
        assert mask() is None
    finally:
        gc.enable()
