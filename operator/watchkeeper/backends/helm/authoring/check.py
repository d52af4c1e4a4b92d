"""Finds what is wrong with a chart's entry, with no cluster."""

import asyncio
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from watchkeeper.backends.helm.authoring.fetching import KUBE_VERSION
from watchkeeper.backends.helm.binary import Helm, HelmFailed
from watchkeeper.backends.helm.chart import dependencies, overrides, values
from watchkeeper.backends.helm.provider import open_chart
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError

# A resource may supply what the default values lack, and a cluster what `lookup` and Capabilities miss.
_NEEDS_A_RESOURCE = re.compile(
    r"execution error at|don't meet the specifications|nil pointer|wrong type for value|invalid value;"
    r"|error calling (?!include)|requires kubeVersion"
)
_FILE_IS_MISSING = re.compile(f'failing loading "file:|{dependencies.IS_MISSING}')


def check(watch: Watch) -> list[str]:
    try:
        with TemporaryDirectory() as home:
            asyncio.run(_check(watch, Path(home)))
    except UserError as error:
        return [str(error)]
    return []


async def _check(watch: Watch, home: Path) -> None:
    chart, helm = open_chart(watch), await Helm.find(home)
    given = values.as_file((await overrides.evaluate(helm, watch)).values)
    try:
        with chart.for_helm(home) as folder:
            await helm.run(["template", KUBE_VERSION, "--values=-", str(folder)], given)
    except HelmFailed as error:
        if _FILE_IS_MISSING.search(str(error)) or not _NEEDS_A_RESOURCE.search(str(error)):
            raise UserError(
                f"{watch.location}: the chart {chart.facts.name} does not render: {error}"
            ) from error
