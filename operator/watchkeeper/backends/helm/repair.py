"""Puts back what was changed in a release's objects, with no helm process."""

from dataclasses import dataclass

import orjson
import structlog

from watchkeeper.backends.helm import drift, names
from watchkeeper.backends.helm.objects import Objects, release_of
from watchkeeper.backends.helm.release import Release
from watchkeeper.controller.backend import Run
from watchkeeper.controller.writer import merge_patch
from watchkeeper.kube import codec
from watchkeeper.kube.errors import ApiError, KubeError
from watchkeeper.kube.objects import Obj, Ref, is_deleting, version_of
from watchkeeper.kube.transport import STRATEGIC_PATCH
from watchkeeper.proxy.ownership import Owner, marked
from watchkeeper.support.errors import UserError

log = structlog.get_logger("helm")


@dataclass(slots=True)
class Wanted:
    ref: Ref
    encoded: bytes  # Several times smaller than the dict, and seldom needed.
    checked_version: int = 0


class Repair:
    def __init__(self, run: Run, release_name: str) -> None:
        self._run = run
        self._client = run.session.client
        self._objects = Objects(run, release_name)
        self._owner = Owner.of(run.resource)
        self._release = release_name, names.namespace_of(run.ref)

    async def wanted(self, release: Release) -> list[Wanted]:
        if not release.manifest.is_whole:
            log.warning("Part of the manifest is not standard YAML, so its objects are not repaired")
        found = [(await self._objects.place(obj), obj) for obj in release.manifest.objects]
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
        if (holder := release_of(live)) not in (None, self._release):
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
