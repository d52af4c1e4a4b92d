"""`operator plan`."""

import sys
from pathlib import Path
from typing import Any

import click

from watchkeeper.cli._authoring import authoring_flags, load_project, running_content
from watchkeeper.cli._options import cluster_options, duration, shown
from watchkeeper.support.errors import UserError
from watchkeeper.support.terminal import echo, echo_json


class _ExitsWithOne(click.Command):
    """Click's status for a wrong flag is 2, which here means that there are changes."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            raise click.ClickException(f"{error.format_message()} See `operator plan --help`.") from error


@click.command("plan", cls=_ExitsWithOne)
@click.argument("resource", metavar="[KIND/NAME]", required=False)
@click.option(
    "--filename",
    "-f",
    "files",
    multiple=True,
    type=click.Path(path_type=Path, dir_okay=False, allow_dash=True),
    help="A file of resources to plan as if applied; - is standard input.",
)
@click.option("--namespace", "-n", help="For what names none. [default: the context's]")
@cluster_options
@click.option("--detailed-exitcode", is_flag=True, help="Exit with 2 if there are changes.")
@shown("--timeout", type=duration, default="5m", help="For each run.")
@authoring_flags
def command(resource: str | None, files: tuple[Path, ...], detailed_exitcode: bool, **flags: Any) -> None:
    """Show what a run would change, and change nothing.

    The real role, chart or handler runs against the real cluster, and every write is a dry run.
    """
    import asyncio
    from dataclasses import replace

    from watchkeeper.kube.credentials.loading import CredentialSource
    from watchkeeper.tools.plan import report
    from watchkeeper.tools.plan.planner import make_plan

    if bool(resource) == bool(files):
        raise UserError("give either KIND/NAME for a live resource, or -f FILE")
    subject = resource or [obj for path in files for obj in _read(path)]
    settings, project = load_project(flags)
    source, namespace = CredentialSource(flags["kubeconfig"], flags["context"]), flags["namespace"]
    settings = replace(settings, credentials=source, namespaces=(namespace,) if namespace else ())
    with running_content():
        plan = asyncio.run(make_plan(settings, project, subject, flags["timeout"]))
    if flags["output"] == "json":
        echo_json(report.as_json(plan))
    else:
        echo(report.as_text(plan))
    raise SystemExit(1 if plan.failures else 2 if detailed_exitcode and plan.changes else 0)


def _read(path: Path) -> list[dict[str, Any]]:
    from watchkeeper.kube.yaml.documents import parse_objects, read_objects

    if str(path) != "-":
        return read_objects(path)
    return parse_objects(sys.stdin.buffer.read().decode("utf-8-sig", "replace"), "standard input")
