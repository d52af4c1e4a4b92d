"""Puts back what was changed in a release's objects, with no helm process."""

from collections.abc import Iterable
from dataclasses import dataclass

import orjson
import structlog

from watchkeeper.backends.helm.names import ReleaseId
from watchkeeper.backends.helm.objects import autoscaling, drift, jobs
from watchkeeper.backends.helm.objects.ignoring import keeping_ignored
from watchkeeper.backends.helm.objects.placement import Objects
from watchkeeper.backends.helm.release.revision import Release
from watchkeeper.controller.executor import Run
from watchkeeper.controller.queue.causes import Reason
from watchkeeper.kube import codec
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import ApiError, KubeError, UnknownKind, suppress_status
from watchkeeper.kube.helm_marks import release_of
from watchkeeper.kube.objects import GVK, JOB, Obj, Ref, is_deleting, version_of
from watchkeeper.project.watches.drift import DriftDetection
from watchkeeper.proxy.ownership import Owner, marked
from watchkeeper.support.errors import UserError

log = structlog.get_logger("helm")

_TRIES = 8


@dataclass(slots=True)
class DesiredObject:
    ref: Ref
    encoded: bytes  # The JSON is several times smaller than the dict, which is seldom needed.
    is_autoscaled: bool
    checked_version: int = 0
    # Fields that the API server stores otherwise than the chart spells them, by defaulting, pruning or
    # admission, as `drift.drifted_fields` gives them. None until the server has shown which they are.
    normalized: dict[str, int] | None = None


async def restore(
    client: Client,
    rules: DriftDetection | None,
    wanted: Obj,
    live: Obj,
    before: Obj | None = None,
    *,
    dry_run: bool = False,
) -> Obj:
    """Write the chart's fields to an object and return the result. `before` is as for `drift.restored`."""
    ref, whole_lists, tries = Ref.of(live), False, 0
    while True:
        kept = keeping_ignored(rules, wanted, live, before)
        patch = drift.differences(kept, live, before, whole_lists=whole_lists)
        # A merge patch replaces lists, so it would undo a change that was made since the read.
        patch.setdefault("metadata", {})["resourceVersion"] = live["metadata"]["resourceVersion"]
        try:
            return await client.patch(ref, patch, dry_run=dry_run)
        except ApiError as error:
            tries += 1
            if error.status == 409 and tries < _TRIES:
                live = await client.get(ref)
            elif error.status == 422 and not whole_lists:
                whole_lists = True  # Somebody's item may conflict with the chart's.
            else:
                raise


