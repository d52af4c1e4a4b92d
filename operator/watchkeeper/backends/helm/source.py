"""What one step of watches.yaml makes its releases from."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from watchkeeper.backends.helm import names
from watchkeeper.backends.helm.binary import Helm
from watchkeeper.backends.helm.chart import crds, values
from watchkeeper.backends.helm.chart.capabilities import Capabilities
from watchkeeper.backends.helm.chart.choice import Charts
from watchkeeper.backends.helm.chart.overrides import Overrides
from watchkeeper.backends.helm.commands import Commands
from watchkeeper.backends.helm.declaration import HelmOptions, namespace_problem
from watchkeeper.backends.helm.names import ReleaseId
from watchkeeper.backends.helm.patching.patcher import Patcher
from watchkeeper.backends.helm.release.comparison import Inputs
from watchkeeper.backends.helm.release.finding import Claim
from watchkeeper.backends.helm.wanted import Wanted
from watchkeeper.controller.evaluation import Evaluator
from watchkeeper.controller.executor import Run
from watchkeeper.controller.queue.causes import OF_CHILDREN, Reason
from watchkeeper.controller.record.revision import fingerprint
from watchkeeper.kube import codec
from watchkeeper.kube.objects import Obj
from watchkeeper.kube.patches.merge_patch import apply_merge_patch
from watchkeeper.project.expressions import Expression, ExpressionError
from watchkeeper.project.watches.model import Watch
from watchkeeper.project.watches.problems import quote

# Runs that follow each other closely share one scan of the folder and one discovery request.
_CHART_SECONDS = 1.0
_CAPABILITIES_SECONDS = 5.0


@dataclass(frozen=True)
class Source:
    watch: Watch
    options: HelmOptions
    claim: Claim
    charts: Charts
    overrides: Overrides
    hides_overrides: bool
    helm: Helm
    capabilities: Capabilities

    async def wanted(self, run: Run) -> Wanted:
        """Raises ExpressionError and MissingInput."""
        evaluator, declared = Evaluator(run), self.options.values
        given = run.resource.get("spec") if declared is None else await evaluator.evaluate(declared)
        if not isinstance(given, dict):
            raise ExpressionError(f"values: must give a mapping, and gave {quote(str(given))}")
        is_foreign = declared is not None and _gains_templates(declared, given)
        merged = dict(apply_merge_patch(given, self.overrides.values))
        return Wanted(
            await self.charts.chosen(evaluator), merged, await self.namespace(run, evaluator), is_foreign
        )

    async def namespace(self, run: Run, evaluator: Evaluator) -> str:
        declared = self.options.target_namespace
        namespace = declared and await evaluator.evaluate(declared)
        if namespace in (None, ""):
            return names.namespace_of(run.ref)
        if problem := namespace_problem(namespace):
            raise ExpressionError(f"targetNamespace: {problem}")
        return str(namespace)

    def commands(self, run: Run, release: ReleaseId) -> Commands:
        return Commands(self.helm, run, release, self.patcher, self.watch.drift_detection)

    @cached_property
    def patcher(self) -> Patcher:
        return Patcher(self.options.patches)

    async def inputs(self, run: Run, wanted: Wanted) -> Inputs:
        is_routine = all(cause.is_recheck or cause.reason in OF_CHILDREN for cause in run.causes)
        is_asked = any(cause.reason is Reason.REQUESTED for cause in run.causes)
        chart = wanted.chart.refresh(_CHART_SECONDS if is_routine else 0.0)
        seen = await self._capabilities_of(wanted, 0.0 if is_asked else _CAPABILITIES_SECONDS)
        made_from = [chart.digest, chart.has_crds and self.options.crds, *self._patches]
        return Inputs.of(made_from, wanted.values, seen)

    async def _capabilities_of(self, wanted: Wanted, max_age: float) -> list[str]:
        if not wanted.may_read_capabilities:
            return []
        mentions = wanted.chart.facts.mentions
        return await self.capabilities.seen_by(mentions, codec.snapshot(wanted.values), max_age)

    @cached_property
    def _patches(self) -> list[str]:
        return [fingerprint(patch) for patch in self.options.patches]

    async def write_crds(self, run: Run, wanted: Wanted, inputs: Inputs) -> Inputs:
        """Return the inputs as Helm now finds them, so that the next run takes no new CRD for a change."""
        if not wanted.chart.facts.has_crds or self.options.crds == "skip":
            return inputs
        version = await self.capabilities.version(_CAPABILITIES_SECONDS)
        enabled = await crds.enabled_crds(self.helm, wanted.chart, wanted.values, version)
        await crds.write_crds(run, enabled, update=self.options.crds == "update")
        return inputs.with_capabilities(await self._capabilities_of(wanted, 0.0))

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


def _gains_templates(declared: Any, evaluated: Any) -> bool:
    """Tell whether an expression brought in `{{`. What the author has written as it stands is trusted."""
    if isinstance(declared, Expression):
        return bool(declared.compiled.names) and b"{{" in codec.snapshot(evaluated)
    if isinstance(declared, Mapping):
        return any(map(_gains_templates, declared.values(), evaluated.values()))
    return isinstance(declared, list) and any(map(_gains_templates, declared, evaluated))
