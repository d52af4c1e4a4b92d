"""`operator install`."""

from pathlib import Path

import click

from watchkeeper.cli._deployment import with_cluster
from watchkeeper.cli._options import cluster_options
from watchkeeper.support.errors import UserError


@click.command()
@cluster_options
def command(kubeconfig: Path | None, context: str | None) -> None:
    """Install this project's CRDs in the cluster."""
    from watchkeeper.project.project import Project
    from watchkeeper.tools.shipping.deploying import install

    project = Project(Path.cwd())
    crds = project.crds()
    watches = project.watches() if not crds and project.watches_file.exists() else ()
    if watches and all(watch.gvk.is_built_in for watch in watches):
        click.echo("There is no CRD to install, since the project has only Kubernetes' own kinds.")
        return
    if not crds:
        raise UserError("found no CRD in deploy/crds or config/crd/bases; run this in an operator's folder")
    with_cluster(lambda client, _namespace: install(client, crds, click.echo), kubeconfig, context)
