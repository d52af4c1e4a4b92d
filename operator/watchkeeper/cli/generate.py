"""`operator generate`."""

from pathlib import Path
from typing import Any

import click

from watchkeeper.cli._scaffold import cert_manager_option, report
from watchkeeper.support.errors import UserError

_CAPABILITY_LEVELS = ("Basic Install", "Seamless Upgrades", "Full Lifecycle", "Deep Insights", "Auto Pilot")


@click.group("generate")
def command() -> None:
    """Write manifests, a Helm chart, an OLM bundle or the schema of watches.yaml for this project."""


@command.command()
@click.option("--check", is_flag=True, help="Write nothing, and fail if a file is out of date.")
@click.option("--discard-edits", is_flag=True, help="Drop what you wrote in the generated parts of CRDs.")
@cert_manager_option
def manifests(check: bool, discard_edits: bool, cert_manager: bool | None) -> None:
    """Update CRDs, RBAC and webhook configurations from watches.yaml and what it names."""
    from watchkeeper.project.project import Project
    from watchkeeper.tools.scaffold.generate import generate_manifests

    if check:
        project = Project.scaffolded(Path.cwd())
        if stale := generate_manifests(project, cert_manager=cert_manager, discard_edits=discard_edits):
            raise UserError(f"out of date: {', '.join(stale)}; run `operator generate manifests`")
    else:
        with Project.scaffolded(Path.cwd()).changing() as project:
            generate_manifests(project, cert_manager=cert_manager, discard_edits=discard_edits)
        report(project.files)
    if check or not project.files.changed:
        click.echo("The manifests are up to date.")


@command.command()
def schema() -> None:
    """Write the JSON Schema of watches.yaml for editors, as this version of Watchkeeper reads the file."""
    from watchkeeper.project.project import Project
    from watchkeeper.project.watches.editing import write_schema

    with Project(Path.cwd()).changing() as project:
        write_schema(project)
    report(project.files)
    if not project.files.changed:
        click.echo("The schema is up to date.")


@command.command()
@click.option("--version", "-v", help="The operator's semantic version; as before, or 0.0.1.")
@click.option("--image", help="The operator's image; the Deployment's by default.")
@click.option("--package", help="The package's name; the project's by default.")
@click.option("--channels", default="", help="Its channels, with commas between; as before, or alpha.")
@click.option("--default-channel", help="The channel that subscribers get; the first by default.")
@click.option(
    "--replaces", help="The version that it upgrades, or '' for none; the last bundle's by default."
)
@click.option(
    "--capabilities",
    type=click.Choice(_CAPABILITY_LEVELS, case_sensitive=False),
    metavar="LEVEL",
    help=f"One of: {', '.join(_CAPABILITY_LEVELS)}. As before, or the first.",
)
def bundle(image: str | None, channels: str, **options: Any) -> None:
    """Write bundle/ and bundle.Dockerfile, for the Operator Lifecycle Manager."""
    from watchkeeper.project.project import Project
    from watchkeeper.tools.shipping.bundle import BundleOptions, write_bundle
    from watchkeeper.tools.shipping.images import check_image_name

    if image is not None:
        check_image_name(image)
    listed = tuple(channel.strip() for channel in channels.split(",") if channel.strip())
    with Project.scaffolded(Path.cwd()).changing() as project:
        write_bundle(project, BundleOptions(image, channels=listed, **options))
    report(project.files, "docker build -f bundle.Dockerfile -t BUNDLE_IMAGE .")


@command.command()
@click.option(
    "--output", "-o", required=True, type=click.Path(path_type=Path, file_okay=False), help="Its folder."
)
@click.option("--version", "-v", help="The chart's semantic version; as before, or 0.1.0.")
@click.option("--image", help="The operator's image; the Deployment's by default.")
@click.option("--name", help="The chart's name; as before, or the project's.")
def chart(output: Path, image: str | None, **options: Any) -> None:
    """Write a Helm chart that installs the operator."""
    import shlex

    from watchkeeper.project.project import Project
    from watchkeeper.tools.shipping.chart.writing import ChartOptions, write_chart
    from watchkeeper.tools.shipping.images import check_image_name

    if image is not None:
        check_image_name(image)
    with Project.scaffolded(Path.cwd()).changing() as project:
        write_chart(project, ChartOptions(output, image, **options))
    folder = shlex.quote(str(output) if output.is_absolute() else f"./{output}")
    report(project.files, f"helm install RELEASE {folder} --namespace NAMESPACE --create-namespace")
