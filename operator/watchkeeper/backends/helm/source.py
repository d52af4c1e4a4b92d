"""What one entry of watches.yaml makes its releases from."""

from dataclasses import dataclass

from watchkeeper.backends.helm.binary import Helm
from watchkeeper.backends.helm.chart import crds, values
from watchkeeper.backends.helm.chart.capabilities import Capabilities
from watchkeeper.backends.helm.chart.folder import ChartFolder
from watchkeeper.backends.helm.chart.overrides import Overrides
from watchkeeper.backends.helm.commands import Commands
from watchkeeper.backends.helm.declaration import HelmOptions
from watchkeeper.backends.helm.release.comparison import Inputs
from watchkeeper.controller.executor import Run
from watchkeeper.controller.queue.causes import Reason
from watchkeeper.kube import codec
from watchkeeper.kube.objects import Obj
from watchkeeper.kube.patches.merge_patch import apply_merge_patch

# Runs that follow each other closely share one scan of the folder and one discovery request.
_CHART_SECONDS = 1.0
_CAPABILITIES_SECONDS = 5.0


@dataclass(frozen=True)
class Source:
    options: HelmOptions
    timeout: float | None
    chart: ChartFolder
    overrides: Overrides
    hides_overrides: bool
    helm: Helm
    capabilities: Capabilities

    def values(self, spec: Obj) -> Obj:
        return dict(apply_merge_patch(spec, self.overrides.values))

    def commands(self, run: Run, release_name: str) -> Commands:
        return Commands(self.helm, run, release_name, self.chart)

    def may_look_up(self, given: Obj) -> bool:
        return self.chart.facts.mentions.lookup or b"lookup" in codec.snapshot(given)

    async def inputs(self, run: Run, given: Obj) -> Inputs:
        is_recheck = all(cause.is_recheck for cause in run.causes)
        is_asked = any(cause.reason is Reason.REQUESTED for cause in run.causes)
        chart = self.chart.refresh(_CHART_SECONDS if is_recheck else 0.0)
        max_age = 0.0 if is_asked else _CAPABILITIES_SECONDS
        seen = await self.capabilities.seen_by(chart.mentions, codec.snapshot(given), max_age)
        return Inputs.of([chart.digest, chart.has_crds and self.options.crds], given, seen)

    async def write_crds(self, run: Run, given: Obj) -> None:
        if self.chart.facts.has_crds and self.options.crds != "skip":
            version = await self.capabilities.version(_CAPABILITIES_SECONDS)
            enabled = await crds.enabled_crds(self.helm, self.chart, given, version)
            await crds.write_crds(run, enabled, update=self.options.crds == "update")

    def hide_credentials(self, run: Run, given: Obj) -> None:
        hidden = self.overrides.texts.values() if self.hides_overrides else ()
        for text in (*values.likely_credentials(given), *hidden):
            run.session.ledger.mask.add(text)

    def report_overrides(self, run: Run) -> None:
        for path, text in self.overrides.texts.items():
            shown = "****" if self.hides_overrides else text
            path, shown = codec.snapshot(path).decode(), codec.snapshot(shown).decode()
            message = f"Chart value {path} overridden to {shown} by operator's watches.yaml"
            run.record_event("Warning", "OverrideValuesInUse", message)
