"""The operator as a container has it: as PID 1, with a small temp volume of its own."""

import subprocess
from pathlib import Path

import psutil
import pytest

from helpers import Kind, write_project
from watchkeeper.testing import Operator, condition, eventually

UNSHARE = [
    "unshare",
    "--user",
    "--map-root-user",
    "--mount",
    "--pid",
    "--fork",
    "--kill-child",
    "--mount-proc",
]
WITH_SMALL_TEMP = 'mount -t tmpfs -o size=16m none "$TMPDIR" && exec "$@"'
KIND = Kind()
TASKS = """
    - {command: sleep 0.1, async: 30, poll: 0, when: background | default(false)}
"""


class Contained(Operator):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self._command[:0] = [*UNSHARE, "sh", "-c", WITH_SMALL_TEMP, "sh"]

    @property
    def init(self):
        [process] = psutil.Process(self.pid).children()
        return process

    @property
    def volume(self):
        return Path(f"/proc/{self.init.pid}/root{self.temp_folder}")

    def remount(self, mode):
        enter = [
            "nsenter",
            f"--target={self.init.pid}",
            "--user",
            "--mount",
            "--pid",
            "--preserve-credentials",
        ]
        subprocess.run([*enter, "mount", "-o", f"remount,bind,{mode}", self.temp_folder], check=True)


@pytest.fixture(scope="module")
def operator(sandbox, tmp_path_factory):
    if subprocess.run(["sh", "-c", " ".join([*UNSHARE, "true"])], capture_output=True).returncode:
        pytest.skip("needs Linux user namespaces")
    files = {"roles/work/tasks/main.yml": TASKS}
    project = write_project(tmp_path_factory.mktemp("contained"), [KIND.watch(role="work")], files, [KIND])
    with Contained(project, sandbox, env={"ANSIBLE_GATHERING": "explicit"}) as started:
        yield started


def failure_of(cluster, resource):
    return condition(cluster.wait_condition(resource, "Failure"), "Failure")["message"]


def test_a_full_temp_folder_fails_runs_until_there_is_room(operator, cluster):
    filler = operator.volume / "filler"
    with pytest.raises(OSError, match="No space left"):
        filler.write_bytes(bytes(17 << 20))
    resource = cluster.create(KIND.new())
    message = failure_of(cluster, resource)
    assert f"cannot write to the temp folder {operator.temp_folder} (No space left on device)" in message
    filler.unlink()
    cluster.wait_ready(resource)


def test_a_read_only_temp_folder_fails_runs_until_it_is_mended(operator, cluster):
    operator.remount("ro")
    resource = cluster.create(KIND.new())
    assert "(Read-only file system)" in failure_of(cluster, resource)
    operator.remount("rw")
    cluster.wait_ready(resource)
    assert "Traceback" not in operator.logs


@pytest.mark.parametrize("runs", [2, pytest.param(20, marks=pytest.mark.slow)])
def test_background_tasks_leave_no_zombies(operator, cluster, runs):
    cluster.wait_ready(cluster.create(KIND.new("idle")))
    at_rest = set(operator.init.children(recursive=True))
    for resource in [cluster.create(KIND.new(f"n{n}", {"background": True})) for n in range(runs)]:
        cluster.wait_ready(resource, timeout=200)
    eventually(lambda: set(operator.init.children(recursive=True)) <= at_rest)
    assert psutil.STATUS_ZOMBIE not in {
        process.status() for process in operator.init.children(recursive=True)
    }
