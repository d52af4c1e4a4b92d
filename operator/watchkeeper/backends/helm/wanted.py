"""What one resource's release is to be made from."""

from dataclasses import dataclass

from watchkeeper.backends.helm.chart.folder import ChartFolder
from watchkeeper.kube import codec
from watchkeeper.kube.objects import Obj


@dataclass(frozen=True)
class Wanted:
    chart: ChartFolder
    values: Obj
    namespace: str
    # An expression gave text that the chart could run with `tpl`, so `lookup` must not reach far.
    has_foreign_templates: bool = False

    @property
    def may_look_up(self) -> bool:
        return self.chart.facts.mentions.lookup or b"lookup" in codec.snapshot(self.values)

    @property
    def may_read_capabilities(self) -> bool:
        """Values count, since they may be templates too."""
        return self.chart.facts.mentions.capabilities or b"Capabilities" in codec.snapshot(self.values)
