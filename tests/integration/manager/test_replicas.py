"""Leader election and sharding, with real processes on real Leases."""

import hashlib
import itertools
import os
import signal
import socket
from collections import defaultdict
from datetime import UTC, datetime

import pytest

from helpers import Kind
from scripted_operator import annotate, journal, new, runs, scripted_project, warnings
from watchkeeper.kube.objects import Ref
from watchkeeper.manager.slots import SLOTS, read_table, slot_of
from watchkeeper.testing import consistently, eventually

WIDGET = Kind()
TIMING = ["--leader-elect-lease-duration=5s", "--leader-elect-renew-deadline=4s", "--leader-election-id=lock"]
# Writes for as long as it is let, and shrugs off refusals.
SCRIBBLE = """
    while not Path(spec["stop"]).exists():
        try:
            await client.apply(cm("scribble", {"pid": str(os.getpid()), "n": secrets.token_hex()}))
        except ApiError:
            pass
        await asyncio.sleep(0.02)
"""


@pytest.fixture
def start_replica(start_operator, cluster, tmp_path):
    project = scripted_project(tmp_path, {WIDGET: {}})

    def start(*flags):
        return start_operator(
            project, args=[*TIMING, f"--leader-election-namespace={cluster.namespace}", *flags]
        )

    return start


def leads(operator):
    return operator.metric("leader_election_master_status", name="lock") == 1


def lease(cluster):
    return cluster.get("Lease", "lock")


def slots(operator):
    return operator.metric("watchkeeper_shard_slots")


def test_a_standby_is_ready_idle_and_takes_over_on_a_clean_shutdown(start_replica, cluster, tmp_path):
    # The Lease would last ten minutes, so only its release can explain the take-over.
    first = start_replica("--leader-elect", "--leader-elect-lease-duration=600s")
    resource = cluster.create(new(WIDGET, f'await released("{tmp_path}/go")'))
    eventually(lambda: runs(first, resource))
    second = start_replica("--enable-leader-election")
    os.kill(first.pid, signal.SIGTERM)
    renewed = lease(cluster)["spec"]["renewTime"]
    eventually(lambda: lease(cluster)["spec"]["renewTime"] != renewed)
    assert (leads(second), runs(second, resource), second.probe("/readyz")) == (False, 0, 200)
    (tmp_path / "go").touch()
    eventually(lambda: runs(second, resource))
    assert journal(first, "end")[0][2] < journal(second)[0][2]
    assert lease(cluster)["spec"]["leaseTransitions"] == 1


@pytest.mark.slow
def test_a_lease_held_by_upstream_is_waited_for(start_replica, cluster):
    def renew_as_upstream():
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": "old-pod_1234", "leaseDurationSeconds": 3, "renewTime": now}
        cluster.apply(
            {
                "apiVersion": "coordination.k8s.io/v1",
                "kind": "Lease",
                "metadata": {"name": "lock"},
                "spec": spec,
            }
        )

    renew_as_upstream()
    operator = start_replica("--leader-elect")
    consistently(lambda: renew_as_upstream() or not leads(operator), 4)
    eventually(lambda: leads(operator))
    assert lease(cluster)["spec"]["holderIdentity"].startswith(f"{socket.gethostname()}_")


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["--leader-elect", "--sharded"])
def test_a_frozen_replica_writes_nothing_once_thawed_and_stands_again(start_replica, cluster, tmp_path, mode):
    def writer():
        return int(cluster.get("ConfigMap", "scribble")["data"]["pid"])

    first = start_replica(mode)
    resource = cluster.create(new(WIDGET, SCRIBBLE, spec={"stop": str(tmp_path / "stop")}))
    eventually(lambda: writer() == first.pid)
    second = start_replica(mode)
    os.kill(first.pid, signal.SIGSTOP)
    eventually(lambda: writer() == second.pid)
    os.kill(first.pid, signal.SIGCONT)
    eventually(lambda: runs(first, resource, "end") == 1)
    consistently(lambda: writer() == second.pid, 1)
    (tmp_path / "stop").touch()
    second.stop()
    eventually(lambda: runs(first, resource) == 2)


def test_when_lease_calls_stall_runs_end_before_the_lease_can_pass(start_replica, cluster, tmp_path):
    operator = start_replica("--leader-elect")
    resource = cluster.create(new(WIDGET, "await asyncio.sleep(600)"))
    eventually(lambda: runs(operator, resource))
    with socket.create_server(("127.0.0.1", 0)) as never_answers:
        hook = {
            "name": "stall.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{never_answers.getsockname()[1]}"},
            "rules": [
                {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["leases"]}
            ],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}},
            "timeoutSeconds": 20,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
        stall = cluster.create(head | {"metadata": {"name": cluster.namespace}, "webhooks": [hook]})
        eventually(lambda: runs(operator, resource, "end"))
        renewed = datetime.fromisoformat(lease(cluster)["spec"]["renewTime"]).timestamp()
        assert journal(operator, "end")[0][2] < renewed + lease(cluster)["spec"]["leaseDurationSeconds"]
        assert warnings(operator, "ending all runs and standing again")
        assert (leads(operator), operator.probe("/healthz")) == (False, 200)
        cluster.delete(stall)
    eventually(lambda: runs(operator, resource) == 2)


