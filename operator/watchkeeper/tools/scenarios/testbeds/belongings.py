"""What the tests have made. On someone's cluster, that is all that they may change or remove."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import KubeError, UnknownKind
from watchkeeper.kube.objects import CRD, GVK, NAMESPACE, Obj, Ref, is_deleting
from watchkeeper.kube.waiting import Poll
from watchkeeper.support.errors import abridged


class Belongings:
    def __init__(self) -> None:
        self._uids: dict[Ref, str] = {}
        self._being_made: set[Ref] = set()

    @property
    def namespaces(self) -> set[str]:
        return {ref.name for ref in self._uids if ref.gvk == NAMESPACE}

    def add(self, created: Obj) -> None:
        if (ref := Ref.of(created)).namespace not in self.namespaces:
            self._uids[ref] = created["metadata"]["uid"]

    @contextmanager
    def making(self, ref: Ref) -> Iterator[None]:
        """The operator may hear of a resource before the call that creates it has returned."""
        self._being_made.add(ref)
        try:
            yield
        finally:
            self._being_made.discard(ref)

    def has(self, obj: Obj) -> bool:
        meta = obj["metadata"]
        return meta.get("namespace") in self.namespaces or meta["uid"] in self._uids.values()

    def has_place(self, ref: Ref) -> bool:
        """A resource may have been made in another version than the one that is watched."""
        made = (_place(each) for each in (*self._uids, *self._being_made))
        return ref.namespace in self.namespaces or _place(ref) in made

    async def remove(self, client: Client, watched: Collection[GVK], timeout: float) -> list[str]:
        """Delete it all, with the finalizers of the `watched` kinds. Return a remark on what stays."""
        objects = {ref: uid for ref, uid in reversed(self._uids.items()) if ref.gvk != CRD}
        remarks = await self._delete(client, objects, watched, timeout)
        crds = {}
        for ref in (ref for ref in self._uids if ref.gvk == CRD):
            try:
                if users := await _resources_of(client, ref):
                    remarks.append(
                        f"{ref} is kept, since the cluster now has {', '.join(abridged(users, 3))}."
                    )
                else:
                    crds[ref] = self._uids[ref]
            except KubeError as error:
                remarks.append(f"{ref} is kept, since its resources can't be listed: {error}")
        return remarks + await self._delete(client, crds, (), timeout)

    async def _delete(
        self, client: Client, uids: dict[Ref, str], watched: Collection[GVK], timeout: float
    ) -> list[str]:
        remarks, left, poll = [], dict(uids), Poll(timeout)
        while True:
            for ref, uid in list(left.items()):
                try:
                    found = await client.find(ref)
                    if not found or found["metadata"]["uid"] != uid:
                        del left[ref]
                    elif not is_deleting(found):
                        await client.delete(ref, uid=uid)
                except KubeError as error:
                    del left[ref]
                    if not isinstance(error, UnknownKind):
                        remarks.append(f"Cannot delete {ref}, which the tests made: {error}")
            for gvk in watched:
                with suppress(KubeError):
                    await self._release(client, gvk)
            if not left or not await poll.again():
                return remarks + [f"{ref}, which the tests made, is still being deleted." for ref in left]

    async def _release(self, client: Client, gvk: GVK) -> None:
        """No operator is left to finalize the resources that a failed or interrupted case left behind."""
        for obj in await client.list(gvk, metadata_only=True):
            if self.has(obj) and is_deleting(obj) and obj["metadata"].get("finalizers"):
                await client.patch(
                    Ref.of(obj), {"metadata": {"finalizers": None, "uid": obj["metadata"]["uid"]}}
                )


def _place(ref: Ref) -> tuple[str, ...]:
    return ref.gvk.group, ref.gvk.kind, ref.namespace, ref.name


async def _resources_of(client: Client, crd: Ref) -> list[str]:
    if (found := await client.find(crd)) is None:
        return []
    spec = found["spec"]
    version = max(spec["versions"], key=lambda each: (each["served"], each["storage"]))["name"]
    listed = await client.list(GVK(spec["group"], version, spec["names"]["kind"]), metadata_only=True)
    return [str(Ref.of(obj)) for obj in listed]
