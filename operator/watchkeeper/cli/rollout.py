"""`operator rollout`."""

from collections.abc import Callable, Coroutine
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
def status(**flags: Any) -> None:
    """Show how far the latest revision has got, and what halts it."""
    from watchkeeper.tools import rollouts

    _carry_out(rollouts.status, rollouts.status_as_text, **flags)


@command.command()
@_options
def resume(**flags: Any) -> None:
    """Let a halted rollout go on, and leave the resources that halt it as they are."""
    from watchkeeper.tools import rollouts

    _carry_out(rollouts.resume, rollouts.resumed_as_text, **flags)


def _carry_out(
    work: Callable[..., Coroutine[Any, Any, Any]],
    as_text: Callable[[Any], str],
    *,
    kind: str,
    namespace: str,
    selector: str,
    output: str,
    **cluster: Any,
) -> None:
    import asyncio

    from watchkeeper.kube.credentials.loading import CredentialSource
    from watchkeeper.tools.rollouts import Scope

    found = asyncio.run(work(CredentialSource(**cluster), Scope(kind, namespace, selector)))
    if output == "json":
        echo_json(found)
    else:
        echo(as_text(found))
