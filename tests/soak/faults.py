"""Each fault is mended before the next. The sleeps are the faults' lengths."""

import itertools
import os
import signal
import time
from collections import Counter
from contextlib import suppress

import psutil

from watchkeeper.testing import eventually

LEASE_SECONDS = 6


class Faults:
    def __init__(self, sandbox, cluster, wire, token_file, chance):
        self.replicas = []
        self.done = Counter()
        self._sandbox = sandbox
        self._cluster = cluster
        self._wire = wire
        self._token_file = token_file
        self._chance = chance
        self._accounts = itertools.count()
        self._deck = []
        self.kinds = [
            *(self.kill_operator, self.kill_engine, self.kill_run, self.kill_helm, self.freeze_leader),
            *(self.restart_api_server, self.restart_etcd, self.compact_etcd, self.rotate_token),
            *(self.stall_connections, self.cut_connections, self.throttle_connections),
        ]

    def strike(self):
        """Faults are dealt from a shuffled deck, so that even a short soak has each once."""
        self._deck = self._deck or self._chance.sample(self.kinds, len(self.kinds))
        fault = self._deck.pop()
        if fault() is not False:
            self.done[fault.__name__] += 1

    def kill_operator(self):
        replica = self._busy_replica()
        replica.kill()
        replica.start()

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
        time.sleep(LEASE_SECONDS + 2)
        os.kill(replica.pid, signal.SIGCONT)

    def restart_api_server(self):
        self._sandbox.restart_api_server()

    def restart_etcd(self):
        self._sandbox.restart_etcd()

    def compact_etcd(self):
        self._sandbox.compact_etcd()

    def rotate_token(self):
        number = next(self._accounts)
        token = eventually(lambda: self._sandbox.service_account_token("default", f"operator-{number}"))
        (fresh := self._token_file.with_suffix(".new")).write_text(token)
        fresh.replace(self._token_file)
        eventually(lambda: self._cluster.delete("ServiceAccount", f"operator-{number - 1}") in (True, False))

    def stall_connections(self):
        self._wire.silence()
        time.sleep(self._chance.uniform(1, LEASE_SECONDS))
        self._wire.cut()

    def cut_connections(self):
        self._wire.cut()

    def throttle_connections(self):
        self._wire.delay = 0.05
        time.sleep(3)
        self._wire.delay = 0

    def _busy_replica(self):
        leaders = [replica for replica in self.replicas if replica.metric("leader_election_master_status")]
        return self._chance.choice(leaders or self.replicas)

    def _kill(self, is_wanted):
        deadline = time.monotonic() + 3 * LEASE_SECONDS
        while time.monotonic() < deadline:
            for replica in self.replicas:
                for process in psutil.Process(replica.pid).children(recursive=True):
                    with suppress(psutil.Error):
                        if is_wanted(process):
                            process.kill()
                            return True
            time.sleep(0.05)
        return False


def _engine_depth(process):
    """The engine's keeper is 1, its server 2, and runs are below that."""
    return sum("ansible/engine" in " ".join(each.cmdline()) for each in (process, *process.parents()))
