"""`operator rollout`."""

from typing import Any

import click

from watchkeeper.cli._options import cluster_options, output_option, together
from watchkeeper.support.terminal import echo, echo_json

_options = together(
    click.argument("kind"),
    click.option("--namespace", "-n", default="", help="Look only in this one.  [default: all]"),
    click.option(
        "--selector", "-l", default="", help="Look only at resources with these labels, as in kubectl."
    ),
    cluster_options,
    output_option,
)


@click.group("rollout")
def command() -> None:
    """Show and continue the rollout of new content over the resources of a kind."""


@command.command()
@_options
def status(kind: str, namespace: str, selector: str, output: str, **cluster: Any) -> None:
    """Show how far the latest revision has got, and what halts it."""
    import asyncio

    from watchkeeper.kube.credentials.loading import CredentialSource
    from watchkeeper.tools import rollouts

    found = asyncio.run(
        rollouts.status(CredentialSource(**cluster), rollouts.Scope(kind, namespace, selector))
    )
    if output == "json":
        echo_json(found)
    else:
        echo(rollouts.status_as_text(found))


@command.command()
@_options
def resume(kind: str, namespace: str, selector: str, output: str, **cluster: Any) -> None:
    """Let a halted rollout go on, and leave the resources that halt it as they are."""
    import asyncio

    from watchkeeper.kube.credentials.loading import CredentialSource
    from watchkeeper.tools import rollouts

    found = asyncio.run(
        rollouts.resume(CredentialSource(**cluster), rollouts.Scope(kind, namespace, selector))
    )
    if output == "json":
        echo_json(found)
    else:
        echo(rollouts.resumed_as_text(found))
