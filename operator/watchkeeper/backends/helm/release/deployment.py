"""Brings one release up to date: recover, then install, upgrade or leave it."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

import structlog

from watchkeeper.backends.helm import annotations, names
from watchkeeper.backends.helm.binary import HelmFailed
from watchkeeper.backends.helm.objects.placement import Objects
from watchkeeper.backends.helm.outcome import Failed
from watchkeeper.backends.helm.release import api_versions, comparison, lookups, state, trial, verdict
from watchkeeper.backends.helm.release.comparison import Change, Check, Inputs, Rendering
from watchkeeper.backends.helm.release.finding import settle_marks
from watchkeeper.backends.helm.release.history import History
from watchkeeper.backends.helm.release.recovery import recover
from watchkeeper.backends.helm.release.revision import INPUTS_LABEL, Observations, Release, Revision
from watchkeeper.backends.helm.release.trial import Trial
from watchkeeper.backends.helm.source import Source
from watchkeeper.backends.helm.wanted import Wanted
from watchkeeper.controller.children.deletion import Occasion
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import Ref
from watchkeeper.proxy.ownership import Owner
from watchkeeper.support.errors import UserError

log = structlog.get_logger("helm")

_TOO_BIG = re.compile(r"create: failed to create: .*(too long|too large|larger than)", re.I | re.S)


@dataclass(frozen=True)
class Failure:
    reason: Failed
    message: str
    is_final: bool = False  # Trying again is no use until the inputs change.


class Deployer:
    def __init__(self, source: Source, history: History, wanted: Wanted, inputs: Inputs) -> None:
        self._source = source
        self._history = history
        self._run = history.run
        self._wanted = wanted
        self.inputs = inputs  # Writing the chart's CRDs may change them.
        self._commands = source.commands(history.run, history.id)
        self.looks_up = wanted.may_look_up
        self.looked_up: dict[Ref, str] | None = None  # By the last rendering, if the chart uses `lookup`.

    async def update(self) -> tuple[Release | None, Failure | None]:
        """Return the release that is deployed now, which after a failure is the earlier one."""
        history = self._history
        await history.require_no_conflict(self._wanted.chart.facts.name)
        await settle_marks(history, self._source.claim)
        if refusal := await self._refusal():
            return await self._current(), refusal
        await recover(history, self._commands, self.inputs.label)
        good = history.last_good
        newest = history.revisions[-1].number if history.revisions else 0
        try:
            return await (self._upgrade_if_needed(good) if good else self._install()), None
        except (UserError, KubeError) as error:
            message = str(error)
        self._source.hide_credentials(self._run, self._wanted.values)
        await history.reload()
        await history.require_no_conflict(self._wanted.chart.facts.name)
        was_tried = any(revision.number > newest for revision in history.revisions)
        if _TOO_BIG.search(message):
            was_tried = True
            message = (
                "The release is too big for the Secret that Helm stores it in (1 MiB, compressed); "
                f"shrink the spec, or list files that the chart doesn't need in .helmignore: {message}"
            )
        message += await self._undo()
        reason = state.failed_step(was_deployed=good is not None, was_tried=was_tried)
        if reason is not Failed.RECONCILE:
            self._source.report_overrides(self._run)
        return await self._current(), Failure(reason, message)

    async def _refusal(self) -> Failure | None:
        history, wanted = self._history, self._wanted.namespace
        if history.id.namespace != wanted:
            message = (
                f"The release {history.id.name} is in the namespace {history.id.namespace}, and moving it to "
                f"{wanted} would delete its data; set the namespace back, or delete the resource"
            )
            return Failure(Failed.RECONCILE, message, is_final=True)
        terms = trial.terms_of(self._source.options, self._run.resource)
        rejection = await verdict.uphold(history, self._commands, self.inputs.label, terms)
        return Failure(Failed.UNHEALTHY, rejection, is_final=True) if rejection else None

    async def _current(self) -> Release | None:
        good = self._history.last_good
        return await self._history.release(good) if good else None

    def _labels(self) -> dict[str, str]:
        """Return those of a new revision. Helm copies any that is left out from the revision before."""
        good, waits = self._history.last_good, self._source.options.waits
        labels = {INPUTS_LABEL: self.inputs.label} | self._source.claim.marks(self._history)
        if waits or (good and Trial.of(good) != Trial()):
            labels |= (Trial.after(good) if waits else Trial()).labels
        return labels

    async def _undo(self) -> str:
        try:
            if not self._run.plan:
                await recover(self._history, self._commands)
        except (UserError, KubeError) as error:
            return f"\nUndoing it failed too: {error}"
        return ""

    async def _install(self) -> Release:
        if problem := names.name_problem(self._history.id.name):
            raise UserError(problem)
        # Leaving the CRDs to Helm saves a process, but then the label could not count them as capabilities.
        is_left_to_helm = self._source.options.crds == "create" and not self._wanted.may_read_capabilities
        if not is_left_to_helm:
            self.inputs = await self._source.write_crds(self._run, self._wanted, self.inputs)
        release = await self._call_helm(
            None, lambda: self._commands.install(self._wanted, self._labels(), skip_crds=not is_left_to_helm)
        )
        log.info("Installed the release", release=release.name)
        self._source.report_overrides(self._run)
        return release

    async def _upgrade_if_needed(self, good: Revision) -> Release:
        stored = await self._history.release(good)
        # A person's `helm upgrade` copies our label to a revision that it doesn't describe.
        made_here = good.is_owned_by(Owner.of(self._run.resource))
        change = comparison.change_since(good.inputs if made_here else "", self.inputs)
        if change is not Change.NONE:
            self.inputs = await self._source.write_crds(self._run, self._wanted, self.inputs)
        if await self._is_up_to_date(good, stored, change):
            if change is not Change.NONE:
                marks = {INPUTS_LABEL: self.inputs.label} | self._source.claim.marks(self._history)
                await self._history.mark(good, labels=marks)
            return stored
        force = annotations.forces_upgrade(self._run.resource)
        release = await self._call_helm(
            stored, lambda: self._commands.upgrade(self._wanted, self._labels(), force=force)
        )
        log.info("Upgraded the release", release=release.name, revision=release.revision, force=force)
        self._source.report_overrides(self._run)
        return release

    async def _is_up_to_date(self, good: Revision, stored: Release, change: Change) -> bool:
        render = partial(self._commands.render_upgrade, self._wanted)
        known = Observations.stored_on(good.secret).lookups
        match comparison.check_for(
            change,
            always_renders=self._source.options.dry_run_option == "server",
            looks_up=self.looks_up,
            lookups_recorded=known is not None,
        ):
            case Check.NONE:
                return True
            case Check.UPGRADE:
                return False
            case Check.REREAD_LOOKUPS:
                if not await lookups.have_changed(self._run, known or {}, stored.find):
                    return True
            case Check.LEARN_LOOKUPS:
                # A chart that looks up its own password renders differently once it is installed.
                await self._call_helm(stored, render)
                if all(map(stored.find, self.looked_up or ())):
                    return True
        rendered = await self._call_helm(stored, render)
        found = comparison.compare(change, stored, rendered, self.looked_up or ())
        if found is Rendering.MAYBE_RANDOM:
            return comparison.same_except_random(stored, rendered, await render())
        if found is Rendering.OMITS_LOOKED_UP:
            lost = comparison.omitted(stored, rendered, self.looked_up or ())
            log.warning(
                f"No upgrade follows `lookup`: the chart omits {lost} if it exists, so Helm would delete it"
            )
        return found is not Rendering.DIFFERENT

    async def _call_helm(self, stored: Release | None, command: Callable[[], Awaitable[Release]]) -> Release:
        async def attempt() -> Release:
            reads = self._commands.reads = lookups.Reads(self._run) if self.looks_up else None
            objects = Objects(self._run, self._history.id, deployed=stored)
            with objects.checking_helm(Occasion.UPGRADE, [stored] if stored else []):
                release = await command()
            self.looked_up = reads.lookups(stored, release) if reads else None
            return release

        try:
            return await attempt()
        except HelmFailed as error:
            if stored is None or not api_versions.STOPS_HELM.search(str(error)):
                raise
        # Helm has checked the new manifest by then, and has changed nothing.
        await api_versions.migrate(self._run.session.client, stored)
        return await attempt()
