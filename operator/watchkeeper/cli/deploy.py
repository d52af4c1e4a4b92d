"""`operator deploy`."""

from pathlib import Path
from typing import Any

import click

from watchkeeper.cli._deployment import namespace_option, timeout_option, with_cluster
from watchkeeper.cli._options import cluster_options


@click.command()
@click.option("--image", help="The operator's image.  [default: the one in the manifests]")
@namespace_option
@click.option("--wait/--no-wait", default=True, show_default=True, help="Wait until the new pod is ready.")
@timeout_option
@cluster_options
def command(image: str | None, namespace: str | None, wait: bool, timeout: float, **cluster: Any) -> None:
    """Run this project's operator in the cluster, with its CRDs.

    The manifests are config/default, built by kustomize, or else the files of deploy/.
    """
    from watchkeeper.kube.client import Client
    from watchkeeper.project.project import Project
    from watchkeeper.tools.shipping.deploying import deploy
    from watchkeeper.tools.shipping.images import check_image_name
    from watchkeeper.tools.shipping.release import Release

    if image is not None:
        check_image_name(image)

    async def action(client: Client, default_namespace: str) -> None:
        release = Release.load(Project(Path.cwd()), namespace, default_namespace)
        release.set_image(image)
        await deploy(client, release, timeout if wait else None, click.echo)
        name = release.deployment["metadata"]["name"]
        click.echo(f"The operator is {'running' if wait else 'starting'}. To follow its log:")
        click.echo(f"  kubectl logs --namespace {release.namespace} --follow deployment/{name}")

    with_cluster(action, **cluster)
