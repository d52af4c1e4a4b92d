"""A handler that returns may still not have done all that it meant to."""

import asyncio
import threading
from contextlib import suppress

import pytest

from watchkeeper.api.access import Access
from watchkeeper.backends.python.calling import Invocation, is_async

release = threading.Event()


async def wait_with(client):
    await asyncio.sleep(60)


async def crash():
    raise KeyError


async def leaves_a_task(client):
    asyncio.ensure_future(wait_with(client))  # noqa: RUF006


async def ignores_a_tasks_crash(client):
    await asyncio.wait([asyncio.ensure_future(crash())])


async def cancels_its_task(client):
    asyncio.ensure_future(wait_with(client)).cancel()


async def leaves_a_task_without_the_client(client):
    asyncio.ensure_future(wait_with(None))  # noqa: RUF006


async def awaits_everything(client):
    await asyncio.gather(asyncio.to_thread(str, client), asyncio.sleep(0))


def leaves_a_thread(client):
    threading.Thread(target=lambda: release.wait() and client).start()


def leaves_a_thread_without_the_client(client):
    threading.Thread(target=release.wait).start()


def joins_a_thread_that_crashed(client):
    (thread := threading.Thread(target=lambda: {}["key"])).start()
    thread.join()


def swallows_a_call_that_was_never_sent(client):
    with suppress(AttributeError):  # The test's call has no API behind it.
        client.get("ConfigMap", "a")


@pytest.mark.parametrize(
    ("handler", "doubt"),
    [
        (leaves_a_task, "still running"),
        (ignores_a_tasks_crash, "nothing awaited it"),
        (leaves_a_thread, "still had the client"),
        (joins_a_thread_that_crashed, "a thread raised"),
        (swallows_a_call_that_was_never_sent, "went on after a call raised"),
        (cancels_its_task, None),
        (leaves_a_task_without_the_client, None),
        (leaves_a_thread_without_the_client, None),
        (awaits_everything, None),
    ],
)
@pytest.mark.parametrize("shares", [False, True])
async def test_work_that_a_handler_left_undone_puts_its_run_in_doubt(handler, doubt, shares, monkeypatch):
    monkeypatch.setattr(threading, "excepthook", lambda _: None)
    release.clear()
    call = Invocation(Access(None, None), "default", on_shared_loop=shares and is_async(handler))
    try:
        await call.run(lambda: handler(call.client_for(handler)))
    finally:
        release.set()
    assert doubt in call.doubt if doubt else call.doubt is None
