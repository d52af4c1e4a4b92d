"""`operator explain`."""

from pathlib import Path

import click

from watchkeeper.cli._authoring import echo, echo_json
from watchkeeper.support.errors import UserError


@click.command("explain")
@click.argument("resource", metavar="KIND/NAME")
@click.option("--namespace", "-n", help="[default: the context's]")
@click.option("--kubeconfig", type=click.Path(path_type=Path, dir_okay=False), help="In place of KUBECONFIG.")
@click.option("--context", help="The kubeconfig's context to use.")
@click.option("--output", "-o", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.option(
    "--watches-file",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Adds the project's `vars` to the variables. [default: watches.yaml, if it is there]",
)
def command(
    resource: str,
    namespace: str | None,
    kubeconfig: Path | None,
    context: str | None,
    output: str,
    watches_file: Path | None,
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
    found = asyncio.run(explain(CredentialSource(kubeconfig, context), resource, namespace, watches))
    if output == "json":
        echo_json(found)
    else:
        echo(as_text(found))