def test_shards_divide_the_work_and_move_only_their_share(start_replica, cluster):
    replicas = [start_replica("--sharded") for _ in range(2)]
    eventually(lambda: [slots(replica) for replica in replicas] == [SLOTS // 2] * 2)
    resources = [cluster.create(new(WIDGET, "await asyncio.sleep(0.05)", f"r{n}")) for n in range(45)]
    for resource in resources:
        cluster.wait_ready(resource)
    before, refs = read_table(lease(cluster)), [Ref.of(resource) for resource in resources]
    assigned = {frozenset(ref.name for ref in refs if slot_of(ref) in share) for share in before.values()}
    shares = [frozenset(name for _, name, _ in journal(replica)) for replica in replicas]
    assert not shares[0] & shares[1]
    assert set(shares) == assigned

    replicas.append(start_replica("--sharded"))
    eventually(lambda: sorted(slots(replica) for replica in replicas) == [170, 171, 171])
    after = read_table(lease(cluster))
    assert all(after[name] < before[name] for name in before)

    replicas[0].kill()
    for resource in resources:
        cluster.patch(resource, {"spec": {"size": 2}})
    for resource in resources:
        cluster.wait_ready(resource)
    eventually(lambda: len(cluster.list("Lease")) == 3)
    for replica in replicas[1:]:
        assert replica.stop() == 0
    assert [found["spec"]["holderIdentity"] for found in cluster.list("Lease")] == [""]

    marks = defaultdict(list)
    for replica, mark in itertools.product(replicas[1:], ("start", "end")):
        for _, name, at in journal(replica, mark):
            marks[name].append((at, mark))
    for timeline in marks.values():
        assert [mark for _, mark in sorted(timeline)] == ["start", "end"] * (len(timeline) // 2)


@pytest.mark.slow
def test_a_leader_and_shards_never_work_at_once(start_replica, cluster):
    leader = start_replica("--leader-elect")
    resource = cluster.wait_ready(cluster.create(new(WIDGET)))
    shard = start_replica("--leader-elect", "--sharded")
    consistently(lambda: slots(shard) == 0, 2)
    leader.stop()
    eventually(lambda: slots(shard) == SLOTS)
    leader.start()
    annotate(cluster, resource, reconcile_at="now")
    consistently(lambda: not leads(leader), 6)
    assert (runs(leader, resource), runs(shard, resource)) == (1, 2)


@pytest.mark.slow
def test_a_shard_deletes_a_dead_replicas_lease_and_no_other_with_its_label(start_replica, cluster):
    def expired(name, holder):
        labels = {"watchkeeper.dev/shard-group": hashlib.sha256(b"lock").hexdigest()[:32]}
        head = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
        spec = {"holderIdentity": holder, "leaseDurationSeconds": 1}
        return cluster.create(head | {"metadata": {"name": name, "labels": labels}, "spec": spec})

    replica = "pod_0b9c2f0e-7a52-4c3e-9d55-3f1f6c1d2e4a"
    others = [expired("database", replica), expired("lock-9876543210", "someone")]
    dead = expired("lock-0123456789", replica)
    start_replica("--sharded")
    cluster.wait_gone(dead)
    consistently(lambda: all(map(cluster.find, others)), 0.3)


@pytest.mark.slow
def test_a_shard_keeps_only_its_own_resources_and_takes_more_over_with_no_run(
    start_operator, cluster, tmp_path
):
    project = scripted_project(tmp_path, {WIDGET: {"runOnStart": "changed", "reconcilePeriod": "10h"}})
    flags = [*TIMING, f"--leader-election-namespace={cluster.namespace}", "--sharded"]

    def has(operator, metric="resource_created_at_seconds"):
        return operator.metrics_text().count(f"\n{metric}{{")

    first = start_operator(project, args=flags)
    resources = [
        cluster.create(new(WIDGET, "await client.apply(cm(resource.name))", f"w{n}")) for n in range(24)
    ]
    for resource in resources:
        cluster.wait_ready(resource)
    second = start_operator(project, args=flags)
    eventually(lambda: slots(second) == SLOTS / 2 and has(first) + has(second) == 24 and 0 < has(second) < 24)
    first.stop()
    eventually(lambda: has(second, "watchkeeper_resource_next_run_seconds") == 24)
    cluster.delete("ConfigMap", "w0")
    cluster.wait_for("ConfigMap", "w0")
    assert [name for _, name, _ in journal(second)] == ["w0"]
