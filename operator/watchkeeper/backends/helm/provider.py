"""What all charts of one process share."""

from watchkeeper.backends.helm import names
from watchkeeper.backends.helm.binary import Helm
from watchkeeper.backends.helm.chart import overrides
from watchkeeper.backends.helm.chart.capabilities import Capabilities
from watchkeeper.backends.helm.chart.folder import ChartFolder
from watchkeeper.backends.helm.declaration import Chart, HelmOptions
from watchkeeper.backends.helm.executor import HelmExecutor, ReleaseLocks
from watchkeeper.backends.helm.source import Source
from watchkeeper.backends.provider import Provider
from watchkeeper.controller.executor import Executor
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError


class HelmProvider(Provider):
    async def start(self) -> None:
        self._helm = await Helm.find(self.environment.workspace / "helm")
        self._capabilities = Capabilities(self.environment.client.discovery)
        self._locks = ReleaseLocks()
        await self.environment.proxy.listen()

    async def executor(self, watch: Watch) -> Executor:
        source = Source(
            HelmOptions.of(watch),
            watch.timeout,
            open_chart(watch),
            await overrides.evaluate(self._helm, watch),
            self.environment.settings.suppress_override_values,
            self._helm,
            self._capabilities,
        )
        return HelmExecutor(source, self._locks)


def open_chart(watch: Watch) -> ChartFolder:
    assert isinstance(watch.content, Chart)
    names.check_template(watch)
    try:
        return ChartFolder(watch.content.path, watch.content.project)
    except OSError as error:
        raise UserError(f"{watch.location}: cannot read the chart: {error}") from error
