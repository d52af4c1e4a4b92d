"""Undoes an operation that failed or was killed, without removing anything that was once deployed."""

import re
from datetime import UTC, datetime, timedelta

import structlog

from watchkeeper.backends.helm import annotations, names
from watchkeeper.backends.helm.binary import HelmFailed
from watchkeeper.backends.helm.commands import Commands
from watchkeeper.backends.helm.objects.placement import Objects, hook_objects
from watchkeeper.backends.helm.release.history import History, Revision
from watchkeeper.controller.children.deletion import Occasion
from watchkeeper.kube.objects import CRD
from watchkeeper.proxy.ownership import Owner
from watchkeeper.support.errors import UserError

log = structlog.get_logger("helm")

_PATIENCE = timedelta(minutes=6)  # A person's helm gives up after five.
# Any other failure, such as an outage, may pass, and is no reason to use force.
_NO_PATCH_WORKS = re.compile(r"cannot patch .* is invalid|failed to create patch", re.S)


async def recover(history: History, commands: Commands, next_inputs: str = "") -> None:
    """Leave the newest revision deployed, or no revision. `next_inputs` is what is to be deployed next."""
    good = history.last_good
    abandoned = [each for each in history.revisions if good is None or each.number > good.number]
    if not abandoned and (good is None or good.status == "deployed"):
        return
    _yield_to_people(history, abandoned)
    if abandoned and abandoned[-1].is_being_uninstalled:
        await history.drop(history.revisions)  # By hand. An install takes in whatever is left.
        return

    releases = [await history.release(revision) for revision in abandoned]
    kept = await history.release(good) if good else None
    killed = [revision for revision in abandoned if revision.is_pending]
    # Doing the same again finishes the job. A rollback first would start the old pods on migrated data.
    resumes = all(each.is_pending and each.inputs == next_inputs for each in abandoned) and (
        good is None or good.status == "deployed"
    )
    began = abandoned[0].secret["metadata"]["creationTimestamp"] if abandoned else ""
    objects = Objects(history.run, history.name, attempt_began=began)
    if killed:
        log.warning(f"Recovering from revision {killed[-1].number}, which was left {killed[-1].status}")
    hooks = [hook for release in releases for hook in release.hooks]
    # A hook that was cut off may be in the way of its next run.
    await objects.remove(hook_objects(hook for hook in hooks if hook.phase == "Running"), Occasion.HOOK)
    # With its records lost, a release is installed over objects that are in use.
    records_lost = good is None and bool(names.reported_release(history.run.resource))
    if not resumes and not records_lost:
        added = [obj for release in releases for obj in release.manifest.objects if obj["kind"] != CRD.kind]
        # A failed Job has the logs that say why, and goes with the resource.
        added += [obj for obj in hook_objects(hooks) if killed or obj["kind"] not in ("Job", "Pod")]
        spare = [*kept.manifest.objects, *hook_objects(kept.hooks)] if kept else []
        await objects.remove(added, Occasion.UNDO, spare)
    if good and not resumes:
        with objects.checking_helm(Occasion.UNDO, releases):
            await _roll_back(history, commands, good)
    await history.drop(killed if good else abandoned)
    await history.reload()


def _yield_to_people(history: History, abandoned: list[Revision]) -> None:
    run = history.run
    for revision in abandoned:
        age = datetime.now(UTC) - datetime.fromisoformat(revision.secret["metadata"]["creationTimestamp"])
        is_foreign = run.session.policy.inject and not revision.is_owned_by(Owner.of(run.resource))
        if revision.is_pending and is_foreign and age < _PATIENCE:
            raise UserError(
                f"somebody else's helm has revision {revision.number} {revision.status}; "
                f"let it finish, or delete {revision.ref}"
            )


async def _roll_back(history: History, commands: Commands, good: Revision) -> None:
    """Force replaces objects whole, which wipes what others have set, such as a Secret's keys."""
    asked, newest = annotations.forces_rollback(history.run.resource), history.revisions[-1].number

    async def again(error: HelmFailed, *, force: bool) -> None:
        how = "with force" if force else "without force and hooks"
        log.warning(f"The rollback failed, and is tried again {how}: {error}")
        await history.reload()
        # Helm undoes the newest revision, and that must be the abandoned one.
        await history.drop([each for each in history.revisions if each.number > newest])
        await commands.rollback(good.number, force=force, hooks=False)

    try:
        await commands.rollback(good.number, force=bool(asked), hooks=True)
    except HelmFailed as first:
        try:
            await again(first, force=False)  # A bound PVC, for one, can't be replaced.
        except HelmFailed as second:
            if asked is not None or not _NO_PATCH_WORKS.search(str(second)):
                raise
            await again(second, force=True)
