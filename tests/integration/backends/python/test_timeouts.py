"""Handlers that outlive their runs."""

import pytest

from helpers import Kind, write_project
from watchkeeper.testing import condition, eventually

GROUP = Kind().group
PLAIN, AWAITING, BLOCKING, THREADED = KINDS = [
    Kind(name, GROUP) for name in ("Plain", "Awaiting", "Blocking", "Threaded")
]
HANDLERS = """
import asyncio, time
from pathlib import Path


def note(resource, text):
    with Path(resource.spec["folder"], "notes").open("a") as notes:
        notes.write(text + " ")


def block(resource):
    note(resource, "started")
    while not Path(resource.spec["folder"], "go").exists(): time.sleep(0.05)


def child(name):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}


def plain(resource, client):
    is_late = not Path(resource.spec["folder"], "go").exists()
    block(resource)
    try:
        client.apply(child("late" if is_late else "timely"))
    except asyncio.CancelledError:
        note(resource, "refused")
        raise


async def awaiting(resource, client):
    try:
        await asyncio.Event().wait()
    finally:
        note(resource, "cancelled")


async def blocking(resource, client):
    block(resource)


async def threaded(resource, client):
    await asyncio.to_thread(block, resource)
"""


@pytest.fixture(scope="module", autouse=True)
def operator(start_module_operator, tmp_path_factory):
    watches = [
        kind.watch(handler=f"slow:{kind.kind.lower()}", timeout="1s", maxConcurrentReconciles=1)
        for kind in KINDS
    ]
    return start_module_operator(
        write_project(tmp_path_factory.mktemp("slow"), watches, {"slow.py": HANDLERS}, KINDS)
    )


def notes(folder):
    return (folder / "notes").read_text().split()


def wait_for_message(cluster, resource, text):
    eventually(lambda: text in condition(cluster.get(resource), "Ready")["message"])


def test_a_coroutine_is_cancelled(cluster, tmp_path):
    resource = cluster.create(AWAITING.new(spec={"folder": str(tmp_path)}))
    wait_for_message(cluster, resource, "timed out after 1s")
    eventually(lambda: notes(tmp_path)[:2] == ["cancelled", "cancelled"])


def test_a_plain_function_is_cut_off_and_never_overlaps_itself(cluster, tmp_path):
    resource = cluster.create(PLAIN.new(spec={"folder": str(tmp_path)}))
    wait_for_message(cluster, resource, "still blocked at slow.py:12")
    assert notes(tmp_path) == ["started"]

    (free := tmp_path / "free").mkdir()
    (free / "go").touch()
    cluster.wait_ready(cluster.create(PLAIN.new("other", {"folder": str(free)})))

    (tmp_path / "go").touch()
    cluster.wait_ready(resource)
    assert notes(tmp_path)[:3] == ["started", "refused", "started"]
    assert cluster.find("ConfigMap", "late") is None


def test_what_is_still_blocked_does_not_hold_up_the_exit(cluster, operator, tmp_path):
    resources = [
        cluster.create(kind.new(spec={"folder": str(tmp_path)})) for kind in (PLAIN, BLOCKING, THREADED)
    ]
    for resource in resources:
        wait_for_message(cluster, resource, "still blocked")
    assert notes(tmp_path) == ["started"] * 3
    assert operator.stop() == 0
    operator.start()
