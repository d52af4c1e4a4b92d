"""`operator rbac`."""

import sys
from typing import Any

import click

from watchkeeper.cli._authoring import authoring_flags, load_project, running_content, step_timeout
from watchkeeper.cli._local import sample_option
from watchkeeper.support.errors import UserError
from watchkeeper.support.terminal import echo, echo_json


@click.command("rbac")
@click.option("--check", is_flag=True, help="Compare with the project's role, and fail if that lacks a rule.")
@click.option("--strict", is_flag=True, help="With --check, fail on rules that are not needed too.")
@click.option("--write", is_flag=True, help="Replace the marked rules in the project's role file.")
@click.option(
    "--scope",
    type=click.Choice(["namespace", "cluster"]),
    help="A Role or a ClusterRole. [default: as the project's role, else cluster]",
)
@sample_option
@step_timeout
@authoring_flags
def command(check: bool, strict: bool, write: bool, scope: str | None, **flags: Any) -> None:
    """Print the least role that the samples and scenarios need.

    They run on a sandbox, and then again under that role, to prove it.
    """
    from watchkeeper.tools.rbac import report
    from watchkeeper.tools.rbac.least_role import find_least_role

    if write and (check or scope):
        raise UserError(
            "--write keeps the scope of the project's role, and leaves nothing to check; give it alone"
        )
    if strict and not check:
        raise UserError("--strict is about --check; give both")
    settings, project = load_project(flags, in_sandbox=True)
    with running_content():
        least = find_least_role(
            project, settings, check=check, write=write, scope=scope, timeout=flags["timeout"], say=_say
        )
    if flags["output"] == "json":
        echo_json(report.as_json(least))
    else:
        _say(report.remarks(least))
        if text := report.as_text(least):
            echo(text)
    differs = least.comparison and (least.comparison.missing or (strict and least.comparison.unused))
    raise SystemExit(1 if least.findings.problems or differs else 0)


def _say(text: str) -> None:
    echo(text, sys.stderr)
