"""What the commands do for charts."""

import asyncio
import functools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from watchkeeper.backends.authoring import (
    Authoring,
    NewContent,
    Starter,
    StarterOptions,
    UpdateOptions,
    Upstream,
)
from watchkeeper.backends.helm.authoring.fetching import KUBE_VERSION, SourceChart, fetch_chart, is_on_disk
from watchkeeper.backends.helm.authoring.origin import CHARTS, Origin
from watchkeeper.backends.helm.authoring.permissions import chart_permissions
from watchkeeper.backends.helm.authoring.updating import update_charts
from watchkeeper.backends.helm.authoring.values_schema import spec_schema
from watchkeeper.backends.helm.binary import Helm, HelmFailed
from watchkeeper.backends.helm.chart import dependencies, overrides, values
from watchkeeper.backends.helm.declaration import HelmOptions
from watchkeeper.backends.helm.provider import open_charts
from watchkeeper.kube.helm_marks import is_hook
from watchkeeper.kube.kinds import Kind
from watchkeeper.kube.objects import CRD, GVK, Obj
from watchkeeper.kube.patches.merge_patch import apply_merge_patch
from watchkeeper.kube.yaml.documents import without_nulls
from watchkeeper.project.expressions import with_each
from watchkeeper.project.project import Project
from watchkeeper.project.rules import MANAGE, Permissions, rule
from watchkeeper.project.templating import Templates
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError

# A resource may supply what the default values lack, and a cluster what `lookup` and Capabilities miss.
_NEEDS_A_RESOURCE = re.compile(
    r"execution error at|don't meet the specifications|nil pointer|wrong type for value|invalid value;"
    r"|error calling (?!include)|requires kubeVersion"
)
_FILE_IS_MISSING = re.compile(f'failing loading "file:|{dependencies.IS_MISSING}')
_LONGEST_SUFFIX = 12  # With it, the longest sample's name still fits the 53 characters of a release.


class HelmAuthoring(Authoring):
    unknown_kind_patterns = (r'no matches for kind "(?P<kind>\w+)" in version "(?P<version>[\w./-]+)"',)
    upstream = Upstream(image=r"([\w-]+-)?helm-(rhel\d+-)?operator", program="helm-operator")

    def check(self, project: Project, watches: Sequence[Watch]) -> list[str]:
        return [error for watch in watches for error in check(watch)]

    def leaves_behind(self, obj: Obj) -> bool:
        return GVK.of(obj) == CRD or is_hook(obj)

    def variables(self, resource: Obj, watch: Watch | None, recorded: Obj) -> Obj:
        options = HelmOptions.of(watch) if watch else HelmOptions()
        found = super().variables(resource, watch, recorded)
        if options.values is not None:  # They are not evaluated, since that would read Secrets.
            found["values"] = with_each(options.values, lambda expression: expression.source)
        return (
            found | {"overrideValues": sorted(options.override_values)} if options.override_values else found
        )

    def sources(self, project: Project, watches: Sequence[Watch]) -> set[Path]:
        files = (file for watch in watches for each in watch.contents for file in each.folder.rglob("*.y*ml"))
        # An operator never runs a chart's tests unless it is asked to.
        return {
            file.resolve() for file in files if re.search(r"/(templates|crds)/(?!tests/)", file.as_posix())
        }

    @contextmanager
    def starter(self, options: StarterOptions) -> Iterator[Starter]:
        if options.helm_chart is None:
            yield Starter(_write_chart)
            return
        source, version = (options.helm_chart, options.helm_chart_repo), options.helm_chart_version
        with fetch_chart(*source, version) as chart:
            origin = None if is_on_disk(*source) else Origin.of(chart, *source, version)
            yield Starter(functools.partial(_copy_chart, chart, origin), chart.name)

    def update(self, project: Project, options: UpdateOptions) -> list[str]:
        return update_charts(project, options)


def check(watch: Watch) -> list[str]:
    try:
        with TemporaryDirectory() as home:
            asyncio.run(_check(watch, Path(home)))
    except UserError as error:
        return [str(error)]
    return []


async def _check(watch: Watch, home: Path) -> None:
    charts, helm = open_charts(watch), await Helm.find(home)
    constants = without_nulls(with_each(HelmOptions.of(watch).values, lambda _: None) or {})
    given = values.as_file(apply_merge_patch(constants, (await overrides.evaluate(helm, watch)).values))
    for chart in charts.folders.values():
        try:
            with chart.for_helm(home) as folder:
                await helm.run(["template", KUBE_VERSION, "--values=-", str(folder)], given)
        except HelmFailed as error:
            if _FILE_IS_MISSING.search(str(error)) or not _NEEDS_A_RESOURCE.search(str(error)):
                raise UserError(
                    f"{watch.location}: the chart {chart.facts.name} does not render: {error}"
                ) from error


def _write_chart(project: Project, kind: Kind, stem: str) -> NewContent:
    folder = f"{CHARTS}/{stem}"
    if kind.gvk.is_built_in:
        Templates(__package__).render_folder(project.files, "built_in_chart", folder, kind=kind, stem=stem)
        permissions = _scoped(kind, Permissions(watched=[Starter.BUILT_IN_RULE]))
        entry = _entry(kind, folder, {"name": "{{ name }}"})
        return NewContent(entry, ["helm-charts/"], permissions=permissions)
    repository, _, tag = Starter.IMAGE.partition(":")
    Templates(__package__).render_folder(
        project.files, "chart", folder, kind=kind, stem=stem, repository=repository, tag=tag
    )
    permissions = _scoped(kind, Permissions(watched=[Starter.RULE, rule("", ["services"], MANAGE)]))
    defaults = project.files.read(f"{folder}/values.yaml")
    return NewContent({"chart": folder}, ["helm-charts/"], defaults, "replicaCount", permissions)


def _copy_chart(
    chart: SourceChart, origin: Origin | None, project: Project, kind: Kind, stem: str
) -> NewContent:
    folder, files = f"{CHARTS}/{chart.name}", project.files
    earlier, contents = Origin.read(files, chart.name), dict(chart.contents())
    if origin and earlier and earlier.version != chart.version:
        if not files.force:
            raise UserError(
                f"{folder} is version {earlier.version}, not {chart.version}; give --helm-chart {folder} to "
                f"share it, or first run `operator update chart {chart.name} --version {chart.version}`"
            )
        files.replace_folder(folder, contents)  # Files of two versions must not mix.
    for path, data in contents.items():
        files.create(f"{folder}/{path}", data)
    if origin and (not earlier or files.force):
        origin.write(files, chart.name)
    permissions = _scoped(kind, chart_permissions(chart, project.sample_name(stem), files.notes))
    schema = spec_schema(chart, kind.gvk.kind)
    entry = _entry(kind, folder, {})
    return NewContent(
        entry, ["helm-charts/"], chart.values_text(), None, permissions, schema, is_fetched=True
    )


def _entry(kind: Kind, folder: str, given: Obj) -> Obj:
    """A built-in kind's spec is no chart's values, and its name may be that of the release that made it."""
    if not kind.gvk.is_built_in:
        return {"chart": folder}
    suffix = kind.gvk.kind.lower()[:_LONGEST_SUFFIX]
    return {"chart": folder, "releaseName": f"{{{{ .Name }}}}-{suffix}", "values": given}


def _scoped(kind: Kind, needed: Permissions) -> Permissions:
    """Make a cluster-scoped kind's rules cluster-wide: its releases are in `default`, outside the Role."""
    return needed if kind.namespaced else Permissions(cluster=needed.watched + needed.cluster)
