"""Which pod explains a workload, and what it costs to know."""

import asyncio
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from pod_statuses import EVICTED, READY, container, crash_loop, ended, having, unpullable
from watchkeeper.controller.children.dependents import Dependents
from watchkeeper.controller.children.informers import SharedInformers
from watchkeeper.controller.children.pod_informer import SPARE_PODS_KEPT, Follower, PodInformer
from watchkeeper.controller.children.tracking import State, TrackedObject
from watchkeeper.controller.children.workload_pods import Workload
from watchkeeper.controller.status.conditions import Status
from watchkeeper.kube.objects import Ref
from watchkeeper.support.tasks import Tasks

SELECTOR = {
    "matchLabels": {"app": "web"},
    "matchExpressions": [{"key": "debug", "operator": "DoesNotExist"}],
}
LOOPING = having(container(crash_loop(), ended(1)))
FAILED = having(container(ended(1)), phase="Failed")
KILLED = having(container(ended(137, "OOMKilled")), phase="Failed")


def head(kind, name, uid):
    return {"apiVersion": "batch/v1" if kind == "Job" else "apps/v1", "kind": kind, "name": name, "uid": uid}


def pod(status, minute=30, *, of="ReplicaSet web-a", uid="u", labels=None, **metadata):
    kind, owner = of.split()
    metadata |= {
        "name": f"{owner}-{minute}",
        "namespace": "n",
        "creationTimestamp": f"2026-01-01T00:{minute}:00Z",
        "labels": {"app": "web", "pod-template-hash": owner[-1]} | (labels or {}),
        "ownerReferences": [head(kind, owner, uid) | {"controller": True}],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "status": status}


def follow(informer, kind="Deployment", notify=lambda: None):
    metadata = {"name": "web", "namespace": "n", "uid": "u"}
    obj = head(kind, "", "") | {"metadata": metadata, "spec": {"selector": SELECTOR}}
    informer.add(follower := Follower(Ref.of(obj), Workload.of(obj), notify, since="2026-01-01T00:20:00Z"))
    return follower


async def listing(pods):
    for each in pods:
        yield each


async def informer_of(*pods, client=None):
    informer = PodInformer(client)
    informer.watcher = SimpleNamespace(is_forbidden=False, synced=SimpleNamespace(is_set=lambda: True))
    await informer.relist(listing(pods))
    return informer


def reason(informer, follower):
    return informer.problem_for(follower).partition(":")[0]


@pytest.mark.parametrize(
    ("kind", "pods", "expected"),
    [
        ("Deployment", [pod(READY), pod(unpullable(), 40, of="ReplicaSet web-b")], "ImagePullBackOff"),
        ("Deployment", [pod(LOOPING), pod(unpullable(), 40, of="ReplicaSet web-b")], "ImagePullBackOff"),
        ("Deployment", [pod(LOOPING, of="ReplicaSet web-admin-a")], ""),
        ("Deployment", [pod(LOOPING, labels={"pod-template-hash": "z"})], ""),
        ("Deployment", [pod(LOOPING, labels={"app": "other"})], ""),
        ("Deployment", [pod(LOOPING, labels={"debug": "yes"})], ""),
        ("Deployment", [pod(LOOPING, of="Job web")], ""),
        ("Deployment", [pod(LOOPING, deletionTimestamp="2026-01-01T00:31:00Z")], ""),
        ("Deployment", [pod(EVICTED)], "Evicted"),
        ("Deployment", [pod(EVICTED, 10)], ""),
        ("Deployment", [pod(EVICTED | {"conditions": [{"lastTransitionTime": "2026-02"}]}, 10)], "Evicted"),
        ("Deployment", [pod(EVICTED, 40), pod(LOOPING)], "CrashLoopBackOff"),
        ("StatefulSet", [pod(LOOPING, of="StatefulSet web")], "CrashLoopBackOff"),
        ("DaemonSet", [pod(LOOPING, of="DaemonSet web")], "CrashLoopBackOff"),
        ("Job", [pod(FAILED, 10, of="Job web"), pod(KILLED, 11, of="Job web")], "OOMKilled"),
        ("Job", [pod(FAILED, of="Job web", uid="of-an-earlier-job")], ""),
    ],
)
async def test_the_pod_that_explains_a_workload(kind, pods, expected):
    informer = await informer_of(*pods)
    assert reason(informer, follow(informer, kind)) == expected


