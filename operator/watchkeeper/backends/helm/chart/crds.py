"""The chart's crds/, which Helm itself only creates, and only at an install."""

from pathlib import Path
from tempfile import TemporaryDirectory

from watchkeeper.backends.helm.binary import Helm
from watchkeeper.backends.helm.chart import dependencies, values
from watchkeeper.backends.helm.chart.folder import ChartFolder, is_crd_file
from watchkeeper.backends.helm.release.manifest import Manifest
from watchkeeper.controller.executor import Run
from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import ApiError
from watchkeeper.kube.objects import CRD, GVK, Obj, Ref
from watchkeeper.kube.waiting import is_established, wait_until_served
from watchkeeper.support.errors import UserError

_DECIDE_ON_SUBCHARTS = ("Chart.yaml", "values.yaml", "requirements.yaml")
_ESTABLISH_SECONDS = 30


async def enabled_crds(helm: Helm, chart: ChartFolder, given: Obj, kube_version: str) -> list[Obj]:
    """Let Helm say which subcharts count, on a copy without the templates, which may need the CRDs."""
    with TemporaryDirectory(dir=helm.scratch()) as folder:
        for name, data in chart.files():
            path = Path(folder, name)
            if is_crd_file(name) or (path.name in _DECIDE_ON_SUBCHARTS and "templates/" not in name):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
        dependencies.add_placeholders(Path(folder), chart.facts.missing_dependencies)
        command = ["template", "--include-crds", f"--kube-version={kube_version}", "--values=-", folder]
        manifest = Manifest((await helm.run(command, values.as_file(given))).decode(errors="replace"))
    if not manifest.is_parsed:
        raise UserError(f"a file in the crds/ of {chart.path} is not valid YAML; mend it")
    return manifest.objects


async def write_crds(run: Run, crds: list[Obj], *, update: bool) -> None:
    client = run.session.client
    written = [await client.apply(crd) if update else await _create(client, crd) for crd in crds]
    if not run.plan:
        new = [crd for crd in written if crd and GVK.of(crd) == CRD and not is_established(crd)]
        await wait_until_served(client, new, _ESTABLISH_SECONDS)


async def _create(client: Client, crd: Obj) -> Obj | None:
    try:
        return await client.create(crd)
    except ApiError as error:
        # An administrator may have installed it for an operator that is allowed only to look.
        if error.status == 409 or (error.status == 403 and await client.find(Ref.of(crd))):
            return None
        raise
