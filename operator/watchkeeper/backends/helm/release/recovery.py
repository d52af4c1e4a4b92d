"""Undoes an operation that failed or was killed, without removing anything that was once deployed."""

from datetime import UTC, datetime

import structlog

from watchkeeper.backends.helm import annotations
from watchkeeper.backends.helm.binary import HelmFailed
from watchkeeper.backends.helm.commands import Commands
from watchkeeper.backends.helm.objects.placement import Objects
from watchkeeper.backends.helm.outcome import reported_releases
from watchkeeper.backends.helm.release import state
from watchkeeper.backends.helm.release.history import History
from watchkeeper.backends.helm.release.state import State, hook_objects
from watchkeeper.controller.children.deletion import Occasion
from watchkeeper.proxy.ownership import Owner
from watchkeeper.support.errors import UserError

log = structlog.get_logger("helm")


async def recover(history: History, commands: Commands, next_inputs: str = "") -> None:
    """Leave the newest revision deployed, or no revision. `next_inputs` is what is to be deployed next."""
    run = history.run
    owner = Owner.of(run.resource) if run.session.policy.inject else None
    holder = state.lock_holder(history.revisions, owner, datetime.now(UTC))
    reported = history.id in reported_releases(run.resource)
    found = state.state_of(history.revisions, next_inputs, locked=holder is not None, reported=reported)
    if holder and found is State.LOCKED:
        raise UserError(
            f"somebody else's helm has revision {holder.number} {holder.status}; "
            f"let it finish, or delete {holder.ref}"
        )
    if found is State.UNINSTALLED:
        await history.drop(history.revisions)
    elif found is not State.SETTLED:
        await _clean_up(history, commands, found)


async def _clean_up(history: History, commands: Commands, found: State) -> None:
    good, abandoned = history.last_good, state.abandoned(history.revisions)
    attempts = [await history.release(revision) for revision in abandoned]
    kept = await history.release(good) if good else None
    killed = [revision for revision in abandoned if revision.is_pending]
    if killed:
        log.warning(f"Recovering from revision {killed[-1].number}, which was left {killed[-1].status}")
    objects = Objects(history.run, history.id, attempt_began=abandoned[0].created if abandoned else "")
    # The object of a hook that was cut off could block the hook's next run.
    running = [hook for release in attempts for hook in release.hooks if hook.phase == "Running"]
    await objects.remove(hook_objects(running), Occasion.HOOK)
    if added := state.objects_to_undo(found, attempts, killed=bool(killed)):
        spare = [*kept.manifest.objects, *hook_objects(kept.hooks)] if kept else []
        await objects.remove(added, Occasion.UNDO, spare)
    if good and found is State.UPGRADE_FAILED:
        with objects.checking_helm(Occasion.UNDO, attempts):
            await roll_back(history, commands, good.number)
    await history.drop(killed if good else abandoned)
    await history.reload()


async def roll_back(history: History, commands: Commands, revision: int) -> None:
    asked, newest = annotations.forces_rollback(history.run.resource), history.revisions[-1].number
    errors: list[str] = []
    while (force := state.force_for_rollback(errors, asked)) is not None:
        if errors:
            how = "with force" if force else "without force and hooks"
            log.warning(f"The rollback failed, and is tried again {how}: {errors[-1]}")
            await history.reload()
            # Helm undoes the newest revision, and that must be the abandoned one.
            await history.drop([each for each in history.revisions if each.number > newest])
        try:
            return await commands.rollback(revision, force=force, hooks=not errors)
        except HelmFailed as error:
            errors.append(str(error))
    raise HelmFailed(errors[-1])
