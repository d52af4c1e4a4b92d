"""Take an operator out of a cluster without stranding or losing what its users made."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from watchkeeper.kube.client import Client, Propagation
from watchkeeper.kube.errors import ApiError, UnknownKind
from watchkeeper.kube.objects import CRD, GVK, NAMESPACE, Obj, Ref
from watchkeeper.shipping.deploying import Say, describe, other_tenants
from watchkeeper.shipping.release import WEBHOOK_KINDS, Release, operator_container, webhook_services
from watchkeeper.support.durations import format_duration
from watchkeeper.support.errors import UserError
from watchkeeper.watches.model import Watch

_FIELD_MANAGER = "watchkeeper"
_OUR_FINALIZERS = ("watchkeeper.dev/", "helm.sdk.operatorframework.io/", "uninstall-helm-release")
_NAMES_SHOWN = 10
_POLL_SECONDS = 0.3


async def check_nothing_needs_it(client: Client, release: Release, watches: Sequence[Watch]) -> None:
    deployment = await client.find(Ref.of(release.deployment))
    if deployment is None:
        return
    needs = [
        f"{Ref.of(obj)} needs the finalizer {finalizer}"
        for watch in watches
        if watch.content
        for namespace in _watched_namespaces(deployment)
        for obj in await _resources(client, watch.gvk, namespace)
        for finalizer in obj["metadata"].get("finalizers") or ()
        if _is_ours(finalizer, obj, watch)
    ]
    for written in release.of_kind(CRD.kind):
        if (crd := await client.find(Ref.of(written))) and _calls(crd, release):
            spec = crd["spec"]
            stored = next(version["name"] for version in spec["versions"] if version["storage"])
            resources = await _resources(client, GVK(spec["group"], stored, spec["names"]["kind"]), "")
            needs += [f"{Ref.of(obj)} needs the conversion webhook" for obj in resources]
    if needs := list(dict.fromkeys(needs)):
        more = [f"and {len(needs) - _NAMES_SHOWN} more"] if len(needs) > _NAMES_SHOWN else []
        listing = "".join(f"\n  {line}" for line in [*needs[:_NAMES_SHOWN], *more])
        raise UserError(
            f"nothing was removed, because resources still need the operator:{listing}\n"
            "Delete them while it runs, or pass --force to leave them until it is deployed again."
        )


async def undeploy(client: Client, release: Release, *, delete_crds: bool, timeout: float, say: Say) -> None:
    is_shared = False
    for binding in release.of_kind("ClusterRoleBinding"):
        is_shared |= bool(await other_tenants(client, binding, release.namespace))
    if delete_crds and is_shared:
        raise UserError("this operator is also deployed in other namespaces; undeploy those before its CRDs")
    if delete_crds:  # First, while the operator is there to run its finalizers.
        await _delete(client, release.of_kind(CRD.kind), timeout, say)
    await _delete(client, await _webhook_configurations(client, release), timeout, say)
    # The pods keep their permissions until they are gone, to finish their runs and release their lease.
    await _delete(client, [release.deployment], timeout, say, "Foreground")
    for obj in reversed(release.objects):
        if obj is release.deployment or obj["kind"] in (CRD.kind, NAMESPACE.kind, *WEBHOOK_KINDS):
            continue
        with suppress(UnknownKind):
            if not is_shared or (await client.discovery.resource(GVK.of(obj))).namespaced:
                await _delete(client, [obj], timeout, say)
            elif obj["kind"] == "ClusterRoleBinding" and (live := await client.find(Ref.of(obj))):
                subjects = live.get("subjects") or ()
                live["subjects"] = [each for each in subjects if each.get("namespace") != release.namespace]
                await client.replace(live)
                say(f"{describe(obj)} kept for the operator in other namespaces")


def _watched_namespaces(deployment: Obj) -> list[str]:
    """Return the namespaces that the pod watches, or one empty name for all, which is also the safe guess."""
    for variable in operator_container(deployment).get("env") or ():
        if variable["name"] == "WATCH_NAMESPACE":
            if variable.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath") == "metadata.namespace":
                return [deployment["metadata"]["namespace"]]
            return [name.strip() for name in variable.get("value", "").split(",")]
    return [""]


async def _resources(client: Client, gvk: GVK, namespace: str) -> list[Obj]:
    try:
        return await client.list(gvk, namespace, metadata_only=True)
    except UnknownKind:
        return []
    except ApiError as error:
        raise UserError(
            f"cannot tell whether any {gvk} still needs the operator: {error}\nPass --force to go on anyway."
        ) from error


def _is_ours(finalizer: str, obj: Obj, watch: Watch) -> bool:
    if finalizer.startswith(_OUR_FINALIZERS) or (watch.finalizer and finalizer == watch.finalizer.name):
        return True
    return any(
        f'v:"{finalizer}"' in entry.get("fieldsV1", {}).get("f:metadata", {}).get("f:finalizers", {})
        for entry in obj["metadata"].get("managedFields") or ()
        if entry.get("manager") == _FIELD_MANAGER
    )


def _calls(obj: Obj, release: Release) -> bool:
    """Whether a CRD or a webhook configuration calls one of the release's Services."""
    ours = {(each["metadata"]["namespace"], each["metadata"]["name"]) for each in release.of_kind("Service")}
    return any((service["namespace"], service["name"]) in ours for service in webhook_services(obj))


async def _webhook_configurations(client: Client, release: Release) -> list[Obj]:
    """Return those that would refuse writes once the operator is gone, whoever registered them."""
    found = []
    for kind in WEBHOOK_KINDS if release.of_kind("Service") else ():
        try:
            found += await client.list(GVK("admissionregistration.k8s.io", "v1", kind))
        except ApiError as error:
            if error.status != 403 or release.of_kind(kind):
                raise
    return [obj for obj in found if _calls(obj, release)]


async def _delete(
    client: Client, objects: list[Obj], timeout: float, say: Say, propagation: Propagation = "Background"
) -> None:
    deadline = asyncio.get_running_loop().time() + timeout
    for obj in [obj for obj in objects if await client.delete(Ref.of(obj), propagation=propagation)]:
        while await client.find(Ref.of(obj)):
            if asyncio.get_running_loop().time() > deadline:
                raise UserError(
                    f"{describe(obj)} is still being deleted after {format_duration(timeout)}, so the "
                    "rest was left in place; see what holds it with `kubectl describe`, then run this again"
                )
            await asyncio.sleep(_POLL_SECONDS)
        say(f"{describe(obj)} deleted")
