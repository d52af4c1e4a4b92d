"""Uninstalls the release of a resource that is being deleted, or of a step that has been removed.

In a foreground deletion, and in a namespace that is going, the cluster deletes Helm's records before we
run. The status and a new rendering then say what is left.
"""

from contextlib import suppress
from datetime import UTC, datetime

import structlog

from watchkeeper.backends.helm import annotations, names
from watchkeeper.backends.helm.binary import HelmFailed
from watchkeeper.backends.helm.commands import Commands
from watchkeeper.backends.helm.objects.placement import Objects
from watchkeeper.backends.helm.outcome import (
    UNINSTALL_WAITS,
    ReleaseOutcome,
    is_uninstalled,
    reported_releases,
)
from watchkeeper.backends.helm.release import state
from watchkeeper.backends.helm.release.history import History
from watchkeeper.backends.helm.release.manifest import Manifest
from watchkeeper.backends.helm.release.revision import DamagedRecord, Release
from watchkeeper.backends.helm.wanted import Wanted
from watchkeeper.controller.children.deletion import Occasion
from watchkeeper.controller.finalizers import held_by
from watchkeeper.kube.errors import ApiError, suppress_status
from watchkeeper.kube.objects import Obj, is_deleting

log = structlog.get_logger("helm")

# A hook may wait for ever on a ServiceAccount or a database that the cluster has deleted already.
_BEST_EFFORT_HOOK_SECONDS = 60.0
_NAMESPACE_TERMINATING = "because it is being terminated"


def is_in_foreground_deletion(resource: Obj) -> bool:
    return "foregroundDeletion" in held_by(resource)


class Uninstaller:
    def __init__(
        self, history: History, commands: Commands, timeout: float | None, wanted: Wanted | None
    ) -> None:
        """`wanted` is None if there is no telling any more what the release was made from."""
        self._history = history
        self._commands = commands
        self._timeout = timeout
        self._wanted = wanted
        self._run = history.run
        self._resource = history.run.resource
        staying = Occasion.RELEASE_DESELECTED if self._run.deselected else Occasion.STEP_REMOVED
        self._occasion = Occasion.UNINSTALL if is_deleting(self._resource) else staying

    async def uninstall(self) -> ReleaseOutcome:
        history = self._history
        if await self._belongs_to_another():
            return ReleaseOutcome()
        if reason := await self._reason_to_keep():
            message = f"Kept the release {history.id.name!r}: {reason}"
            log.info(message)
            self._run.record_event("Normal", "Kept", message)
            return ReleaseOutcome()
        releases = await self._stored_releases()
        in_use = history.last_good if history.last_good and history.last_good.status == "deployed" else None
        deployed = next((each for each in releases if in_use and each.revision == in_use.number), None)
        objects = Objects(self._run, history.id, deployed=deployed)
        reported = reported_releases(self._resource).get(history.id, {})
        if not is_uninstalled(self._resource, history.id):
            records_lost = not releases
            if records_lost and (rendered := await self._render()):
                releases.append(rendered)
            newest = releases[-1] if releases else None
            if state.needs_helm_uninstall(history.revisions, newest, reported=bool(reported)):
                with objects.checking_helm(self._occasion, releases):
                    await self._uninstall_with_helm(releases[-1], records_lost=records_lost)

        listed = Manifest(str(reported.get("manifest") or "")).objects
        present = await objects.remove(
            [*(obj for each in releases for obj in each.manifest.objects), *listed], self._occasion
        )
        hooks = [
            hook for each in releases for hook in (*each.hooks, *(test for test in each.tests if test.phase))
        ]
        await objects.remove(state.hook_objects(hooks), self._occasion)
        await history.drop(history.revisions)
        if present and is_deleting(self._resource) and annotations.waits_for_uninstall(self._resource):
            return ReleaseOutcome(
                uninstalled=True,
                has_leftovers=True,
                waiting=UNINSTALL_WAITS,
                requeue_after=self._poll_interval(),
            )
        return ReleaseOutcome(uninstalled=True)

    async def _belongs_to_another(self) -> bool:
        try:
            return (
                await self._history.conflict(self._wanted.chart.facts.name if self._wanted else None)
                is not None
            )
        except DamagedRecord:
            return True

    async def _reason_to_keep(self) -> str | None:
        """Delete hooks may destroy data too, so the release as a whole needs proof before they run."""
        if self._run.orphaning:
            return "its resource was deleted with --cascade=orphan"
        needs_proof = self._history.revisions and self._run.session.policy.inject
        if needs_proof and not await self._history.is_proved_ours():
            return "no owner reference shows that it is this resource's, as after --cascade=orphan"
        return None

    async def _stored_releases(self) -> list[Release]:
        releases = []
        for revision in self._history.revisions:
            try:
                with suppress_status(404):
                    releases.append(await self._history.release(revision))
            except DamagedRecord as error:
                log.warning(str(error))
        return releases

    async def _render(self) -> Release | None:
        if self._wanted and not names.name_problem(self._history.id.name):
            with suppress(HelmFailed):  # Values that never worked must not block the deletion.
                return await self._commands.render_install(self._wanted)
        return None

    async def _uninstall_with_helm(self, release: Release, *, records_lost: bool) -> None:
        """Raise only if a pre-delete hook fails while nothing of the release has been deleted yet."""
        best_effort = records_lost or is_in_foreground_deletion(self._resource)
        try:
            if best_effort:
                await self._replace_records(release)
            limit = min(_BEST_EFFORT_HOOK_SECONDS, (self._timeout or float("inf")) / 3)
            await self._commands.uninstall(limit if best_effort else None)
        except (HelmFailed, ApiError) as error:
            await self._history.reload()
            if not (best_effort or _NAMESPACE_TERMINATING in str(error) or await self._passed_pre_delete()):
                raise
            message = f"The release is removed though its delete hooks did not finish: {error}"
            log.warning(message)
            self._run.record_event("Warning", "HooksSkipped", message)
        else:
            await self._history.reload()

    async def _passed_pre_delete(self) -> bool:
        if not self._history.revisions:
            return True
        newest = self._history.revisions[-1]
        return state.passed_pre_delete_hooks(newest, await self._history.release(newest))

    async def _replace_records(self, release: Release) -> None:
        """Give Helm a record with no owner reference, which garbage collection will leave alone."""
        await self._history.drop(self._history.revisions)
        await self._run.session.client.create(release.as_deployed_secret())

    def _poll_interval(self) -> float:
        waited = datetime.now(UTC) - datetime.fromisoformat(self._resource["metadata"]["deletionTimestamp"])
        return min(max(waited.total_seconds() / 4, 0.5), 30.0)