class Repair:
    def __init__(self, run: Run, release: ReleaseId, drift_detection: DriftDetection | None) -> None:
        self._run = run
        self._client = run.session.client
        self._objects = Objects(run, release)
        self._drift_detection = drift_detection
        self._owner = Owner.of(run.resource)

    async def desired(
        self, release: Release, known: Iterable[DesiredObject]
    ) -> tuple[list[DesiredObject], set[GVK]]:
        """Return the objects to keep repaired, and the kinds that the cluster does not serve."""
        if not release.manifest.is_parsed:
            log.warning("Part of the manifest is not standard YAML, so its objects are not repaired")
        earlier = {(each.ref, each.encoded, each.is_autoscaled): each for each in known}
        found, unserved = {}, set()
        for obj in release.manifest.objects:
            try:
                ref = await self._objects.ref_of(obj)
            except UnknownKind as error:
                unserved.add(error.gvk)
                continue
            if ref.name:
                encoded = codec.snapshot(drift.as_written(obj, ref, *self._objects.release))
                facts = ref, encoded, autoscaling.is_scaled_by_chart(ref, release)
                # If an object is rendered twice, the last one counts, or each would undo the other.
                found[ref] = earlier.get(facts) or DesiredObject(*facts)
        return list(found.values()), unserved

    async def repair(self, objects: list[DesiredObject], finished_jobs: set[Ref]) -> None:
        """Look only at what has changed, or is not being watched. One failure doesn't stop the rest."""
        problems = []
        for each in objects:
            made = self._run.session.ledger.objects.get(each.ref)
            if made and made.created and made.obj and made.written_versions == {version_of(made.obj)}:
                self._accept(each, orjson.loads(each.encoded), made.obj)
                finished_jobs.discard(each.ref)
            elif each.checked_version != self._run.watched_version(each.ref):
                try:
                    await self._repair(each, finished_jobs)
                except (KubeError, UserError) as error:
                    problems.append(f"cannot repair {each.ref}: {error}")
        if problems:
            raise UserError("\n".join(problems))

    async def _repair(self, each: DesiredObject, finished_jobs: set[Ref]) -> None:
        ref, wanted = each.ref, orjson.loads(each.encoded)
        if wanted["kind"] == "Secret":
            self._run.session.ledger.mask.learn(wanted)
        deleted = (cause.source for cause in self._run.causes if cause.reason is Reason.CHILD_DELETED)
        if ref.gvk != JOB and ref in deleted:
            with suppress_status(403, 409, 422):  # It may be back, and then also hold its quota or its port.
                await self._create(each, wanted)
                return
        live = await self._client.find(ref)
        if live is None:
            if ref.gvk != JOB or jobs.is_due_again(self._run, ref, wanted, finished_jobs):
                await self._create(each, wanted)
            return
        if ref.gvk == JOB:
            (finished_jobs.add if jobs.has_finished(live) else finished_jobs.discard)(ref)
        if is_deleting(live):
            each.checked_version = version_of(live)  # Another run starts when it is gone.
            return
        if (holder := release_of(live)) not in (None, self._objects.release):
            raise UserError(f"it is now part of the release {holder}; let only one chart render it")
        by_another = not each.is_autoscaled and await autoscaling.is_scaled_by_another(
            self._client, wanted, live
        )
        if each.is_autoscaled or by_another:
            wanted = autoscaling.without_replicas(wanted)
        if await self._has_drifted(each, wanted, live):
            live = await self._restore(each, wanted, live)
        elif self._lacks_owner_marks(live):
            live = await self._client.patch(ref, {})  # The proxy adds our marks.
        self._accept(each, wanted, live)
        if by_another:
            each.checked_version = 0  # No watch tells us when that autoscaler goes.

    async def _create(self, each: DesiredObject, wanted: Obj) -> None:
        self._accept(each, wanted, await self._client.create(wanted))
        log.info(f"Created {each.ref} again")

    async def _has_drifted(self, each: DesiredObject, wanted: Obj, live: Obj) -> bool:
        fields = self._drifted_fields(wanted, live)
        if fields.items() <= (each.normalized or {}).items():
            return False
        if each.normalized is not None or self._run.plan:
            return True
        tried = await restore(self._client, self._drift_detection, wanted, live, dry_run=True)
        return self._drifted_fields(wanted, tried) != fields

    def _drifted_fields(self, wanted: Obj, live: Obj) -> dict[str, int]:
        return drift.drifted_fields(keeping_ignored(self._drift_detection, wanted, live), live)

    async def _restore(self, each: DesiredObject, wanted: Obj, live: Obj) -> Obj:
        repaired = await restore(self._client, self._drift_detection, wanted, live)
        left = self._drifted_fields(wanted, repaired).keys()
        if each.normalized is not None and (lost := left - each.normalized.keys()):
            raise UserError(
                f"the API server took the repair and did not keep {', '.join(sorted(lost))}; "
                "look for an admission webhook or policy that changes it"
            )
        if version_of(repaired) != version_of(live):
            log.info(f"Restored the chart's fields in {each.ref}")
        return repaired

    def _accept(self, each: DesiredObject, wanted: Obj, stored: Obj) -> None:
        """Remember how the API server normalizes the chart's object, so that this is not taken for drift."""
        fields = self._drifted_fields(wanted, stored)
        if fields and each.normalized is None:
            log.info(f"The API server drops or rewrites {', '.join(fields)} of {each.ref}, which is no drift")
        each.normalized = (each.normalized or {}) | fields
        each.checked_version = version_of(stored)

    def _lacks_owner_marks(self, live: Obj) -> bool:
        policy, namespace = self._run.session.policy, live["metadata"].get("namespace", "")
        return policy.inject and marked(live, self._owner, policy, namespace=namespace, created=False) != live
