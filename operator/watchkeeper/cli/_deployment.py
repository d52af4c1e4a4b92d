"""What `install`, `deploy` and `undeploy` share."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from watchkeeper.cli._options import duration, shown
from watchkeeper.support.errors import UserError

if TYPE_CHECKING:
    from watchkeeper.kube.client import Client


namespace_option = click.option(
    "--namespace", "-n", help="The operator's namespace.  [default: the manifests', else the context's]"
)
timeout_option = shown("--timeout", type=duration, default="5m", help="How long to wait.")


def with_cluster(
    action: Callable[["Client", str], Awaitable[None]], kubeconfig: Path | None, context: str | None
) -> None:
    """Say which cluster this is, then call `action` with a client and the context's namespace."""
    import asyncio

    from watchkeeper.kube.client import connect
    from watchkeeper.kube.credentials.loading import CredentialSource
    from watchkeeper.kube.errors import KubeError

    async def main() -> None:
        async with connect(CredentialSource(kubeconfig, context)) as (connection, client):
            credentials = connection.credentials
            click.echo(f"Cluster: {credentials.context or 'in-cluster'} ({credentials.route})")
            await action(client, credentials.namespace or "default")

    try:
        asyncio.run(main())
    except KubeError as error:
        raise UserError(str(error)) from error
