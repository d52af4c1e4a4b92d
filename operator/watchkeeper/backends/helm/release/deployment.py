"""Brings one release up to date: recover, then install, upgrade or leave it."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import structlog

from watchkeeper.backends.helm import annotations, names
from watchkeeper.backends.helm.binary import HelmFailed
from watchkeeper.backends.helm.objects.placement import Objects
from watchkeeper.backends.helm.outcome import Failed
from watchkeeper.backends.helm.release import api_versions, comparison, lookups
from watchkeeper.backends.helm.release.comparison import Change, Inputs
from watchkeeper.backends.helm.release.history import History, Revision
from watchkeeper.backends.helm.release.observations import Observations
from watchkeeper.backends.helm.release.recovery import recover
from watchkeeper.backends.helm.release.revision import Release
from watchkeeper.backends.helm.source import Source
from watchkeeper.controller.children.deletion import Occasion
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import Obj, Ref
from watchkeeper.proxy.ownership import Owner
from watchkeeper.support.errors import UserError

log = structlog.get_logger("helm")

_TOO_BIG = re.compile(r"create: failed to create: .*(too long|too large|larger than)", re.I | re.S)


@dataclass(frozen=True)
class Failure:
    step: Failed
    message: str


class Deployment:
    def __init__(self, source: Source, history: History, values: Obj, inputs: Inputs) -> None:
        self._source = source
        self._history = history
        self._run = history.run
        self._values = values
        self._inputs = inputs
        self._commands = source.commands(history.run, history.name)
        self.looks_up = source.may_look_up(values)
        self.looked_up: dict[Ref, str] | None = None  # By the last rendering, if the chart uses `lookup`.

    async def update(self) -> tuple[Release | None, Failure | None]:
        """Return the release that is deployed now, which after a failure is the earlier one."""
        history = self._history
        await history.require_no_conflict(self._source.chart.facts.name)
        await recover(history, self._commands, self._inputs.label)
        good = history.last_good
        newest = history.revisions[-1].number if history.revisions else 0
        try:
            return await (self._bring_forward(good) if good else self._install()), None
        except (UserError, KubeError) as error:
            message = str(error)
        self._source.hide_credentials(self._run, self._values)
        await history.reload()
        await history.require_no_conflict(self._source.chart.facts.name)
        was_tried = any(revision.number > newest for revision in history.revisions)
        if _TOO_BIG.search(message):
            was_tried = True
            message = (
                "The release is too big for the Secret that Helm stores it in (1 MiB, compressed); "
                f"shrink the spec, or list files that the chart doesn't need in .helmignore: {message}"
            )
        message += await self._undo()
        step = Failed.INSTALL if good is None else Failed.UPGRADE if was_tried else Failed.RECONCILE
        if step is not Failed.RECONCILE:
            self._source.announce_overrides(self._run)
        current = history.last_good
        return await history.release(current) if current else None, Failure(step, message)

    async def _undo(self) -> str:
        try:
            if not self._run.plan:
                await recover(self._history, self._commands)
        except (UserError, KubeError) as error:
            return f"\nUndoing it failed too: {error}"
        return ""

    async def _install(self) -> Release:
        if problem := names.name_problem(self._history.name):
            raise UserError(problem)
        policy = self._source.options.crds
        if policy == "update":
            await self._source.write_crds(self._run, self._values)
        release = await self._call_helm(
            None,
            lambda: self._commands.install(self._values, self._inputs.label, skip_crds=policy != "create"),
        )
        log.info("Installed the release", release=release.name)
        self._source.announce_overrides(self._run)
        return release

    async def _bring_forward(self, good: Revision) -> Release:
        stored = await self._history.release(good)
        # A person's `helm upgrade` copies our label to a revision that it doesn't describe.
        made_here = good.is_owned_by(Owner.of(self._run.resource))
        change = comparison.change_since(good.inputs if made_here else "", self._inputs)
        if change is not Change.NONE:
            await self._source.write_crds(self._run, self._values)
        elif self._source.options.dry_run_option == "client" and await self._lookups_stand(good, stored):
            return stored
        if change is Change.NONE and await self._reads_only_itself(good, stored):
            return stored
        if change is not Change.VALUES and await self._renders_the_same(stored, change):
            if change is not Change.NONE:
                await self._history.label(good, self._inputs.label)
            return stored
        force = annotations.forces_upgrade(self._run.resource)
        release = await self._call_helm(
            stored, lambda: self._commands.upgrade(self._values, self._inputs.label, force=force)
        )
        log.info("Upgraded the release", release=release.name, revision=release.revision, force=force)
        self._source.announce_overrides(self._run)
        return release

    async def _renders_the_same(self, stored: Release, change: Change) -> bool:
        first = await self._call_helm(stored, lambda: self._commands.render_upgrade(self._values))
        if change is Change.CHART:
            return comparison.same_release(stored, first)
        if comparison.same_objects(stored, first):
            return True
        if change is Change.NONE and (lost := self._dropped_for_existing(stored, first)):
            log.warning(
                f"No upgrade follows `lookup`: the chart omits {lost} if it exists, so Helm would delete it"
            )
            return True
        if not comparison.same_templates(stored, first):
            return False
        return comparison.same_but_for_chance(
            stored, first, await self._commands.render_upgrade(self._values)
        )

    def _dropped_for_existing(self, stored: Release, rendered: Release) -> Ref | None:
        return next(
            (ref for ref in self.looked_up or () if stored.find(ref) and not rendered.find(ref)), None
        )

    async def _lookups_stand(self, good: Revision, stored: Release) -> bool:
        if not self.looks_up:
            return True
        known = Observations.stored_on(good.secret).lookups
        return known is not None and not await lookups.have_changed(self._run, known, stored.find)

    async def _reads_only_itself(self, good: Revision, stored: Release) -> bool:
        """Learn what a revision with no record looks up.

        A chart that keeps its password so renders otherwise once it is installed, which is no change.
        """
        if (
            self._source.options.dry_run_option == "server"
            or Observations.stored_on(good.secret).lookups is not None
        ):
            return False
        await self._call_helm(stored, lambda: self._commands.render_upgrade(self._values))
        return all(map(stored.find, self.looked_up or ()))

    async def _call_helm(self, stored: Release | None, command: Callable[[], Awaitable[Release]]) -> Release:
        async def attempt() -> Release:
            reads = self._commands.reads = lookups.Reads(self._run) if self.looks_up else None
            objects = Objects(self._run, self._history.name, deployed=stored)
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
