"""`operator up local`."""

from typing import Any

import click

from watchkeeper.cli._local import open_project, pins_option, sample_option, with_variables
from watchkeeper.cli._runtime_flags import runtime_flags
from watchkeeper.support.errors import UserError


@click.group("up")
def command() -> None:
    """Run the operator on this machine."""


@command.command("local")
@click.option(
    "--sandbox", is_flag=True, help="Use a private control plane, with the project's CRDs installed."
)
@click.option(
    "--pods",
    type=click.Choice(["simulated", "none"]),
    help="Whether a sandbox's pods run.  [default: simulated]",
)
@click.option("--samples", is_flag=True, help="Apply the project's sample resources.")
@sample_option
@pins_option
@click.option("--once", metavar="KIND/NAME", help="Run this resource and no other, and exit with the result.")
@click.option("--operator-flags", default="", hidden=True)
@runtime_flags
@click.pass_context
def local(
    context: click.Context,
    /,
    sandbox: bool,
    pods: str | None,
    samples: bool,
    once: str | None,
    operator_flags: str,
    **flags: Any,
) -> None:
    """Run the operator for a person: readable logs, and servers on loopback.

    It watches --namespace, else WATCH_NAMESPACE, else the context's namespace.
    """
    import shlex

    from watchkeeper.cli import _runtime_settings
    from watchkeeper.support import logs
    from watchkeeper.tools.local.launch import has_no_cluster, run_locally
    from watchkeeper.tools.local.once import Subject
    from watchkeeper.tools.shipping.ansible_release import migration_note

    if operator_flags:  # operator-sdk 0.x took the runtime's flags in one string.
        inner = local.make_context("--operator-flags", shlex.split(operator_flags))
        given = click.core.ParameterSource.COMMANDLINE
        flags |= {name: inner.params[name] for name in flags if inner.get_parameter_source(name) is given}
    project, environment = open_project(flags)
    flags["watches_file"] = project.watches_file
    logs.configure(_runtime_settings.log_settings(flags, local=True))
    settings = _runtime_settings.settings(flags, context.obj, local=True)
    subject = None if once is None else Subject.parse(once)
    if subject and settings.election:
        raise UserError("--once waits for no Lease; leave out --leader-elect and --sharded")
    if note := migration_note(project):
        click.echo(note, err=True)
    is_unset = _runtime_settings.chosen_namespaces(flags) is None
    if not sandbox and has_no_cluster(settings.credentials):
        click.echo("There is no kubeconfig, so a sandbox is used.", err=True)
        sandbox = True
    run_locally(
        with_variables(settings, environment, in_sandbox=sandbox),
        project,
        use_context_namespace=is_unset,
        sandbox=sandbox,
        pods=pods,
        samples=samples or bool(project.chosen_samples),
        once=subject,
    )