async def test_replicas_do_not_take_turns_but_a_new_revision_takes_over():
    informer = await informer_of(pod(LOOPING))
    follower = follow(informer)
    assert reason(informer, follower) == "CrashLoopBackOff"
    informer.changed(pod(unpullable(), 31), deleted=False)
    assert reason(informer, follower) == "CrashLoopBackOff"
    informer.changed(newest := pod(unpullable(), 32, of="ReplicaSet web-b"), deleted=False)
    assert reason(informer, follower) == "ImagePullBackOff"
    informer.changed(newest, deleted=True)
    await informer.relist(listing([]))
    assert reason(informer, follower) == ""


async def test_an_ordinary_start_wakes_nobody():
    informer, calls = await informer_of(), []
    follow(informer, notify=lambda: calls.append(1))
    for status in ({}, having(container({"waiting": {"reason": "ContainerCreating"}})), READY):
        informer.changed(pod(status), deleted=False)
    assert not calls


async def test_past_the_limit_a_follower_lists_its_own_pods_and_events_win():
    selectors = []

    async def pages(gvk, namespace, labels, fields):
        selectors.append(labels)
        informer.changed(pod(READY, 40), deleted=False)
        yield {"items": [pod(LOOPING), pod(unpullable(), 40)]}

    others = [pod(LOOPING, of=f"Job other-{number}") for number in range(SPARE_PODS_KEPT)]
    informer = await informer_of(*others, pod(LOOPING), client=SimpleNamespace(pages=pages))
    follower = follow(informer)
    assert informer.problem_for(follower) is None
    await informer._catch_up(follower.ref)
    assert (reason(informer, follower), selectors) == ("CrashLoopBackOff", ["app in (web),!debug"])
    informer.remove(follower)
    assert len(informer._workloads) == SPARE_PODS_KEPT


@pytest.mark.parametrize(
    ("spread", "is_listed", "watches"), [(1, False, 1), (1000, False, 9), (1000, True, 100)]
)
async def test_a_fleet_shares_its_watches(spread, is_listed, watches):
    namespaces, tasks = [f"n{number % spread}" for number in range(1000)], Tasks()
    informers = SharedInformers(None, None, namespaces if is_listed else (), tasks)
    assert len({informers.of_pods(namespace) for namespace in namespaces} - {None}) == watches
    await tasks.close()


async def test_pods_are_watched_only_while_a_workload_is_down(monkeypatch):
    monkeypatch.setattr("watchkeeper.controller.children.informers._UNUSED_POD_WATCH_SECONDS", 0)
    happenings, tasks = asyncio.Queue(), Tasks()

    @contextmanager
    def optional(gvk, namespace, *_, **__):
        happenings.put_nowait(f"opened in {namespace}")
        yield None
        happenings.put_nowait("closed")

    informers = SharedInformers(SimpleNamespace(optional=optional), None, (), tasks)
    dependents = Dependents(None, None, frozenset(), informers, None, None)

    def show(namespace, status):
        job = head("Job", "", "") | {"metadata": {"name": "a", "namespace": namespace}, "status": status}
        dependents.tracked[Ref.of(job)] = TrackedObject(Ref.of(job), State.of(job), None, is_child=True)
        dependents.mark_health(Status({}, 1))

    complete = {"conditions": [{"type": "Complete", "status": "True"}]}
    async with asyncio.timeout(5):
        show("up", complete)
        show("down", {})
        assert await happenings.get() == "opened in down"
        show("down", complete)
        assert await happenings.get() == "closed"
    await tasks.close()
