"""What `install`, `deploy` and `undeploy` share."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from watchkeeper.cli._options import together
from watchkeeper.support.durations import parse_duration
from watchkeeper.support.errors import UserError

if TYPE_CHECKING:
    from watchkeeper.kube.client import Client


def _seconds(_context: click.Context, _option: click.Parameter, text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


cluster_options = together(
    click.option(
        "--kubeconfig", type=click.Path(dir_okay=False, path_type=Path), help="[default: as for kubectl]"
    ),
    click.option("--context", help="The kubeconfig's context.  [default: the current one]"),
)
namespace_option = click.option(
    "--namespace", "-n", help="The operator's namespace.  [default: the manifests', else the context's]"
)
timeout_option = click.option(
    "--timeout",
    default="5m",
    show_default=True,
    callback=_seconds,
    metavar="DURATION",
    help="How long to wait.",
)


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
