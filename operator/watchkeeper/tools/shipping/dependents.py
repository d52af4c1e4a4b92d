"""Checks that no resource still needs the operator or its CRDs before they are removed."""

from watchkeeper.controller.status.writer import FIELD_MANAGER
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import ApiError, UnknownKind
from watchkeeper.kube.objects import CRD, GVK, Obj, Ref
from watchkeeper.project.project import Project
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError, abridged
from watchkeeper.tools.shipping.release import Release, operator_container, webhook_services

_OUR_FINALIZERS = ("watchkeeper.dev/", "helm.sdk.operatorframework.io/", "uninstall-helm-release")
_NAMES_SHOWN = 10


async def check_nothing_needs_it(client: Client, release: Release, project: Project) -> None:
    try:
        watches = project.watches()
    except UserError as error:
        fix = "Mend that, or pass --force to skip the check for resources that need the operator."
        raise UserError(f"{error}\n{fix}") from error
    deployment = await client.find(Ref.of(release.deployment))
    if deployment is None:
        return
    needs = [
        f"{Ref.of(obj)} needs the finalizer {finalizer}"
        for watch in watches
        if watch.steps
        for namespace in _watched_namespaces(deployment)
        for obj in await _resources(client, watch.gvk, namespace)
        for finalizer in obj["metadata"].get("finalizers") or ()
        if _is_ours(finalizer, obj, watch)
    ]
    for written in release.of_kind(CRD.kind):
        if (crd := await client.find(Ref.of(written))) and _calls(crd, release):
            resources = await _resources(client, _stored_kind(crd), "")
            needs += [f"{Ref.of(obj)} needs the conversion webhook" for obj in resources]
    if needs := list(dict.fromkeys(needs)):
        raise UserError(
            f"nothing was removed, because resources still need the operator:{_listing(needs)}\n"
            "Delete them while it runs, or pass --force to leave them until it is deployed again."
        )


async def check_crd_serves_no_other(client: Client, crd: Obj, deployment: Obj) -> None:
    """Refuse if the CRD has resources in unwatched namespaces, since those are another operator's."""
    watched = _watched_namespaces(deployment)
    if "" in watched or crd["spec"]["scope"] != "Namespaced":
        return
    fix = "Delete the CRD with kubectl if you are sure."
    resources = await _resources(client, _stored_kind(crd), "", fix)
    if others := [str(Ref.of(obj)) for obj in resources if obj["metadata"]["namespace"] not in watched]:
        raise UserError(
            f"nothing was removed, because the CRD {crd['metadata']['name']} has resources in namespaces "
            f"that this operator does not watch:{_listing(others)}\nDelete them, or leave out --delete-crds."
        )


def _stored_kind(crd: Obj) -> GVK:
    spec = crd["spec"]
    stored = next(version["name"] for version in spec["versions"] if version["storage"])
    return GVK(spec["group"], stored, spec["names"]["kind"])


def _listing(lines: list[str]) -> str:
    return "".join(f"\n  {line}" for line in abridged(lines, _NAMES_SHOWN))


def _watched_namespaces(deployment: Obj) -> list[str]:
    """Return the namespaces that the pod watches, or one empty name for all, which is also the safe guess."""
    for variable in operator_container(deployment).get("env") or ():
        if variable["name"] == "WATCH_NAMESPACE":
            if variable.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath") == "metadata.namespace":
                return [deployment["metadata"]["namespace"]]
            return [name.strip() for name in variable.get("value", "").split(",")]
    return [""]


async def _resources(
    client: Client, gvk: GVK, namespace: str, fix: str = "Pass --force to go on anyway."
) -> list[Obj]:
    try:
        return await client.list(gvk, namespace, metadata_only=True)
    except UnknownKind:
        return []
    except ApiError as error:
        raise UserError(f"cannot tell whether any {gvk} still needs the operator: {error}\n{fix}") from error


def _is_ours(finalizer: str, obj: Obj, watch: Watch) -> bool:
    if finalizer.startswith(_OUR_FINALIZERS) or finalizer in (
        each.finalizer and each.finalizer.name for each in watch.steps
    ):
        return True
    return any(
        f'v:"{finalizer}"' in entry.get("fieldsV1", {}).get("f:metadata", {}).get("f:finalizers", {})
        for entry in obj["metadata"].get("managedFields") or ()
        if entry.get("manager", "").startswith(FIELD_MANAGER)
    )


def _calls(obj: Obj, release: Release) -> bool:
    """Whether a CRD calls one of the release's Services."""
    ours = {(each["metadata"]["namespace"], each["metadata"]["name"]) for each in release.of_kind("Service")}
    return any((service["namespace"], service["name"]) in ours for service in webhook_services(obj))
