"""Repairs and deletes a release's objects, with no helm process."""

from collections.abc import Iterable
from dataclasses import dataclass

import orjson
import structlog

from watchkeeper.backends.helm import drift, names
from watchkeeper.backends.helm.manifest import is_kept
from watchkeeper.backends.helm.release import Hook, Release
from watchkeeper.controller.backend import Run
from watchkeeper.controller.writer import merge_patch
from watchkeeper.kube import codec
from watchkeeper.kube.errors import ApiError, KubeError, UnknownKind
from watchkeeper.kube.objects import CRD, GVK, Obj, Ref, annotations, is_deleting, version_of
from watchkeeper.kube.transport import STRATEGIC_PATCH
from watchkeeper.proxy.ownership import PRIMARY, Owner, marked, references
from watchkeeper.support.errors import UserError

log = structlog.get_logger("helm")


@dataclass(slots=True)
class Wanted:
    ref: Ref
    encoded: bytes  # Several times smaller than the dict, and seldom needed.
    checked_version: int = 0


def hook_objects(hooks: Iterable[Hook]) -> list[Obj]:
    """Return those that may be deleted. Like Helm, we spare a CRD that a hook made."""
    return [obj for hook in hooks for obj in hook.manifest.objects if obj["kind"] != CRD.kind]


class Objects:
    def __init__(self, run: Run, release_name: str) -> None:
        self._run = run
        self._client = run.session.client
        self._owner = Owner.of(run.resource)
        self._release = release_name, names.namespace_of(run.ref)

    async def wanted(self, release: Release) -> list[Wanted]:
        if not release.manifest.is_whole:
            log.warning("Part of the manifest is not standard YAML, so its objects are not repaired")
        found = [(await self._place(obj), obj) for obj in release.manifest.objects]
        return [
            Wanted(ref, codec.snapshot(drift.as_written(obj, ref, *self._release)))
            for ref, obj in found
            if ref.name
        ]

    async def repair(self, objects: list[Wanted]) -> None:
        """Look only at what has changed, or is not being watched. One failure doesn't stop the rest."""
        problems = []
        for each in objects:
            made = self._run.session.ledger.objects.get(each.ref)
            if made and made.created and made.obj:
                each.checked_version = version_of(made.obj)
            elif each.checked_version != self._run.watched_version(each.ref):
                try:
                    each.checked_version = version_of(
                        await self._repair(each.ref, orjson.loads(each.encoded))
                    )
                except (KubeError, UserError) as error:
                    problems.append(f"cannot repair {each.ref}: {error}")
        if problems:
            raise UserError("\n".join(problems))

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

    async def _repair(self, ref: Ref, wanted: Obj) -> Obj:
        mask = self._run.session.ledger.mask
        if wanted["kind"] == "Secret":
            mask.learn(wanted)
        live = await self._client.find(ref)
        if live is None:
            log.info(f"Creating {ref} again")
            return await self._client.create(wanted)
        if is_deleting(live):
            return live  # Its end starts another run.
        if (holder := _release_of(live)) not in (None, self._release):
            raise UserError(f"it is now part of the release {holder}; let only one chart render it")
        policy = self._run.session.policy
        unmarked = (
            policy.inject
            and marked(live, self._owner, policy, namespace=ref.namespace, created=False) != live
        )
        patch = drift.differences(wanted, live)
        if not patch and not unmarked:
            return live
        repaired = await self._patch(ref, patch, wanted, live)  # The proxy adds our marks.
        if patch and version_of(repaired) != version_of(live):
            log.info(f"Restored the chart's fields in {ref}")
        return repaired

    async def _patch(self, ref: Ref, patch: Obj, wanted: Obj, live: Obj) -> Obj:
        try:
            return await self._client.patch(ref, patch, patch_type=STRATEGIC_PATCH)
        except ApiError as error:
            # 415: a custom kind. 422: an item's merge key was edited, such as a port's number.
            if error.status not in (415, 422):
                raise
        by_name = merge_patch(live, drift.restored(wanted, live))
        by_name.setdefault("metadata", {})["resourceVersion"] = live["metadata"]["resourceVersion"]
        try:
            return await self._client.patch(ref, by_name)
        except ApiError as error:
            if error.status != 422:
                raise
        return await self._client.patch(
            ref, patch
        )  # An addition rules the chart's field out, so lists go whole.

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
            return _release_of(live) in (None, self._release)
        has_owner = PRIMARY in annotations(live) or any(ref.get("controller") for ref in references(live))
        return _release_of(live) == self._release and not has_owner

    async def _place(self, obj: Obj) -> Ref:
        gvk, metadata = GVK.of(obj), obj["metadata"]
        namespaced = (await self._client.discovery.resource(gvk)).namespaced
        namespace = metadata.get("namespace") or self._release[1]
        return Ref(gvk, str(namespace) if namespaced else "", str(metadata.get("name") or ""))

    async def _served_place(self, obj: Obj) -> Ref | None:
        try:
            return await self._place(obj)
        except UnknownKind:
            return None


def _release_of(live: Obj) -> tuple[str, str] | None:
    notes = annotations(live)
    return (
        (notes[drift.RELEASE_NAME], notes.get(drift.RELEASE_NAMESPACE, ""))
        if drift.RELEASE_NAME in notes
        else None
    )


def _without_version(ref: Ref) -> Ref:
    return ref._replace(gvk=ref.gvk._replace(version=""))
