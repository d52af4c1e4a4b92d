"""`operator explain`."""

from pathlib import Path
from typing import Any

import click

from watchkeeper.cli._options import FILE, cluster_options, output_option
from watchkeeper.support.errors import UserError
from watchkeeper.support.terminal import echo, echo_json


@click.command("explain")
@click.argument("resource", metavar="KIND/NAME")
@click.option("--namespace", "-n", help="[default: the context's]")
@cluster_options
@output_option
@click.option("--watches-file", type=FILE, help="For its `vars`. [default: watches.yaml, if it is there]")
def command(
    resource: str, namespace: str | None, output: str, watches_file: Path | None, **cluster: Any
) -> None:
    """Show why a resource's last runs started, how they went, and what it owns and reads."""
    import asyncio

    from watchkeeper.kube.credentials.loading import CredentialSource
    from watchkeeper.project.project import Project
    from watchkeeper.tools.explain import as_text, explain

    watches_file = watches_file or next(Path().glob("watches.yaml"), None)
    try:
        watches = Project.beside(watches_file).watches() if watches_file else ()
    except UserError as error:
        click.echo(f"Warning: the project's `vars` are left out: {error}", err=True)
        watches = ()
    found = asyncio.run(explain(CredentialSource(**cluster), resource, namespace, watches))
    if output == "json":
        echo_json(found)
    else:
        echo(as_text(found))
