"""Finds a release's objects, and puts every deletion of one, Helm's too, through the deletion check."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import orjson
import structlog

from watchkeeper.backends.helm.names import ReleaseId
from watchkeeper.backends.helm.release.api_versions import served_as
from watchkeeper.backends.helm.release.revision import Release
from watchkeeper.controller.children.deleter import Fate, Result, delete_if_allowed, look_up, place_of
from watchkeeper.controller.children.deletion import Grounds, Occasion
from watchkeeper.controller.executor import Run
from watchkeeper.kube.errors import ApiError
from watchkeeper.kube.helm_marks import is_kept_by_helm
from watchkeeper.kube.objects import GVK, SECRET, Obj, Ref
from watchkeeper.kube.transport import Response
from watchkeeper.proxy.ownership import Owner
from watchkeeper.support.errors import UserError

log = structlog.get_logger("helm")

_SUCCESS = Response(200, orjson.dumps({"apiVersion": "v1", "kind": "Status", "status": "Success"}))


class Objects:
    def __init__(
        self, run: Run, release: ReleaseId, *, deployed: Release | None = None, attempt_began: str = ""
    ) -> None:
        """`deployed` is the stored revision whose objects are in use. `attempt_began` is for an undo."""
        self._run = run
        self._client = run.session.client
        self._owner = Owner.of(run.resource)
        self.release = release
        self._deployed = deployed
        self._attempt_began = attempt_began

    async def remove(self, objects: list[Obj], occasion: Occasion, spare: Iterable[Obj] = ()) -> list[Ref]:
        """Delete what the check allows, in reverse order. Return the objects that were deleted."""
        done = {place_of(ref) for obj in spare if (ref := await self._served_ref(obj))}
        going = []
        for obj in reversed(objects):
            ref = await self._served_ref(obj)
            if ref and ref.name and place_of(ref) not in done:
                done.add(place_of(ref))
                live = None if is_kept_by_helm(obj) else await self._find(ref)
                if live and (await self.remove_one(ref, occasion, live)).fate is Fate.DELETED:
                    going.append(ref)
        return going

    async def remove_one(self, ref: Ref, occasion: Occasion, live: Obj | None = None) -> Result:
        run, entry = self._run, self._run.session.ledger.objects.get(ref)
        grounds = Grounds(
            occasion,
            self._owner,
            orphaning=run.orphaning,
            release=self.release,
            deployed=self._deployed is not None and self._deployed.find(ref) is not None,
            marks=run.session.policy.inject,
            attempt_began=self._attempt_began,
            created_in_run=entry is not None and entry.created,
        )
        return await delete_if_allowed(run, ref, grounds, live)

    @contextmanager
    def checking_helm(self, occasion: Occasion, releases: Sequence[Release]) -> Iterator[None]:
        """Check each deletion that Helm asks for. `releases` are those whose objects it may remove."""

        async def guard(ref: Ref) -> Response:
            is_listed = any(release.find(ref) for release in releases)
            is_record = ref.gvk == SECRET and ref.name.startswith(f"sh.helm.release.v1.{self.release.name}.v")
            try:
                fate, reason = await self.remove_one(
                    ref, Occasion.RECORD if is_record else occasion if is_listed else Occasion.HOOK
                )
            except UserError as error:
                return Response.refusal(409, str(error))
            if fate is Fate.DELETED:
                return _SUCCESS
            # Helm skips an object that is not found, but would wait for ever for a hook's object to vanish.
            if fate is Fate.ABSENT or is_listed:
                return Response.refusal(404, f"{ref} is not the release's to delete")
            return Response.refusal(403, f"{ref} is not deleted: {reason}; rename it, or delete it yourself")

        self._run.session.deletion_guard = guard
        try:
            yield
        finally:
            self._run.session.deletion_guard = None

    async def names_owner(self, release: Release) -> bool:
        """Tell whether one of the release's objects has an owner reference to this very resource."""
        for obj in release.manifest.objects:
            ref = await self._served_ref(obj)
            if ref and (live := await self._find(ref)) and self._owner.is_referenced_by(live):
                return True
        return False

    async def ref_of(self, obj: Obj) -> Ref:
        gvk, metadata = GVK.of(obj), obj["metadata"]
        namespaced = (await self._client.discovery.resource(gvk)).namespaced
        namespace = metadata.get("namespace") or self.release.namespace
        return Ref(gvk, str(namespace) if namespaced else "", str(metadata.get("name") or ""))

    async def _served_ref(self, obj: Obj) -> Ref | None:
        """A stored manifest may name a version that the cluster no longer serves."""
        gvk = await served_as(self._client, GVK.of(obj))
        return await self.ref_of(obj | {"apiVersion": gvk.api_version}) if gvk else None

    async def _find(self, ref: Ref) -> Obj | None:
        try:
            return await look_up(self._run.session.inspector, ref)
        except ApiError as error:
            if error.status != 403:
                raise
            log.warning(f"Cannot tell whether {ref} is left to delete: {error}")
            return None
