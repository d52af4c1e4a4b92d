"""What the scaffolding commands share."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import click

from watchkeeper.cli._runtime_flags import switch
from watchkeeper.support.errors import UserError

if TYPE_CHECKING:
    from watchkeeper.project.files import Files
    from watchkeeper.project.project import Project

F = TypeVar("F", bound=Callable[..., Any])

BACKENDS = ("ansible", "helm", "python")
_CHART_GROUP, _CHART_VERSION = "charts", "v1alpha1"


class Backend(click.Choice[str]):
    """Also takes operator-sdk's long names, such as `ansible.sdk.operatorframework.io/v1`."""

    def __init__(self) -> None:
        super().__init__(BACKENDS, case_sensitive=False)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return super().convert(str(value).partition("/")[0].partition(".")[0], param, ctx)


def cert_manager_option(function: F) -> F:
    description = "Have cert-manager issue the webhooks' certificate; with =false, the operator again."
    return switch("--cert-manager", default=None, help=description)(function)


def api_options(function: F) -> F:
    """The options that fill `NewApi`, other than the group and version."""
    options = (
        click.option(
            "--kind", help="The kind, such as Memcached. With a chart it defaults to the chart's name."
        ),
        click.option("--plural", help="The kind's plural, if the usual English one is wrong."),
        switch("--namespaced", help="With =false, resources of the kind have no namespace.", default=True),
        click.option("--generate-role", is_flag=True, help="Ansible: write a role, which is the default."),
        click.option("--generate-playbook", is_flag=True, help="Ansible: write a playbook."),
        click.option("--helm-chart", help="Helm: a folder, an archive, REPO/NAME, a URL or oci://..."),
        click.option("--helm-chart-repo", help="Helm: the URL of the repository that has the chart."),
        click.option("--helm-chart-version", help="Helm: the chart's version; the latest by default."),
    )
    for option in reversed(options):
        function = option(function)
    return function


@dataclass(frozen=True)
class NewApi:
    kind: str | None
    plural: str | None
    namespaced: bool
    generate_role: bool
    generate_playbook: bool
    helm_chart: str | None
    helm_chart_repo: str | None
    helm_chart_version: str | None

    def backend(self, chosen: str | None, default: str) -> str:
        """Return the type that was chosen, else the one that the options imply."""
        if (self.helm_chart_repo or self.helm_chart_version) and not self.helm_chart:
            raise UserError("--helm-chart-repo and --helm-chart-version need --helm-chart, the chart's name")
        implied = {"helm": "--helm-chart"} if self.helm_chart else {}
        if self.generate_role or self.generate_playbook:
            implied["ansible"] = "--generate-role" if self.generate_role else "--generate-playbook"
        backend = chosen or next(iter(implied), default)
        for other, option in implied.items():
            if other != backend:
                raise UserError(f"{option} is for the type {other}, not {backend}; leave out one of them")
        return backend

    def add_to(
        self,
        project: "Project",
        backend: str,
        group: str | None,
        version: str | None,
        playbook: str | None = None,
    ) -> None:
        from watchkeeper.kube.objects import GVK
        from watchkeeper.tools.scaffold.add_api import add_api
        from watchkeeper.tools.scaffold.names import camel_case, custom_kind
        from watchkeeper.tools.scaffold.starters import StarterOptions

        with self._chart() as chart:
            kind = self.kind or (camel_case(chart.name) if chart else None)
            if backend == "helm":
                group = project.full_group(_CHART_GROUP) if group is None else group
                version = version or _CHART_VERSION
            if kind is None or version is None:
                raise UserError(
                    f"give {'--kind, such as Memcached' if kind is None else '--version, such as v1'}"
                )
            gvk = GVK(project.domain if group is None else group, version, kind)
            options = StarterOptions(backend, self.generate_role, self.generate_playbook, playbook, chart)
            add_api(project, custom_kind(gvk, self.plural, namespaced=self.namespaced), options)

    @contextlib.contextmanager
    def _chart(self) -> Iterator[Any]:
        from watchkeeper.backends.helm.authoring.fetching import fetch_chart

        if self.helm_chart is None:
            yield None
            return
        with fetch_chart(self.helm_chart, self.helm_chart_repo, self.helm_chart_version) as chart:
            yield chart


def report(files: "Files", next_steps: str = "") -> None:
    """List what changed, a chart's files as one line."""
    lines = Counter(
        (action, "/".join(path.split("/")[:2]) + "/" if path.startswith("helm-charts/") else path)
        for path, action in files.changed.items()
    )
    for (action, path), count in lines.items():
        click.echo(f"{action:>8}  {path}" + (f" ({count} files)" if count > 1 else ""))
    for note in files.notes:
        click.echo(f"\nNote: {note}")
    if next_steps:
        click.echo(f"\nNext: {next_steps}")
