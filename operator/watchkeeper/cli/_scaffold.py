"""What the scaffolding commands share."""

import re
from typing import TYPE_CHECKING, Any

import click

from watchkeeper.cli._options import switch, together
from watchkeeper.project.backend import REGISTRY

if TYPE_CHECKING:
    from watchkeeper.project.files import Files


class BackendName(click.Choice[str]):
    """Also takes operator-sdk's long names, such as `ansible.sdk.operatorframework.io/v1`."""

    def __init__(self) -> None:
        super().__init__(sorted(REGISTRY), case_sensitive=False)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return super().convert(str(value).partition("/")[0].partition(".")[0], param, ctx)


cert_manager_option = switch(
    "--cert-manager",
    default=None,
    help="Have cert-manager issue the webhooks' certificate; with =false, the operator again.",
)
# The options that fill `NewApi`, other than the group and version.
api_options = together(
    click.option("--kind", help="The kind, such as Memcached. With a chart it defaults to the chart's name."),
    click.option("--plural", help="The kind's plural, if the usual English one is wrong."),
    switch("--namespaced", help="With =false, resources of the kind have no namespace.", default=True),
    click.option("--generate-role", is_flag=True, help="Ansible: write a role, which is the default."),
    click.option("--generate-playbook", is_flag=True, help="Ansible: write a playbook."),
    click.option("--helm-chart", help="Helm: a folder, an archive, REPO/NAME, a URL or oci://..."),
    click.option("--helm-chart-repo", help="Helm: the URL of the repository that has the chart."),
    click.option("--helm-chart-version", help="Helm: a version or a range; the latest by default."),
)


def report(files: "Files", next_steps: str = "") -> None:
    """List what changed, a chart's files as one line."""
    lines: dict[tuple[str, str], list[str]] = {}
    for path, action in files.changed.items():
        lines.setdefault((action, re.sub(r"^(helm-charts/[^/]+/).+", r"\1", path)), []).append(path)
    for (action, folder), paths in lines.items():
        click.echo(f"{action:>8}  " + (f"{folder} ({len(paths)} files)" if len(paths) > 1 else paths[0]))
    for note in files.notes:
        click.echo(f"\nNote: {note}")
    if next_steps:
        click.echo(f"\nNext: {next_steps}")
