"""Each fault is mended before the next. The sleeps are the faults' lengths."""

import itertools
import os
import signal
import time
from collections import Counter
from contextlib import suppress

import psutil

from watchkeeper.support.errors import UserError
from watchkeeper.testing import eventually

_GARBAGE_ANSWERS = 40


class Faults:
    def __init__(self, world, sandbox, relay, garbage, chance, lease_seconds):
        self.replicas = []
        self.done = Counter()
        self.token_file = world.project.with_name("token")
        self.lease_flags = [
            f"--leader-elect-lease-duration={lease_seconds}s",
            f"--leader-elect-renew-deadline={lease_seconds * 2 // 3}s",
        ]
        self._lease_seconds = lease_seconds
        self._sandbox = sandbox
        self._cluster, self._sleep = world.cluster, world.findings.sleep
        self._garbage = garbage
        self._relay = relay
        self._chance = chance
        self._accounts = itertools.count()
        self._kinds = [
            *(self.kill_operator, self.kill_engine, self.kill_run, self.kill_helm, self.freeze_leader),
            *(self.restart_api_server, self.restart_etcd, self.compact_etcd, self.rotate_token),
            *(self.stall_connections, self.cut_connections, self.throttle_connections, self.answer_garbage),
        ]

    def shuffled(self):
        return self._chance.sample(self._kinds, len(self._kinds))

    def strike(self, fault):
        if fault() is not False:
            self.done[fault.__name__] += 1

    def revive_collector(self):
        """kube-controller-manager gives up if a fault meets it as it starts. A kubelet would restart it."""
        if (controllers := self._sandbox._controllers).process.poll() is not None:
            self._sandbox._admin._loop.call_soon_threadsafe(controllers._restart)

    def kill_operator(self):
        self.restart(self._busy_replica())

    def restart(self, replica):
        replica.kill()
        _start(replica.start)

    def kill_engine(self):
        return self._kill(lambda process: _engine_depth(process) == 2)

    def kill_run(self):
        return self._kill(lambda process: _engine_depth(process) > 2 and process.status() == "running")

    def kill_helm(self):
        return self._kill(lambda process: process.name() == "helm")

    def freeze_leader(self):
        """Its runs go on, and their writes are waiting for it when it thaws."""
        replica = self._busy_replica()
        os.kill(replica.pid, signal.SIGSTOP)
        time.sleep(self._lease_seconds + 2)
        os.kill(replica.pid, signal.SIGCONT)

    def restart_api_server(self):
        self._sandbox.stop_api_server()
        _start(self._sandbox.start_api_server)

    def restart_etcd(self):
        self._sandbox.stop_etcd()
        _start(self._sandbox.start_etcd)

    def compact_etcd(self):
        with suppress(UserError, OSError):  # A starved etcd may not answer in time.
            return self._sandbox.compact_etcd()
        return False

    def rotate_token(self):
        number = next(self._accounts)
        token = eventually(lambda: self._sandbox.service_account_token("default", f"operator-{number}"), 300)
        (fresh := self.token_file.with_suffix(".new")).write_text(token)
        fresh.replace(self.token_file)
        eventually(
            lambda: self._cluster.delete("ServiceAccount", f"operator-{number - 1}") in (True, False), 300
        )

    def stall_connections(self):
        self._relay.silence()
        self._sleep(self._chance.uniform(1, self._lease_seconds))
        self._relay.cut()

    def cut_connections(self):
        self._relay.cut()

    def throttle_connections(self):
        self._relay.delay = 0.05
        self._sleep(3)
        self._relay.delay = 0

    def answer_garbage(self):
        before, real = self._garbage.answers, self._relay.target
        deadline = time.monotonic() + 2 * self._lease_seconds
        self._relay.target = self._garbage.port
        self._relay.cut()
        while self._garbage.answers < before + _GARBAGE_ANSWERS and time.monotonic() < deadline:
            self._sleep(0.2)
        self._relay.target = real
        self._relay.cut()
        return self._garbage.answers > before

    def _busy_replica(self):
        """Who leads depends on timing, and must not change how many random numbers are drawn."""
        replicas = self._chance.sample(self.replicas, len(self.replicas))
        with suppress(OSError):
            return max(replicas, key=lambda replica: replica.metric("leader_election_master_status"))
        return replicas[0]

    def _kill(self, is_wanted):
        deadline = time.monotonic() + 3 * self._lease_seconds
        while time.monotonic() < deadline:
            for replica in self.replicas:
                for process in _descendants(replica):
                    with suppress(psutil.Error):
                        if is_wanted(process):
                            process.kill()
                            return True
            self._sleep(0.1)
        return False


def _descendants(replica):
    with suppress(psutil.Error):
        return psutil.Process(replica.pid).children(recursive=True)
    return []


def _start(start):
    """Another program on this machine may hold the port for a while."""
    eventually(lambda: start() is None, 120)


def _engine_depth(process):
    """The engine's keeper is 1, its server 2, and runs are below that."""
    return sum("ansible/engine" in " ".join(each.cmdline()) for each in (process, *process.parents()))
