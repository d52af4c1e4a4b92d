"""`operator validate`."""

from pathlib import Path
from typing import Any

import click

from watchkeeper.cli._local import open_project
from watchkeeper.cli._options import path_options, shown
from watchkeeper.support.errors import UserError


@click.command("validate")
@shown("--watches-file", type=click.Path(path_type=Path), default="watches.yaml", help="The file.")
@path_options
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
def command(strict: bool, **flags: Any) -> None:
    """Check watches.yaml, all that it names, and the samples, with no cluster."""
    from watchkeeper.backends.authoring import by_backend
    from watchkeeper.tools.shipping.ansible_release import migration_note
    from watchkeeper.tools.validate.samples import check_samples
    from watchkeeper.tools.validate.status import check_status

    project, environment = open_project(flags)
    environment.use_variables(lambda: "default", in_sandbox=True)
    loaded = project.loaded_watches()
    backends, samples = list(by_backend(loaded.watches)), check_samples(project)
    doubts = [warning for authoring, own in backends for warning in authoring.warnings(project, own)]
    warnings = [*loaded.warnings, *doubts, *samples.warnings, *check_status(project)]
    for warning in warnings:
        click.echo(f"Warning: {warning}", err=True)
    if note := migration_note(project):
        click.echo(note, err=True)
    faults = [error for authoring, own in backends for error in authoring.check(project, own)]
    if errors := [*faults, *samples.errors]:
        raise UserError("\n".join(dict.fromkeys(errors)))
    if strict and warnings:
        raise UserError("--strict allows no warnings; mend those above")
    for watch in loaded.watches:
        click.echo(f"{watch.location}: {watch.gvk} is valid")
