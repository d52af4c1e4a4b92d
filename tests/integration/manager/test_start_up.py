"""Readiness and the process's limits, with the operator started as a pod starts it."""

import os
import platform
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import ExitStack

import psutil
import pytest

from helpers import Kind
from http_relay import HTML, HttpRelay
from scripted_operator import grant, new, scripted_project
from watchkeeper.sandbox.processes import free_ports
from watchkeeper.testing import eventually

KINDS = [Kind(f"Kind{n}") for n in range(5)]
# Frees a large block, which raises a threshold that is not fixed, and asks whether the next is mapped.
IS_MAPPED = """
    import ctypes
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    libc.free(ctypes.c_void_p(libc.malloc(24 << 20)))
    size = ctypes.c_size_t.from_address(libc.malloc(20 << 20) - ctypes.sizeof(ctypes.c_size_t))
    resource.status["mapped"] = bool(size.value & 2)
"""


class Pod:
    def __init__(self, project, kubeconfig, namespaces, ulimit):
        [self.port] = free_ports(1)
        self.log = project / "log"
        command = [sys.executable, "-P", "-m", "watchkeeper", "run", "--metrics-bind-address=0"]
        command += [f"--health-probe-bind-address=127.0.0.1:{self.port}"]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                ["sh", "-c", f'ulimit {ulimit} >/dev/null && exec "$@"', "sh", *command],
                cwd=project,
                env=os.environ | {"KUBECONFIG": str(kubeconfig), "WATCH_NAMESPACE": ",".join(namespaces)},
                stderr=log,
            )

    def readiness(self):
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://127.0.0.1:{self.port}/readyz"
            ) as answer:
                return answer.read().decode()
        except urllib.error.HTTPError as refusal:
            with refusal:
                return refusal.read().decode()
        except OSError:
            return ""


@pytest.fixture
def start_pod(sandbox, cluster, tmp_path):
    with ExitStack() as stack:

        def start(kinds, kubeconfig=sandbox.kubeconfig, more_namespaces=0, ulimit="-n"):
            sandbox.install_project(scripted_project(tmp_path, {kind: {} for kind in kinds}))
            namespaces = [*(f"absent-{n}" for n in range(more_namespaces)), cluster.namespace]
            pod = Pod(tmp_path, kubeconfig, namespaces, ulimit)
            stack.callback(pod.process.wait)
            stack.callback(pod.process.kill)
            return pod

        yield start


def test_it_is_not_ready_until_the_api_server_has_answered(start_pod, sandbox):
    with HttpRelay(sandbox) as relay:
        relay.answer("", HTML)
        pod = start_pod(KINDS[:1], relay.kubeconfig)
        eventually(lambda: "text/html" in pod.readiness(), timeout=20)
        relay.reset()
        eventually(lambda: pod.readiness() == "ok")


def test_it_is_not_ready_until_it_may_list_its_kind(start_pod, sandbox, cluster):
    pod = start_pod(KINDS[:1], sandbox.user_kubeconfig("newcomer"))
    eventually(lambda: "cannot list" in pod.readiness(), timeout=20)
    grant(cluster, "newcomer", (KINDS[0].group, "*", "*"))
    eventually(lambda: pod.readiness() == "ok")


def test_more_watches_than_descriptors_are_refused_at_start_up(start_pod):
    pod = start_pod(KINDS, more_namespaces=219, ulimit="-n 1024")
    assert pod.process.wait(20) == 1
    assert "1100 watches" in pod.log.read_text() and "raise it (`ulimit -n`) to 1356" in pod.log.read_text()


@pytest.mark.slow
def test_a_soft_limit_of_1024_descriptors_is_enough_for_1100_watches(start_pod, cluster):
    pod = start_pod(KINDS, more_namespaces=219, ulimit="-S -n 1024")
    for resource in [cluster.create(new(kind)) for kind in KINDS]:
        cluster.wait_ready(resource)
    eventually(lambda: psutil.Process(pod.process.pid).num_fds() > 1100)
    assert "Too many open files" not in pod.log.read_text()


@pytest.mark.slow
def test_watches_of_children_leave_descriptors_for_the_runs(start_pod, cluster):
    pod = start_pod(KINDS[:1], more_namespaces=63, ulimit="-n 128")
    cluster.wait_ready(cluster.create(new(KINDS[0], 'await client.apply(cm("child"))')))
    log = pod.log.read_text()
    assert "If runs make or read 8 more kinds" in log and "Further children are repaired only" in log


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the threshold is glibc's")
@pytest.mark.parametrize(("env", "mapped"), [({}, True), ({"MALLOC_MMAP_THRESHOLD_": str(30 << 20)}, False)])
def test_large_blocks_stay_off_the_heap_unless_the_user_chose_otherwise(
    start_operator, cluster, tmp_path, env, mapped
):
    start_operator(scripted_project(tmp_path, {KINDS[0]: {}}), env=env)
    assert cluster.wait_ready(cluster.create(new(KINDS[0], IS_MAPPED)))["status"]["mapped"] is mapped
