"""Finds the resources that a plan is about, and plans the objects that were given with them."""

from collections.abc import Sequence

from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import ApiError, UnknownKind
from watchkeeper.kube.objects import CRD, GVK, NAMESPACE, Obj, Ref
from watchkeeper.kube.yaml.documents import without_nulls
from watchkeeper.project.project import Project
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.masking import Masker
from watchkeeper.support.errors import UserError
from watchkeeper.tools.plan.differences import learn_secrets


class Inputs:
    def __init__(self, client: Client, project: Project, namespace: str, mask: Masker) -> None:
        """`client` goes to the overlay."""
        self._client = client
        self._watches = {watch.gvk: watch for watch in project.watches() if watch.steps}
        self._namespace = namespace
        self._project = project
        self._mask = mask

    async def watch_of(self, kind: str) -> Watch:
        gvk = await self._client.discovery.find_kind(kind, self._watches)
        if gvk not in self._watches:
            raise self._not_watched(f"{gvk} is not watched")
        return self._watches[gvk]

    async def live(self, text: str) -> tuple[Watch, Obj]:
        kind, _, name = text.partition("/")
        if not kind or not name or "/" in name:
            raise UserError(f"{text!r} names no resource; write KIND/NAME, or give a file with -f")
        gvk = (await self.watch_of(kind)).gvk
        is_namespaced = (await self._client.discovery.resource(gvk)).namespaced
        ref = Ref(gvk, self._namespace if is_namespaced else "", name)
        if resource := await self._client.find(ref):
            return self._watches[gvk], resource
        raise UserError(f"there is no {ref}; check the name and --namespace, or plan a new one with -f")

    async def apply(self, objects: Sequence[Obj]) -> list[tuple[Watch, Obj]]:
        if not any(GVK.of(obj) in self._watches for obj in objects):
            raise self._not_watched("the file has no resource of a watched kind and version")
        found = []
        for obj in sorted(map(without_nulls, objects), key=lambda obj: GVK.of(obj) not in (CRD, NAMESPACE)):
            learn_secrets(obj, self._mask)
            try:
                planned = await self._apply(obj)
            except ApiError as error:
                name = obj["metadata"].get("name", "")
                raise UserError(self._mask(f"the cluster refuses {obj['kind']} {name}: {error}")) from error
            if watch := self._watches.get(GVK.of(obj)):
                found.append((watch, planned))
        return found

    async def _apply(self, obj: Obj) -> Obj:
        client, gvk = self._client, GVK.of(obj)
        await self._ensure_kind(gvk)
        obj = obj | {"metadata": {"namespace": self._namespace} | obj["metadata"]}
        if not (await client.discovery.resource(gvk)).namespaced:
            del obj["metadata"]["namespace"]
        live = await client.find(Ref.of(obj)) if obj["metadata"].get("name") else None
        for name in ("uid", "resourceVersion", "managedFields"):  # An exported file has these.
            obj["metadata"].pop(name, None)
        if live is None:
            return await client.create(obj)
        if gvk not in self._watches:
            return await client.apply(obj)
        # The file is the whole spec, whoever set the live one: a field that it leaves out is removed.
        marks = {
            key: (live["metadata"].get(key) or {}) | (obj["metadata"].get(key) or {})
            for key in ("labels", "annotations")
        }
        status = {"status": live["status"]} if "status" in live else {}
        return await client.replace(obj | status | {"metadata": live["metadata"] | marks})

    async def _ensure_kind(self, gvk: GVK) -> None:
        """Plan the project's CRD for a kind that the cluster doesn't have yet."""
        try:
            await self._client.discovery.resource(gvk)
        except UnknownKind:
            for crd in self._project.crds():
                spec = crd["spec"]
                if spec.get("group") == gvk.group and spec.get("names", {}).get("kind") == gvk.kind:
                    await self._client.apply(crd)

    def _not_watched(self, fault: str) -> UserError:
        return UserError(f"{fault}; watches.yaml has {', '.join(map(str, self._watches)) or 'none'}")
