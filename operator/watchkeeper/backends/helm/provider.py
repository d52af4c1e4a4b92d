"""What all charts of one process share."""

from watchkeeper.backends.helm import names
from watchkeeper.backends.helm.binary import Helm
from watchkeeper.backends.helm.chart import overrides
from watchkeeper.backends.helm.chart.capabilities import Capabilities
from watchkeeper.backends.helm.chart.choice import Charts
from watchkeeper.backends.helm.declaration import Chart, HelmOptions
from watchkeeper.backends.helm.executor import HelmExecutor
from watchkeeper.backends.helm.release.finding import Claim, ReleaseLocks
from watchkeeper.backends.helm.source import Source
from watchkeeper.backends.helm.sweeper import ReleaseSweeper
from watchkeeper.backends.provider import Provider
from watchkeeper.controller.executor import Executor
from watchkeeper.project.watches.model import Watch


class HelmProvider(Provider):
    async def start(self) -> None:
        self._helm: Helm | None = None
        self._capabilities = Capabilities(self.environment.client.discovery)
        self._locks = ReleaseLocks()

    async def helm(self) -> Helm:
        """It is found late, since steps without a chart need it only if they once had one."""
        if self._helm is None:
            self._helm = await Helm.find(self.environment.workspace / "helm")
            await self.environment.proxy.listen()
        return self._helm

    async def executor(self, watch: Watch) -> Executor:
        helm, options = await self.helm(), HelmOptions.of(watch)
        source = Source(
            watch,
            options,
            Claim(watch.step, _chart_steps(watch), options.release_name),
            open_charts(watch),
            await overrides.evaluate(helm, watch),
            self.environment.settings.suppress_override_values,
            helm,
            self._capabilities,
        )
        return HelmExecutor(source, self._locks)

    def sweeper(self, watch: Watch) -> ReleaseSweeper:
        return ReleaseSweeper(watch, _chart_steps(watch), self.helm, self._locks)


def open_charts(watch: Watch) -> Charts:
    assert isinstance(watch.content, Chart)
    names.check_template(watch)
    return Charts(watch.content, watch.location)


def _chart_steps(watch: Watch) -> list[str]:
    return (
        [step.name for step in watch.listed_steps if isinstance(step.content, Chart)]
        if watch.listed_steps
        else [""]
    )
