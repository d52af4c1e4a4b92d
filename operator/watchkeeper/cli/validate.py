"""`operator validate`."""

from pathlib import Path

import click

from watchkeeper.cli._options import path_options, shown
from watchkeeper.support.errors import UserError


@click.command("validate")
@shown("--watches-file", type=click.Path(path_type=Path), default="watches.yaml", help="The file.")
@path_options
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
def command(watches_file: Path, strict: bool, **paths: str | None) -> None:
    """Check watches.yaml and all that it names, with no cluster."""
    from watchkeeper.backends.authoring import by_backend
    from watchkeeper.project.project import Project
    from watchkeeper.tools.shipping.ansible_release import migration_note

    roles, collections = paths["ansible_roles_path"], paths["ansible_collections_path"]
    project = Project.beside(watches_file, roles_path=roles, collections_path=collections)
    loaded = project.loaded_watches()
    for warning in loaded.warnings:
        click.echo(f"Warning: {warning}", err=True)
    if note := migration_note(project):
        click.echo(note, err=True)
    checks = (authoring.check(project, own) for authoring, own in by_backend(loaded.watches))
    if errors := [error for found in checks for error in found]:
        raise UserError("\n".join(dict.fromkeys(errors)))
    if strict and loaded.warnings:
        raise UserError("--strict allows no warnings; mend those above")
    for watch in loaded.watches:
        click.echo(f"{watch.location}: {watch.gvk} is valid")
