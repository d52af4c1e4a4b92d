"""No process or file outlives what it belongs to, however that ends."""

import asyncio
import os
import resource
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import pytest

from engines import ENV, SyncEngine, daemon_task, show, write_playbook
from watchkeeper.backends.ansible.engine import RUN_RESTARTED
from watchkeeper.support.errors import UserError
from watchkeeper.testing import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")


async def started(pid_file):
    async with asyncio.timeout(120):
        while not (pid_file.exists() and pid_file.read_text()):
            await asyncio.sleep(0.02)
    return psutil.Process(int(pid_file.read_text()))


def engine_folder(runner, tmp_path):
    playbook = write_playbook(tmp_path / "asking", show("lookup('env', 'ANSIBLE_LOCAL_TEMP')"))
    folder = Path(runner.play(playbook).messages[0]).parent
    eventually(lambda: not list(folder.glob("run-*")))
    return folder


def test_cancelling_ends_every_process_of_that_run_and_no_other(either, tmp_path):
    supervisor = either.supervisor

    async def start(name):
        playbook = write_playbook(tmp_path / name, daemon_task(tmp_path / f"{name}.pid"))
        run = asyncio.create_task(either.play_async(playbook))
        return run, await started(tmp_path / f"{name}.pid")

    async def cancel(run):
        run.cancel()
        with pytest.raises(asyncio.CancelledError):
            await run

    async def scenario():
        (first, first_daemon), (second, second_daemon) = await asyncio.gather(start("a"), start("b"))
        await cancel(first)
        assert not first_daemon.is_running()
        assert second_daemon.status() == psutil.STATUS_SLEEPING
        await cancel(second)

    either.loop.run(scenario())
    assert len(supervisor.children(recursive=True)) == 1


def test_a_run_that_is_killed_fails_and_leaves_no_process(fast, tmp_path):
    (server,) = fast.supervisor.children()

    async def scenario():
        run = asyncio.create_task(fast.play_async(write_playbook(tmp_path, daemon_task(tmp_path / "pid"))))
        await started(tmp_path / "pid")
        server.children()[0].kill()
        return await run

    assert fast.loop.run(scenario()).code == -9
    assert server.children() == []


@pytest.mark.parametrize("victim", ["server", "supervisor"])
def test_a_dead_server_is_replaced_and_its_run_retried(fast, tmp_path, victim):
    pid_file, supervisor, folder = tmp_path / "pid", fast.supervisor, engine_folder(fast, tmp_path)
    playbook = write_playbook(
        tmp_path, daemon_task(pid_file) | {"when": f"'{pid_file}' is not exists"}, show(1)
    )

    async def scenario():
        run = asyncio.create_task(fast.play_async(playbook))
        await started(pid_file)
        old = supervisor.children(recursive=True)
        (supervisor if victim == "supervisor" else supervisor.children()[0]).kill()
        return old, await run

    old, played = fast.loop.run(scenario())
    assert played.code == 0
    assert [event["event"] for event in played.events].count(RUN_RESTARTED) == 1
    eventually(lambda: not any(map(is_alive, old)) and not folder.exists())


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_killing_the_operator_leaves_nothing(tmp_path):
    playbook, temp = write_playbook(tmp_path, daemon_task(tmp_path / "pid")), tmp_path / "temp"
    temp.mkdir()
    script = f"""
        import asyncio, pathlib, sys
        from watchkeeper.backends.ansible.engine import Engine, Launch
        assert "ansible" not in sys.modules
        launch = Launch(playbook=pathlib.Path({str(playbook)!r}), folder=pathlib.Path.cwd())
        asyncio.run(Engine("fast", {{}}, []).run(launch, id))
    """
    env = os.environ | ENV | {"TMPDIR": str(temp)}
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(script)], env=env, cwd=tmp_path) as operator:
        try:
            daemon = asyncio.run(started(tmp_path / "pid"))
            tree = psutil.Process(operator.pid).children(recursive=True)
        finally:
            operator.kill()
    assert daemon in tree
    eventually(lambda: not any(map(is_alive, tree)))
    assert list(temp.iterdir()) == []


def test_a_task_left_to_itself_finishes_and_is_reaped(fast, tmp_path):
    gate, done, folder = tmp_path / "gate", tmp_path / "done", engine_folder(fast, tmp_path)
    job = {"shell": f"until test -e {gate}; do sleep 0.1; done; touch {done}", "async": 120, "poll": 0}
    assert fast.play(write_playbook(tmp_path, job)).code == 0
    (server,) = fast.supervisor.children()
    assert server.children(), "orphans would go to process 1, which may be the operator"
    gate.touch()
    eventually(lambda: done.exists() and not server.children())
    eventually(lambda: not list(folder.glob("run-*")))


def test_an_error_in_the_listener_ends_the_run(fast, tmp_path):
    def listener(event):
        if event["event"] == "runner_on_start":
            raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        fast.play(write_playbook(tmp_path, {"pause": {"minutes": 10}}), listener)
    assert len(fast.supervisor.children(recursive=True)) == 1


def test_files_are_private_and_gone_after_the_run(fast, tmp_path):
    folder = engine_folder(fast, tmp_path)
    listing = show(f"lookup('pipe', 'stat -c %a {folder} {folder}/run-* {folder}/run-*/variables').split()")
    assert fast.play(write_playbook(tmp_path, listing), unsafe_vars={"a": "b"}).messages == [
        ["700", "700", "600"]
    ]
    eventually(lambda: not list(folder.glob("run-*")))
    assert list(fast.folder.iterdir()) == []


def test_a_temp_folder_that_takes_no_more_is_named(run_folder, tmp_path):
    with SyncEngine("stock", run_folder, {"TMPDIR": str(tmp_path)}) as runner:
        runner.supervisor.children()[0].rlimit(resource.RLIMIT_FSIZE, (0, 0))
        with pytest.raises(UserError, match=f"cannot write to the temp folder {tmp_path} .* free some space"):
            runner.play(write_playbook(tmp_path, show(1)))


def test_a_run_can_give_way_to_others(fast, tmp_path):
    playbook = write_playbook(tmp_path, show("lookup('pipe', 'nice')"))
    assert int(fast.play(playbook, nice=3).messages[0]) == min(os.nice(0) + 3, 19)


def test_a_spare_serves_one_urgent_run_and_may_die_or_be_cancelled(run_folder, tmp_path):
    asking = write_playbook(
        tmp_path, show("[lookup('file', '/proc/self/stat').split()[0], given | default(0)]")
    )

    def spare():
        eventually(lambda: len(server.children()) == 1)
        return server.children()[0]

    async def cancel():
        hanging = write_playbook(tmp_path / "hanging", daemon_task(tmp_path / "pid"))
        run = asyncio.create_task(runner.play_async(hanging, urgent=True))
        daemon = await started(tmp_path / "pid")
        run.cancel()
        await asyncio.wait([run])
        assert not daemon.is_running()

    with SyncEngine("fast", run_folder) as runner:
        (server,) = runner.supervisor.children()
        assert runner.play(asking, urgent=True).code == 0
        for given in ({"given": 1}, {}, {}):  # The third spare is the first to copy pages early.
            waiting = str(spare().pid)
            assert runner.play(asking).messages[0][0] != waiting
            assert runner.play(asking, urgent=True, extravars=given).messages == [[waiting, len(given)]]
        spare().kill()
        eventually(lambda: not server.children())
        assert runner.play(asking, urgent=True).code == 0
        runner.loop.run(cancel())
        last = spare()
    assert not is_alive(last)
