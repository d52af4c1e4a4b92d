"""Lifespans, health checks and the loop that they share, with no cluster."""

import asyncio
import sys
import threading
import types

import pytest

from watchkeeper import daemon, health_check, lifespan
from watchkeeper.api import process
from watchkeeper.backends.python import health, shared_loop, threads
from watchkeeper.backends.python.calling import Exited, Invocation
from watchkeeper.backends.python.lifespans import Lifespans
from watchkeeper.support.errors import UserError


@pytest.fixture(autouse=True)
def nothing_declared(monkeypatch):
    monkeypatch.setattr(process, "_declared", [])


@pytest.fixture
async def lifespans():
    yield (lifespans := Lifespans())
    await lifespans.close()
    assert not shared_loop.users


def on_shared_loop(function):
    return Invocation(None, "", on_shared_loop=True).run(function)


async def test_a_lifespan_that_fails_stops_the_start_and_is_named(lifespans):
    @lifespan
    async def pool():
        yield {}["URL"]

    with pytest.raises(UserError, match=r"the lifespan pool\(\) did not start: KeyError: 'URL'"):
        await lifespans.start_new()
    with pytest.raises(RuntimeError, match=r"pool\(\) has not started"):
        _ = pool.value


async def test_a_lifespan_that_ends_early_is_a_problem(lifespans):
    @lifespan
    async def pool():
        async with asyncio.TaskGroup() as group:
            yield group

    async def crash():
        raise OSError

    async def start_a_task():
        pool.value.create_task(crash())

    await lifespans.start_new()
    assert lifespans.problem is None
    await on_shared_loop(start_a_task)
    async with asyncio.timeout(30):
        while lifespans.problem != "the lifespan pool() has ended":
            await asyncio.sleep(0.01)


async def test_a_module_that_is_imported_anew_replaces_its_lifespans(lifespans, monkeypatch):
    notes = []

    async def load(version):
        def pool():
            notes.append(f"open {version}")
            yield version
            notes.append(f"close {version}")

        pool.__module__ = "reloaded"
        monkeypatch.setitem(sys.modules, "reloaded", types.ModuleType("reloaded"))
        lifespan(pool)
        await lifespans.start_new()
        await lifespans.close(only_outdated=True)

    await load(1)
    await load(2)
    assert notes == ["open 1", "open 2", "close 1"]


async def test_a_check_that_hangs_fails_its_probe_and_is_not_called_twice(monkeypatch):
    monkeypatch.setattr(health, "_ANSWER_SECONDS", 0.05)
    calls, release, checks = [], threading.Event(), health.HealthChecks()

    @health_check
    def hangs():
        calls.append(1)
        release.wait()

    for _ in range(2):
        assert "hangs() gave no answer" in await checks.problem(liveness=False)
    release.set()
    assert len(calls) <= 1
    assert await checks.problem(liveness=True) is None


async def test_an_exit_ends_one_call_and_not_the_shared_loop():
    async def exits():
        sys.exit(3)

    with pytest.raises(Exited):
        await on_shared_loop(exits)
    assert await on_shared_loop(lambda: asyncio.sleep(0, "alive")) == "alive"


async def test_a_cancelled_call_lasts_as_long_as_its_thread():
    started, release = threading.Event(), threading.Event()
    job = shared_loop.SharedJob(lambda: asyncio.to_thread(lambda: started.set() or release.wait()), bool)
    await asyncio.to_thread(started.wait)
    job.cancel()
    for _ in range(3):
        await on_shared_loop(lambda: asyncio.sleep(0))
    assert not job.finished.done()
    release.set()
    await threads.wait(job)


@pytest.mark.parametrize(
    ("decorator", "function", "message"),
    [
        (lifespan, lambda: None, "must yield"),
        (lifespan, lambda client: (yield), "must take nothing"),
        (health_check, lambda client: None, "must take nothing"),
        (daemon, lambda resource, client: None, r"must take \(client\)"),
        (daemon, lambda client: (yield), "must not yield"),
    ],
)
def test_a_function_of_the_wrong_shape_is_refused_at_import(decorator, function, message):
    with pytest.raises(TypeError, match=message):
        decorator(function)
