"""Places and deletes a release's objects, with no helm process."""

from collections.abc import Iterable

import structlog

from watchkeeper.backends.helm import drift, names
from watchkeeper.backends.helm.manifest import is_kept
from watchkeeper.backends.helm.release import Hook
from watchkeeper.controller.backend import Run
from watchkeeper.kube.errors import ApiError, UnknownKind
from watchkeeper.kube.objects import CRD, GVK, Obj, Ref, annotations, is_deleting
from watchkeeper.proxy.ownership import PRIMARY, Owner, references

log = structlog.get_logger("helm")


def hook_objects(hooks: Iterable[Hook]) -> list[Obj]:
    """Return those that may be deleted. Like Helm, we spare a CRD that a hook made."""
    return [obj for hook in hooks for obj in hook.manifest.objects if obj["kind"] != CRD.kind]


class Objects:
    def __init__(self, run: Run, release_name: str) -> None:
        self._run = run
        self._client = run.session.client
        self._owner = Owner.of(run.resource)
        self._release = release_name, names.namespace_of(run.ref)

    async def delete(self, objects: list[Obj], spare: Iterable[Obj] = ()) -> list[Ref]:
        """Delete what is the release's and not marked keep, last first. Return what was there."""
        done = {_without_version(ref) for obj in spare if (ref := await self._served_place(obj))}
        present = []
        for obj in reversed(objects):
            ref = await self._served_place(obj)
            if ref and ref.name and _without_version(ref) not in done:
                done.add(_without_version(ref))
                if not is_kept(obj) and await self._delete(ref):
                    present.append(ref)
        return present

    async def _delete(self, ref: Ref) -> bool:
        try:
            live = await self._client.find(ref)
        except ApiError as error:
            if error.status != 403:
                raise
            log.warning(f"Cannot tell whether {ref} is left to delete: {error}")
            return False
        if live is None or not self._is_part(live):
            return False
        if is_kept(live):
            if any(reference.get("uid") == self._owner.uid for reference in references(live)):
                await self._client.patch(ref, {})  # The proxy takes our reference off.
            return False
        return is_deleting(live) or await self._client.delete(ref, uid=live["metadata"]["uid"])

    def _is_part(self, live: Obj) -> bool:
        if self._owner.owns(live):
            return release_of(live) in (None, self._release)
        has_owner = PRIMARY in annotations(live) or any(ref.get("controller") for ref in references(live))
        return release_of(live) == self._release and not has_owner

    async def place(self, obj: Obj) -> Ref:
        gvk, metadata = GVK.of(obj), obj["metadata"]
        namespaced = (await self._client.discovery.resource(gvk)).namespaced
        namespace = metadata.get("namespace") or self._release[1]
        return Ref(gvk, str(namespace) if namespaced else "", str(metadata.get("name") or ""))

    async def _served_place(self, obj: Obj) -> Ref | None:
        try:
            return await self.place(obj)
        except UnknownKind:
            return None


def release_of(live: Obj) -> tuple[str, str] | None:
    notes = annotations(live)
    return (
        (notes[drift.RELEASE_NAME], notes.get(drift.RELEASE_NAMESPACE, ""))
        if drift.RELEASE_NAME in notes
        else None
    )


def _without_version(ref: Ref) -> Ref:
    return ref._replace(gvk=ref.gvk._replace(version=""))
