"""Put a project's CRDs, or the whole operator, into a cluster."""

from collections.abc import Callable

from watchkeeper.kube.client import Client
from watchkeeper.kube.crds import without_service_conversion
from watchkeeper.kube.errors import ApiError, UnknownKind, suppress_status
from watchkeeper.kube.kinds import BY_NAME
from watchkeeper.kube.objects import CRD, GVK, NAMESPACE, Obj, Ref
from watchkeeper.kube.waiting import Poll, wait_until_established
from watchkeeper.project.roles import bound_accounts
from watchkeeper.support.errors import UserError
from watchkeeper.tools.shipping import provenance
from watchkeeper.tools.shipping.provenance import DEPLOY_MANAGER, INSTALL_MANAGER
from watchkeeper.tools.shipping.release import WEBHOOK_KINDS, Release, webhook_clients, webhook_services
from watchkeeper.tools.shipping.rollout import retry_stuck_pods, wait_for_rollout

Say = Callable[[str], None]

_PROVIDERS = {"cert-manager.io": "cert-manager", "monitoring.coreos.com": "the Prometheus operator"}


async def install(client: Client, crds: list[Obj], say: Say) -> None:
    client.field_manager = INSTALL_MANAGER
    for crd in crds:
        live = await client.find(Ref.of(crd))
        is_deployed = live is not None and webhook_services(live)
        await _apply(client, without_service_conversion(crd) if is_deployed else crd, say)
    await wait_until_established(client, crds)


async def deploy(client: Client, release: Release, timeout: float | None, say: Say) -> None:
    """Apply the release and wait for its pods, unless `timeout` is None."""
    client.field_manager = DEPLOY_MANAGER
    await _check_kinds_are_served(client, release)
    await _ensure_namespace(client, release, say)
    await retry_stuck_pods(client, release.deployment)
    for obj in release.objects:
        if obj["kind"] == "ClusterRoleBinding":
            others = await other_installations(client, obj, release.namespace)
            obj["subjects"] = [*obj.get("subjects", ()), *others]
        if obj["kind"] not in WEBHOOK_KINDS:
            await _apply(client, obj, say, is_operator=obj is release.deployment)
    await wait_until_established(client, release.of_kind(CRD.kind))
    if timeout is not None:
        say("Waiting for the operator's pod")
        await wait_for_rollout(client, Ref.of(release.deployment), timeout)
    # Last, because a webhook that nobody answers refuses every write that it matches.
    for obj in release.of_kind(*WEBHOOK_KINDS):
        await _apply(client, obj, say)
    if timeout is not None:
        await _wait_until_trusted(client, [obj for obj in release.objects if webhook_clients(obj)], timeout)


async def other_installations(client: Client, binding: Obj, namespace: str) -> list[Obj]:
    """Return the subjects of a live ClusterRoleBinding that are the same operator in other namespaces."""
    written = binding.get("subjects") or ()
    ours = {subject["name"] for subject in written if subject.get("namespace") == namespace}
    live = await client.find(Ref.of(binding)) or {}
    return [
        subject
        for subject in bound_accounts(live)
        if subject["name"] in ours and subject not in written
        if subject.get("namespace")  # With no namespace, a subject is in that of its RoleBinding.
        if await client.find(Ref(BY_NAME["ServiceAccount"], subject["namespace"], subject["name"]))
    ]


def describe(obj: Obj) -> str:
    return f"{obj['kind']} {obj['metadata']['name']}"


async def _apply(client: Client, obj: Obj, say: Say, *, is_operator: bool = False) -> None:
    """Mark an object that someone else made, so that undeploy leaves it. The Deployment is never marked."""
    try:
        before = await client.find(Ref.of(obj))
        is_others = before is not None and not is_operator and not provenance.was_deployed(before, obj)
        after = await client.apply(provenance.marked_preexisting(obj) if is_others else obj)
    except ApiError as error:
        raise UserError(f"cannot apply {describe(obj)}: {error}") from error
    if before is None:
        say(f"{describe(obj)} created")
    else:
        changes = "generation" if "generation" in after["metadata"] else "resourceVersion"
        is_same = before["metadata"].get(changes) == after["metadata"][changes]
        note = " (it was there before, so undeploy will leave it)" if is_others else ""
        say(f"{describe(obj)} {'unchanged' if is_same else 'configured'}{note}")


async def _check_kinds_are_served(client: Client, release: Release) -> None:
    for obj in release.objects:
        try:
            await client.discovery.resource(GVK.of(obj))
        except UnknownKind as error:
            provider = _PROVIDERS.get(error.gvk.group, "its CRD")
            raise UserError(
                f"the cluster does not serve {error.gvk}, so nothing was deployed; "
                f"install {provider}, or take {describe(obj)} out of the manifests"
            ) from error


async def _ensure_namespace(client: Client, release: Release, say: Say) -> None:
    if any(obj["metadata"]["name"] == release.namespace for obj in release.of_kind(NAMESPACE.kind)):
        return
    found: object = True
    with suppress_status(403):  # Someone with rights in one namespace may not be allowed to look at it.
        found = await client.find(Ref(NAMESPACE, "", release.namespace))
    if not found:
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": release.namespace}}
        await _apply(client, namespace, say)


async def _wait_until_trusted(client: Client, callers: list[Obj], timeout: float) -> None:
    """Until the operator or cert-manager has filled in a webhook's CA, each call to it fails."""
    poll = Poll(timeout)
    for obj in callers:
        while not all(each.get("caBundle") for each in webhook_clients(await client.get(Ref.of(obj)))):
            if not await poll.again():
                raise UserError(
                    f"the operator runs, but {describe(obj)} got no caBundle, so its webhooks fail; "
                    "see the operator's log, or cert-manager's if that issues the certificate"
                )
