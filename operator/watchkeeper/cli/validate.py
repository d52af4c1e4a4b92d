"""`operator validate`."""

from pathlib import Path

import click

from watchkeeper.support.errors import UserError


@click.command("validate")
@click.option(
    "--watches-file",
    type=click.Path(path_type=Path),
    default="watches.yaml",
    show_default=True,
    help="The file.",
)
@click.option("--ansible-roles-path", help="Where to look for roles, instead of ANSIBLE_ROLES_PATH.")
@click.option("--ansible-collections-path", help="The same for ANSIBLE_COLLECTIONS_PATH.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
def command(
    watches_file: Path, ansible_roles_path: str | None, ansible_collections_path: str | None, strict: bool
) -> None:
    """Check watches.yaml and all that it names, with no cluster."""
    from watchkeeper.backends.authoring import by_backend
    from watchkeeper.project.project import Project
    from watchkeeper.tools.shipping.ansible_release import migration_note

    project = Project.beside(
        watches_file, roles_path=ansible_roles_path, collections_path=ansible_collections_path
    )
    loaded = project.loaded_watches()
    for warning in loaded.warnings:
        click.echo(f"Warning: {warning}", err=True)
    if note := migration_note(project):
        click.echo(note, err=True)
    errors = [
        error for authoring, own in by_backend(loaded.watches) for error in authoring.check(project, own)
    ]
    if errors:
        raise UserError("\n".join(dict.fromkeys(errors)))
    if strict and loaded.warnings:
        raise UserError("--strict allows no warnings; mend those above")
    for watch in loaded.watches:
        click.echo(f"{watch.location}: {watch.gvk} is valid")
