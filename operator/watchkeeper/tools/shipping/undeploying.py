"""Take an operator out of a cluster, and leave whatever it did not deploy or others still use."""

from dataclasses import dataclass

from watchkeeper.kube.client import Client, Propagation
from watchkeeper.kube.errors import ApiError, UnknownKind
from watchkeeper.kube.kinds import BY_NAME
from watchkeeper.kube.objects import CRD, NAMESPACE, Obj, Ref
from watchkeeper.kube.waiting import Poll
from watchkeeper.project.roles import BINDING_KINDS, binds
from watchkeeper.support.durations import format_duration
from watchkeeper.support.errors import UserError
from watchkeeper.tools.shipping.dependents import check_crd_serves_no_other
from watchkeeper.tools.shipping.deploying import Say, describe, other_installations
from watchkeeper.tools.shipping.provenance import was_deployed
from watchkeeper.tools.shipping.release import WEBHOOK_KINDS, Release, webhook_services

_BOUND_BY = {"Role": BINDING_KINDS[:1], "ClusterRole": BINDING_KINDS}
_NOT_DEPLOYED = "it was not deployed from this project's manifests"


async def undeploy(client: Client, release: Release, *, delete_crds: bool, timeout: float, say: Say) -> bool:
    """Return whether the operator's Deployment was there."""
    is_shared = False
    for binding in release.of_kind("ClusterRoleBinding"):
        is_shared |= bool(await other_installations(client, binding, release.namespace))
    if delete_crds and is_shared:
        raise UserError("this operator is also deployed in other namespaces; undeploy those before its CRDs")
    removal = _Removal(client, release, is_shared, timeout, say)
    deployment = await removal.find_or_refuse(release.deployment)
    if delete_crds:  # First, while the operator is there to run its finalizers.
        crds = [live for crd in release.of_kind(CRD.kind) if (live := await removal.find_or_refuse(crd))]
        for crd in crds:
            await check_crd_serves_no_other(client, crd, deployment or release.deployment)
        await removal.delete(crds)
    await removal.remove_webhooks()
    if deployment:  # The pods keep their permissions until they are gone, to finish runs and free the Lease.
        await removal.delete([deployment], "Foreground")
    others = (obj for obj in reversed(release.objects) if obj is not release.deployment)
    rest = [obj for obj in others if obj["kind"] not in (CRD.kind, NAMESPACE.kind)]
    # Roles and accounts come last, when only other people's bindings and pods are left to use them.
    for obj in sorted(rest, key=lambda obj: obj["kind"] in (*_BOUND_BY, "ServiceAccount")):
        await removal.remove(obj)
    return deployment is not None


@dataclass(frozen=True)
class _Removal:
    client: Client
    release: Release
    is_shared: bool  # The same operator runs in another namespace.
    timeout: float
    say: Say

    async def find_or_refuse(self, written: Obj) -> Obj | None:
        live = await self._find(written)
        if live and not was_deployed(live, written):
            raise UserError(
                f"nothing was removed, because of {describe(live)}: {_NOT_DEPLOYED}; "
                "check the context and the namespace, or delete it with kubectl"
            )
        return live

    async def remove(self, written: Obj) -> None:
        if (live := await self._find(written)) is None:
            return
        if not was_deployed(live, written):
            self.say(f"{describe(live)} kept: {_NOT_DEPLOYED}")
        elif live["kind"] in BINDING_KINDS and (others := await self._other_subjects(live, written)):
            await self.client.replace(live | {"subjects": others})
            self.say(f"{describe(live)} kept for its other subjects")
        elif reason := await self._reason_to_keep(live):
            self.say(f"{describe(live)} kept: {reason}")
        else:
            await self.delete([live])

    async def remove_webhooks(self) -> None:
        """Remove those that would refuse writes once our Services are gone, whoever registered them."""
        services = [
            (live["metadata"]["namespace"], live["metadata"]["name"])
            for written in self.release.of_kind("Service")
            if (live := await self._find(written)) and was_deployed(live, written)
        ]
        for kind in WEBHOOK_KINDS if services else ():
            try:
                found = await self.client.list(BY_NAME[kind])
            except ApiError as error:
                if error.status != 403 or self.release.of_kind(kind):
                    raise
                continue
            for live in found:
                hooks = live.get("webhooks") or []
                others = [hook for hook in hooks if _service_of(hook) not in services]
                if hooks and not others:
                    await self.delete([live])
                elif others != hooks:
                    await self.client.replace(live | {"webhooks": others})
                    self.say(f"{describe(live)} no longer calls the operator")

    async def delete(self, objects: list[Obj], propagation: Propagation = "Background") -> None:
        """Delete objects that were read from the cluster, and wait. One that was recreated stays."""
        poll = Poll(self.timeout)
        uids = {Ref.of(obj): obj["metadata"]["uid"] for obj in objects}
        going = [ref for ref in uids if await self.client.delete(ref, uid=uids[ref], propagation=propagation)]
        for ref in going:
            while (live := await self.client.find(ref)) and live["metadata"]["uid"] == uids[ref]:
                if not await poll.again():
                    raise UserError(
                        f"{describe(live)} is still being deleted after {format_duration(self.timeout)}, "
                        "so the rest was left in place; see what holds it with `kubectl describe`, "
                        "then run this again"
                    )
            self.say(f"{ref.gvk.kind} {ref.name} deleted")

    async def _find(self, written: Obj) -> Obj | None:
        try:
            return await self.client.find(Ref.of(written))
        except UnknownKind:
            return None

    async def _other_subjects(self, live: Obj, written: Obj) -> list[Obj]:
        """Return the operator in other namespaces, and whoever was added to the binding by hand."""
        elsewhere = await other_installations(self.client, written, self.release.namespace)
        ours = {(each["kind"], each["name"]) for each in written.get("subjects") or ()}
        subjects = live.get("subjects") or ()
        if self.is_shared and live["kind"] == "ClusterRoleBinding":
            return [each for each in subjects if each.get("namespace") != self.release.namespace]
        return [each for each in subjects if each in elsewhere or (each["kind"], each["name"]) not in ours]

    async def _reason_to_keep(self, live: Obj) -> str | None:
        ref = Ref.of(live)
        elsewhere = [each for each in webhook_services(live) if each["namespace"] != self.release.namespace]
        if elsewhere or (self.is_shared and ref.namespace != self.release.namespace):
            return "the operator in another namespace uses it"
        try:
            users = await self._users_of(ref)
        except ApiError as error:
            return f"cannot tell whether others use it: {error}"
        return f"{Ref.of(users[0])} uses it" if users else None

    async def _users_of(self, ref: Ref) -> list[Obj]:
        if ref.gvk.kind == "ServiceAccount":
            selector = f"spec.serviceAccountName={ref.name},status.phase!=Succeeded,status.phase!=Failed"
            pods = await self.client.list(BY_NAME["Pod"], ref.namespace, fields=selector)
            return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        return [
            binding
            for kind in _BOUND_BY.get(ref.gvk.kind, ())
            for binding in await self.client.list(BY_NAME[kind], ref.namespace)
            if binds(binding, ref.gvk.kind, ref.name)
        ]


def _service_of(webhook: Obj) -> tuple[str, str]:
    service = webhook["clientConfig"].get("service") or {}
    return service.get("namespace", ""), service.get("name", "")
