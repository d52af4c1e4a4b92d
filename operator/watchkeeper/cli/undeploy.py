"""`operator undeploy`."""

from pathlib import Path
from typing import Any

import click

from watchkeeper.cli._deployment import namespace_option, timeout_option, with_cluster
from watchkeeper.cli._options import cluster_options


@click.command()
@namespace_option
@click.option(
    "--force", is_flag=True, help="Go on although resources need its finalizer or conversion webhook."
)
@click.option("--delete-crds", is_flag=True, help="Also delete the CRDs, and with them every such resource.")
@timeout_option
@cluster_options
def command(namespace: str | None, force: bool, delete_crds: bool, timeout: float, **cluster: Any) -> None:
    """Remove this project's operator from the cluster.

    Its namespace, its CRDs and the resources that users made stay.
    """
    from watchkeeper.kube.client import Client
    from watchkeeper.project.project import Project
    from watchkeeper.tools.shipping.dependents import check_nothing_needs_it
    from watchkeeper.tools.shipping.release import Release
    from watchkeeper.tools.shipping.undeploying import undeploy

    async def action(client: Client, default_namespace: str) -> None:
        project = Project.beside(Path("watches.yaml"))
        release = Release.load(project, namespace, default_namespace)
        if not force:
            await check_nothing_needs_it(client, release, project)
        was_there = await undeploy(client, release, delete_crds=delete_crds, timeout=timeout, say=click.echo)
        kept = "The namespace stays" if delete_crds else "The namespace, the CRDs and their resources stay"
        if was_there:
            click.echo(f"The operator is gone from {release.namespace}. {kept}.")
        else:
            click.echo(f"The operator was not in {release.namespace}; name another with --namespace.")

    with_cluster(action, **cluster)
