"""What is kept in memory of a deployed release, so that most runs need neither Helm nor its records."""

from dataclasses import dataclass, field

import structlog

from watchkeeper.backends.helm.objects.repair import DesiredObject
from watchkeeper.backends.helm.outcome import Summary
from watchkeeper.backends.helm.release import lookups
from watchkeeper.backends.helm.release.revision import OBSERVED, Observations, Release, Revision
from watchkeeper.backends.helm.release.trial import Trial, deployed_at
from watchkeeper.controller.executor import Run
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import Ref, version_of

log = structlog.get_logger("helm")


@dataclass(slots=True)
class Deployed:
    summary: Summary
    objects: list[DesiredObject]
    secret: Ref
    secret_version: int
    observations: Observations
    recorded: str  # The observations as the Secret has them.
    trial: Trial = field(default_factory=Trial)
    deployed_at: float = 0.0  # Unix time.

    @classmethod
    def of(
        cls,
        run: Run,
        release: Release,
        objects: list[DesiredObject],
        earlier: "Deployed | None",
        *,
        is_step: bool,
    ) -> "Deployed":
        """The run has just read or written the release's record."""
        ledger = run.session.ledger
        secret = seen.obj if (seen := ledger.objects.get(release.secret)) else None
        observations = Observations.stored_on(secret) if secret else Observations()
        recorded = observations.encoded()
        if earlier and earlier.secret == release.secret and earlier.objects == objects:
            observations.finished_jobs |= earlier.observations.finished_jobs  # They may not be recorded yet.
        summary = Summary.of(release, ledger.mask, is_step=is_step)
        deployed = cls(
            summary, objects, release.secret, version_of(secret) if secret else 0, observations, recorded
        )
        if secret:
            deployed.trial, deployed.deployed_at = Trial.of(Revision(secret)), deployed_at(Revision(secret))
        return deployed

    async def is_current(self, run: Run) -> bool:
        """Whatever Helm does to a release, it writes to the deployed revision's Secret."""
        version = run.watched_version(self.secret)
        if version is None and (secret := await run.session.client.find(self.secret)):
            version = version_of(secret)
        return version == self.secret_version

    async def lookups_changed(self, run: Run) -> bool:
        read, objects = self.observations.lookups or {}, self.objects
        return await lookups.have_changed(run, read, lambda ref: any(each.ref == ref for each in objects))

    async def record_observations(self, run: Run) -> None:
        lookups.accept_own_writes(run, self.observations.lookups or {})
        text = self.observations.encoded()
        if text == self.recorded or run.plan:
            return
        # The version makes sure that nobody else's change to the release passes for ours.
        metadata = {"annotations": {OBSERVED: text or None}, "resourceVersion": str(self.secret_version)}
        try:
            secret = await run.session.client.patch(self.secret, {"metadata": metadata})
        except KubeError as error:
            log.warning(f"Cannot annotate {self.secret}, so the next run tries again: {error}")
        else:
            self.secret_version, self.recorded = version_of(secret), text
