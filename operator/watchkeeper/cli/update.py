"""`operator update`."""

from pathlib import Path
from typing import Any

import click

from watchkeeper.cli._scaffold import report


@click.group("update")
def command() -> None:
    """Fetch another version of what the project in this folder has copied from elsewhere."""


@command.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option(
    "--version",
    "--helm-chart-version",
    "version",
    help="A version, or a range that later updates keep to.  [default: the newest in the remembered range]",
)
@click.option("--helm-chart", "source", help="The chart's source, in place of the remembered one.")
@click.option("--helm-chart-repo", "repository", help="The URL of the repository that has the chart.")
@click.option("--as", "copy_as", metavar="NAME", help="Keep the chart, and fetch into helm-charts/NAME.")
@click.option("--force", is_flag=True, help="Discard local edits to the chart.")
def chart(force: bool, **options: Any) -> None:
    """Update the charts in helm-charts/NAME, or all that were fetched, with their dependencies."""
    from watchkeeper.backends.authoring import UpdateOptions, authoring_of
    from watchkeeper.project.backend import backend_named
    from watchkeeper.project.project import Project

    with Project(Path.cwd(), force=force).changing() as project:
        results = authoring_of(backend_named("helm")).update(project, UpdateOptions(**options))
    click.echo("\n".join(results))
    report(project.files, "operator test" if project.files.changed else "")
