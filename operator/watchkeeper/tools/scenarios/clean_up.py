"""Ends a case: first as a user would, and then by force."""

import asyncio
from contextlib import suppress

from watchkeeper.kube.errors import KubeError, UnknownKind
from watchkeeper.kube.helm_marks import is_kept_by_helm
from watchkeeper.kube.objects import CRD, NAMESPACE, Obj, Ref
from watchkeeper.proxy.ownership import mode_of, references
from watchkeeper.support.tasks import Tasks
from watchkeeper.tools.plan.workloads import WORKLOADS, finished_status
from watchkeeper.tools.scenarios.harness import Harness
from watchkeeper.tools.scenarios.testbeds.belongings import Belongings

_PAUSE = 0.25
_REMOVAL_SECONDS = 15.0


def is_kept(obj: Obj) -> bool:
    return mode_of(obj) == "keep" or is_kept_by_helm(obj)


async def adopt_resources(harness: Harness, namespace: str) -> None:
    """Have the custom resources that a playbook made there cleaned up, as if the case had applied them."""
    for gvk in (gvk for gvk in harness.manager.controllers if not gvk.is_built_in):
        with suppress(UnknownKind):
            for obj in await harness.client.list(gvk, namespace, metadata_only=True):
                if (ref := Ref.of(obj)).namespace and not references(obj):
                    harness.applied.setdefault(ref, obj["metadata"]["uid"])


async def delete_applied(harness: Harness) -> None:
    """Delete the last first, and let finalizers run."""
    tasks = Tasks()
    if not harness.testbed.has_pods:
        tasks.spawn(_finish_workloads(harness), "finish workloads")
    try:
        for ref, uid in reversed(harness.applied.items()):
            if await harness.client.delete(ref, uid=uid):
                await harness.wait_gone(ref)
    finally:
        await tasks.close()


async def reset(harness: Harness) -> None:
    """Remove what is left of a case by force, so that it can't disturb the next."""
    harness.operator.kill_at(None)
    for ref, uid in harness.applied.items():
        with suppress(KubeError):
            if await harness.client.delete(ref, uid=uid):
                await harness.client.patch(ref, {"metadata": {"finalizers": None}})
    await harness.manager.runtime.scheduler.end_runs(lambda _: True, grace=0)
    await _remove_cluster_scoped(harness)
    harness.forget_case()
    if harness.operator.is_killed:  # A step failed between the kill and the new start.
        await harness.restart()


async def _remove_cluster_scoped(harness: Harness) -> None:
    """The next case has another namespace, so it could not take over what this one has kept or left.

    Namespaces stay, and so do CRDs that belong to no resource.
    """
    left = Belongings()
    for ledger in harness.case_ledgers():
        for ref, entry in ledger.objects.items():
            is_left = entry.created and not ref.namespace and ref.gvk != NAMESPACE
            if is_left and entry.obj and (ref.gvk != CRD or is_kept(entry.obj)):
                left.add(entry.obj)
    for remark in await left.remove(harness.client, (), _REMOVAL_SECONDS):
        harness.testbed.say(remark)


async def _finish_workloads(harness: Harness) -> None:
    """With no node, give workloads the status of ones that did well, so that a finalizer can go on."""
    done: set[tuple[str, int]] = set()
    while True:
        for gvk in {ref.gvk for ref in harness.touched()}.intersection(WORKLOADS):
            with suppress(KubeError):  # An object may have been deleted since the list.
                for obj in await harness.client.list(gvk):
                    version = obj["metadata"]["uid"], obj["metadata"].get("generation", 0)
                    if version not in done:
                        done.add(version)
                        status = {"status": finished_status(obj)}
                        await harness.client.patch(Ref.of(obj), status, subresource="status")
        await asyncio.sleep(_PAUSE)
