"""How soon the sandbox's simulated node is up, and how fast pods run on it."""

import asyncio
import statistics
import time

from benchmarks import report
from benchmarks.harness import Bench
from watchkeeper.testing import Cluster, Sandbox

_PAUSE = 0.01


async def run(bench: Bench) -> None:
    await asyncio.to_thread(measure, rounds=1 if bench.quick else 5, pods=50 if bench.quick else 500)


def measure(rounds: int, pods: int) -> None:
    bare, node, first, later, many = (
        statistics.median(each) for each in zip(*(one_round(pods) for _ in range(rounds)), strict=True)
    )
    report.figure("The sandbox's start, without the node", "s", bare)
    report.figure("Added by the node", "s", node, at_most=2)
    report.figure("The start with the node, over that without", "x", (bare + node) / bare)
    report.figure("The first Deployment is available after", "s", first, at_most=1)
    report.figure("A later one, median of 10", "s", later, at_most=1)
    report.figure(f"{pods} pods are available after", "s", many, at_most=60)


def one_round(pods: int) -> tuple[float, ...]:
    started = time.perf_counter()
    with Sandbox(workloads=False) as sandbox, Cluster(sandbox.kubeconfig) as cluster:
        sandbox.service_account_token("default", "default")  # As the commands do, before they start the node.
        up = time.perf_counter()
        with sandbox.simulated_node():
            node = time.perf_counter() - up
            first, *later = (until_available(cluster, f"one-{number}", 1) for number in range(11))
            return up - started, node, first, statistics.median(later), until_available(cluster, "many", pods)


def until_available(cluster: Cluster, name: str, replicas: int) -> float:
    pod = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": "app"}]}}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": pod}
    started = time.perf_counter()
    made = cluster.create(
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}
    )
    while cluster.get(made)["status"].get("availableReplicas") != replicas:
        if time.perf_counter() > started + 600:
            raise RuntimeError(f"{name} did not become available")
        time.sleep(_PAUSE)
    return time.perf_counter() - started
