"""What must hold once the faults have stopped."""

import asyncio
import re
import threading
from collections import defaultdict
from contextlib import suppress

import psutil

from soak.project import CHART, CUSTOM, KINDS
from watchkeeper.kube.client import connect
from watchkeeper.kube.credentials.loading import CredentialSource
from watchkeeper.kube.objects import CONFIG_MAP
from watchkeeper.kube.watch.watcher import Watcher
from watchkeeper.testing import condition

MARK = "SOAK_REPLICA"
_SPARE_DESCRIPTORS = 12  # Idle connections, and watches of kinds that came later.


class Witness:
    """Sees every ConfigMap written, past the faulty relay."""

    def __init__(self, sandbox, report):
        self.kept = set()
        self._report = report
        self._signers = defaultdict(list)
        self._source = CredentialSource(sandbox.kubeconfig)
        threading.Thread(target=lambda: asyncio.run(self._watch()), daemon=True).start()

    async def _watch(self):
        async with connect(self._source) as (connection, client):
            await Watcher(connection, client, CONFIG_MAP, "default", self).run()

    async def relist(self, objects):
        async for obj in objects:
            self.changed(obj, deleted=False)

    def changed(self, obj, *, deleted):
        name = obj["metadata"]["name"]
        if name.endswith("-pen") and deleted:
            self._signers.pop(name, None)
        elif name.endswith("-kept"):
            self.kept.add(name)
        elif name.endswith("-pen"):
            run, signers = obj["data"]["run"], self._signers[name]
            if run in signers and run != signers[-1]:
                self._report(f"the writes of two runs to {name} interleaved")
            signers.append(run)


def state_problems(cluster, users, witness):
    kept = {f"{name}-kept" for name in (*users.alive, *users.deleted)} & witness.kept.copy()
    maps = {obj["metadata"]["name"]: obj for obj in cluster.list("ConfigMap")}
    resources = {obj["metadata"]["name"]: obj for kind in KINDS for obj in cluster.list(kind.gvk)}
    releases = defaultdict(list)
    for stored in cluster.list("Secret", labels="owner=helm"):
        releases[stored["metadata"]["labels"]["name"]].append(stored["metadata"]["labels"]["status"])
    roles = {role["metadata"]["name"].partition("-only")[0] for role in cluster.list("ClusterRole")}

    for name, (kind, value) in users.alive.items():
        ready = condition(resources[name], "Ready") or {}
        if (ready.get("status"), ready.get("observedGeneration")) != (
            "True",
            resources[name]["metadata"]["generation"],
        ):
            yield f"{name} is not Ready: {ready}"
        if (found := maps.get(name, {}).get("data")) != {"value": value}:
            yield f"{name} has {found}, and its spec says {value}"
        statuses = releases[name]
        if kind is CHART and (statuses.count("deployed") != 1 or any("ing" in status for status in statuses)):
            yield f"the release {name} has the revisions {statuses}"
    for name, kind in users.deleted.items():
        left = {name, f"{name}-pen"} & (maps.keys() | resources.keys() | roles)
        if left or releases[name]:
            yield f"{name} was deleted, and left {left or 'its release'}"
        if kind is not CHART and f"{name}-kept" in maps and f"{name}-tomb" not in maps:
            yield f"{name} had a run, and its finalizer had none"
    for name in kept - maps.keys():
        yield f"{name} is marked keep, and is gone"


def footprint(replica):
    process = psutil.Process(replica.pid)
    files = [
        path for path in replica.temp_folder.rglob("*") if any(kind.lower() in str(path) for kind in CUSTOM)
    ]
    return {
        "processes": len(process.children(recursive=True)),
        "descriptors": process.num_fds(),
        "files": len(files),
    }


def leaks(replica, at_rest):
    now, allowed = footprint(replica), at_rest | {"descriptors": at_rest["descriptors"] + _SPARE_DESCRIPTORS}
    return [
        f"{replica.name} has {now[what]} {what} at rest, and had {at_rest[what]} at first"
        for what in now
        if now[what] > allowed[what]
    ]


def remains(replica):
    """For a replica that has stopped. Whatever it started, in any of its lives, inherited its mark."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == replica.mark:
                yield f"process {process.pid} lives on: {process.cmdline()}"
    for path in replica.temp_folder.iterdir():
        yield f"{path.name} is left in the temp folder"


def crashes(replica):
    """A handler whose API call meets a fault is logged with its traceback too, and that is no crash."""
    for record in replica.take_records():
        trace = record.get("stacktrace", "")
        met_a_fault = record["msg"] == "The handler raised an exception" and re.search(
            r"^watchkeeper\.kube\.errors\.\w+: .*\Z", trace, re.MULTILINE
        )
        if trace and not met_a_fault:
            end = "\n".join(trace.splitlines()[-8:])
            yield f"a crash: {record['msg']}:\n{end}"
