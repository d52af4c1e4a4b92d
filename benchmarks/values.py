"""Releases at rest whose values are computed, beside the same releases with their values in the spec."""

import asyncio

from benchmarks import report
from benchmarks.harness import NAMESPACE, Bench, arena, concurrently
from benchmarks.helm import APP, CONCURRENCY, DEPLOYED, helm
from watchkeeper.kube.objects import GVK, Obj

DEPLOYMENT = GVK("apps", "v1", "Deployment")
_PERIOD_SECONDS = 60  # This is the default for charts.
_ANNOTATIONS = {"token": "a-token-of-some-length", "region": "north"}
_PLAIN_SPEC = {"replicaCount": 2, "podAnnotations": _ANNOTATIONS}
_COMPUTED_KEYS = {
    "values": {
        "replicaCount": "{{ spec.size }}",
        "podAnnotations": {"token": "{{ secret(name).token }}", "region": "{{ configmap(name).region }}"},
    },
    "status": {"endpoint": "{{ get('Service', name ~ '-chart').spec.clusterIP }}"},
}


async def run(bench: Bench) -> None:
    releases, period = (6, 3) if bench.quick else (40, _PERIOD_SECONDS)
    names = [f"app-{number}" for number in range(releases)]
    computed = await _share_of_a_core(_COMPUTED_KEYS, {"size": 2}, names, period)
    plain = await _share_of_a_core({}, _PLAIN_SPEC, names, period)
    report.heading("plain values")
    report.versus(f"{releases} at rest, period {period} s: share of a core", "%", computed, plain)
    report.figure("Computed values: share of a core", "%", computed, at_most=None if bench.quick else 1)


async def _share_of_a_core(keys: Obj, spec: Obj, names: list[str], period: float) -> float:
    """Return the percentage over two whole periods, so that each release is checked as often as the next."""
    async with arena() as place:
        await helm(place, "create", "chart")
        place.install_kind(APP)
        place.write("watches.yaml", [APP._asdict() | {"chart": "chart"} | keys])
        await concurrently(place.client.create(obj) for name in names for obj in _inputs(name))
        flags = f"--max-concurrent-reconciles={CONCURRENCY}", f"--reconcile-period={period}s"
        tree = await place.operator(*flags)
        apps, deployments = await place.observe(APP), await place.observe(DEPLOYMENT)
        await place.create(APP, names, spec)
        await apps.until(
            names, lambda app: DEPLOYED(app) and all(map(app["status"].get, keys.get("status", ())))
        )
        await deployments.until([f"{name}-chart" for name in names], _has_the_values)
        await asyncio.sleep(min(period, 10))  # For the runs that the installs have set off.

        cpu, rest = tree.cpu_seconds(), 2 * period
        await asyncio.sleep(rest)
        return (tree.cpu_seconds() - cpu) / rest * 100


def _inputs(name: str) -> list[Obj]:
    head = {"apiVersion": "v1", "metadata": {"name": name, "namespace": NAMESPACE}}
    return [
        head | {"kind": "Secret", "stringData": {"token": _ANNOTATIONS["token"]}},
        head | {"kind": "ConfigMap", "data": {"region": _ANNOTATIONS["region"]}},
    ]


def _has_the_values(deployment: Obj) -> bool:
    spec = deployment["spec"]
    return (spec["replicas"], spec["template"]["metadata"].get("annotations")) == (2, _ANNOTATIONS)
