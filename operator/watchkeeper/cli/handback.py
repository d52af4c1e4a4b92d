"""`operator handback`."""

from pathlib import Path
from typing import Any

import click

from watchkeeper.cli._deployment import with_cluster
from watchkeeper.cli._local import open_project
from watchkeeper.cli._options import cluster_options, path_options, shown
from watchkeeper.support.terminal import printable


@click.command()
@click.option("--namespace", "-n", default="", help="Only the resources in this one.  [default: all]")
@click.option("--dry-run", is_flag=True, help="Say what would be removed, and change nothing.")
@click.option("--force", is_flag=True, help="Go on although Watchkeeper may still hold the operator's Lease.")
@shown("--watches-file", type=click.Path(path_type=Path), default="watches.yaml", help="The file.")
@path_options
@cluster_options
def command(namespace: str, dry_run: bool, force: bool, **flags: Any) -> None:
    """Hand resources back to ansible-operator or helm-operator, once it runs again.

    This removes the finalizer and the parts of the status that only Watchkeeper knows.
    """
    from watchkeeper.kube.client import Client
    from watchkeeper.tools.handback import check_it_has_stopped, hand_back

    project, environment = open_project(flags)
    environment.use_variables(lambda: "default", in_sandbox=False)  # Paths in the watches file may use them.

    async def action(client: Client, _: str) -> None:
        if not (force or dry_run):
            await check_it_has_stopped(client, project)
        count = await hand_back(
            client, project, namespace, dry_run=dry_run, say=lambda line: click.echo(printable(line))
        )
        if count:
            done = "Would remove" if dry_run else "Removed"
            click.echo(f"{done} these from {count} resource{'s' * (count != 1)}.")
        else:
            click.echo("No resource has anything to remove.")

    with_cluster(action, flags["kubeconfig"], flags["context"])
