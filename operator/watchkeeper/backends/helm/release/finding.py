"""Finds which release is a step's. A release is never renamed or moved, whatever becomes of its step."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from weakref import WeakValueDictionary

from watchkeeper.backends.helm import names
from watchkeeper.backends.helm.names import ReleaseId
from watchkeeper.backends.helm.outcome import reported_releases
from watchkeeper.backends.helm.release.history import History, by_names, list_revisions, resource_mark
from watchkeeper.backends.helm.release.revision import INPUTS_LABEL, RESOURCE_LABEL, STEP_LABEL
from watchkeeper.backends.helm.release.trial import TRIAL_LABEL
from watchkeeper.controller.executor import Run
from watchkeeper.kube.errors import suppress_status
from watchkeeper.kube.objects import labels
from watchkeeper.support.errors import UserError

# All kinds share the locks, since two may want the same release.
ReleaseLocks = WeakValueDictionary[ReleaseId, asyncio.Lock]


@dataclass(frozen=True)
class Claim:
    """What one chart of an entry looks for."""

    step: str  # It is empty in an entry without steps.
    steps: Sequence[str]  # All of the entry's steps that are charts, in order.
    template: str | None  # The key `releaseName`.

    @property
    def is_first(self) -> bool:
        return self.step == self.steps[0]

    def new_names(self, run: Run) -> list[str]:
        """Return the names for a new release, the best first."""
        usual = [names.wanted_name(self.template, run.ref)] if self.template or self.is_first else []
        return [*usual, names.for_step(run.ref, self.step)] if self.step and not self.template else usual

    def marks(self, history: History) -> dict[str, str]:
        """Return the labels of the release's records. A plain entry's release needs none to be found."""
        found = {STEP_LABEL: self.step} if self.step else {}
        return (
            found | {RESOURCE_LABEL: resource_mark(history.run.ref)}
            if found or not history.is_at_home
            else {}
        )


@asynccontextmanager
async def locked_history(
    run: Run, claim: Claim, namespace: str, chart_name: str | None, locks: ReleaseLocks
) -> AsyncIterator[History]:
    async with locks.setdefault(ReleaseId(claim.new_names(run)[0], namespace), asyncio.Lock()):
        yield await _find(run, claim, namespace, chart_name)


async def settle_marks(history: History, claim: Claim) -> None:
    """Label a release that has passed to this step: every revision, since a rollback copies labels.

    A revision that helm-operator made loses the labels that describe the one before it.
    """
    marks = dict.fromkeys((STEP_LABEL, RESOURCE_LABEL)) | claim.marks(history)
    for revision in history.revisions if history.is_ours else ():
        wanted = marks | dict.fromkeys((INPUTS_LABEL, TRIAL_LABEL) if revision.has_copied_labels else ())
        if any(labels(revision.secret).get(key) != value for key, value in wanted.items()):
            await history.mark(revision, labels=wanted)


async def nominated(run: Run, wanted: Sequence[ReleaseId], *, of_steps: bool) -> dict[ReleaseId, History]:
    """Return those releases and the ones that the status names, and with `of_steps` those labelled as its."""
    home, session = names.namespace_of(run.ref), run.session
    places = [*wanted, *reported_releases(run.resource)]
    found = {each: History(run, each, []) for each in places}
    for namespace in dict.fromkeys([*(each.namespace for each in places), home]):
        selectors = [by_names([each.name for each in places if each.namespace == namespace])]
        selectors += [f"{RESOURCE_LABEL}={resource_mark(run.ref)}"] * of_steps
        # The status may name a namespace that is none of the resource's business, or is closed to us.
        is_trusted = namespace == home or any(each.namespace == namespace for each in wanted)
        client = session.client if is_trusted else session.inspector
        with suppress_status(*([] if is_trusted else [403])):
            for selector in selectors[::-1]:  # Only the list by name is sure to have every revision.
                listed = await list_revisions(client, namespace, selector)
                found |= {key: History(run, key, revisions) for key, revisions in listed.items()}
    return found


async def _find(run: Run, claim: Claim, namespace: str, chart_name: str | None) -> History:
    new = [ReleaseId(name, namespace) for name in claim.new_names(run)]
    home = names.namespace_of(run.ref)
    legacy, plain = ReleaseId(names.legacy_name(run.resource), home), ReleaseId(run.ref.name, home)
    found = await nominated(run, [*new, legacy, plain], of_steps=bool(claim.step))
    ours = [history for history in found.values() if history.is_ours]
    own = [each for each in ours if each.step == claim.step]
    own += [each for each in ours if not each.step and len(claim.steps) == 1]
    if history := own[0] if own else await _left_by_another_step(ours, claim, chart_name, new[0]):
        return history
    # Older versions of helm-operator put no owner on their records. A status can be forged; a UID cannot.
    earlier = (*reported_releases(run.resource), legacy) if claim.is_first else ()
    for each in found.values():
        is_unmarked = each.id in earlier and each.is_at_home and each.revisions and not each.owner_name
        if is_unmarked and (each.id in (new[0], legacy) or await each.is_proved_ours()):
            return each
    history = next((found[each] for each in new if not found[each].is_ours), found[new[0]])
    history.is_taken = history.is_ours
    return history


async def _left_by_another_step(
    ours: list[History], claim: Claim, chart_name: str | None, usual: ReleaseId
) -> History | None:
    """A step that was renamed, or that was once the whole entry, knows its release by the chart."""
    unclaimed = [each for each in ours if each.step not in claim.steps]
    alike = [each for each in unclaimed if await each.chart_name() == chart_name]
    alike = [each for each in alike if each.id == usual] or alike
    if len(alike) > 1:
        raise UserError(
            f"the releases {', '.join(sorted(each.id.name for each in alike))} of the chart {chart_name} "
            "have lost their steps, and any of them may be this step's; choose one with releaseName"
        )
    return alike[0] if alike else None
