"""`wait` and `test`: judges a deployed revision, and goes back from one that has failed."""

from contextlib import suppress

import structlog

from watchkeeper.backends.helm.binary import HelmFailed
from watchkeeper.backends.helm.commands import Commands
from watchkeeper.backends.helm.objects.placement import Objects
from watchkeeper.backends.helm.objects.repair import DesiredObject
from watchkeeper.backends.helm.release import state, trial
from watchkeeper.backends.helm.release.history import History
from watchkeeper.backends.helm.release.hooks import HookIsStuck
from watchkeeper.backends.helm.release.recovery import roll_back
from watchkeeper.backends.helm.release.revision import Revision
from watchkeeper.backends.helm.release.trial import Standing, Trial
from watchkeeper.controller.children.deletion import Occasion
from watchkeeper.controller.executor import Run
from watchkeeper.controller.status.conditions import shorten
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import JOB, annotations
from watchkeeper.kube.workloads import has_health, problem_of

log = structlog.get_logger("helm")

_REASON_CHARACTERS = 2000
_NOT_CREATED = "warning: Hook"  # This is how Helm says that it could not create a hook's object.


async def problems_of(run: Run, objects: list[DesiredObject], *, trusts_watch: bool) -> list[str]:
    """Say what keeps each workload from being up. What is read here ends a wait when it changes."""
    lines = []
    for ref in (each.ref for each in objects):
        # A CronJob's last Job may be from any revision.
        if (
            has_health(ref.gvk)
            and ref.gvk.kind != "CronJob"
            and not (trusts_watch and run.watched_problem(ref) == "")
        ):
            live = await run.session.client.find(ref)
            if problem := problem_of(live) if live else "" if ref.gvk == JOB else "missing":
                lines.append(f"{ref}: {problem}")
    return lines


async def run_tests(history: History, revision: Revision, commands: Commands, seconds: float) -> str | None:
    """Return why the tests failed. Raises HelmFailed if they could not be run, which condemns nothing."""
    release = await history.release(revision)
    if not release.tests:
        return None
    try:
        with Objects(history.run, history.id).checking_helm(Occasion.HOOK, []):
            await commands.test(seconds)
    except HelmFailed as error:
        await history.reload()
        tested = next((each for each in history.revisions if each.ref == revision.ref), revision)
        has_failed = any(test.phase == "Failed" for test in (await history.release(tested)).tests)
        if isinstance(error, HookIsStuck) or (has_failed and _NOT_CREATED not in str(error)):
            return f"failed its tests: {error}"
        raise HelmFailed(f"cannot run the chart's tests: {error}") from error
    return None


async def record(history: History, revision: Revision, failure: str | None, terms: str) -> None:
    if failure is None:
        await history.mark(revision, labels=Trial().labels)
    else:
        reason = shorten(history.run.session.ledger.mask(failure), _REASON_CHARACTERS)
        verdict = Trial(Standing.FAILED, Trial.of(revision).fallback, terms)
        await history.mark(revision, labels=verdict.labels, annotations={trial.REASON: reason})


async def uphold(history: History, commands: Commands, inputs: str, terms: str) -> str | None:
    """If these inputs have failed before, see that they are rolled back, and say why."""
    upheld = None
    for revision in trial.failed(history.revisions):
        if trial.still_stands(revision, inputs, terms):
            upheld = revision
        else:  # One that is still deployed is judged anew, and is still nothing to go back to.
            anew = Trial.after(revision) if revision == history.last_good else Trial()
            await history.mark(revision, labels=anew.labels)
    if upheld is None:
        return None
    reason = annotations(upheld.secret).get(trial.REASON) or "was not healthy"
    fallback = next((each for each in history.revisions if each.number == Trial.of(upheld).fallback), None)
    if upheld != history.last_good:
        result = f"It was rolled back to revision {Trial.of(upheld).fallback}"
    elif fallback is None:
        result = "It is left in place, since there is no healthy revision to go back to"
    else:
        result = f"It was rolled back to revision {fallback.number}"
        if not history.run.plan:
            await _go_back(history, commands, upheld, fallback, reason)
    return (
        f"Revision {upheld.number} of the release {history.id.name} {reason}\n{result}. "
        "It is tried again when its chart or values change, or with watchkeeper.dev/reconcile-at"
    )


async def _go_back(
    history: History, commands: Commands, failed: Revision, fallback: Revision, reason: str
) -> None:
    await history.drop(state.abandoned(history.revisions))  # An earlier rollback may have been cut off.
    began = next(each.created for each in history.revisions if each.number > fallback.number)
    objects = Objects(history.run, history.id, attempt_began=began)
    try:
        with objects.checking_helm(Occasion.ROLLBACK, [await history.release(failed)]):
            await roll_back(history, commands, fallback.number)
    except HelmFailed as error:
        raise HelmFailed(f"Revision {failed.number} {reason}\nRolling it back failed too: {error}") from error
    finally:
        # Helm drops a record's annotations whenever it writes the record.
        with suppress(KubeError):
            await history.mark(failed, annotations={trial.REASON: reason})
    await history.reload()
    message = f"Rolled the release {history.id.name} back to revision {fallback.number}"
    log.warning(message, reason=reason)
    history.run.record_event("Warning", "RolledBack", f"{message}, since revision {failed.number} {reason}")
