"""`operator plan`."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from watchkeeper.cli._authoring import authoring_flags, load_project, running_content
from watchkeeper.cli._options import cluster_options, duration, shown
from watchkeeper.support.errors import UserError
from watchkeeper.support.terminal import echo, echo_json

if TYPE_CHECKING:
    from watchkeeper.manager.settings import Settings
    from watchkeeper.project.project import Project


class _ExitsWithOne(click.Command):
    """Click's status for a wrong flag is 2, which here means that there are changes."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            raise click.ClickException(f"{error.format_message()} See `operator plan --help`.") from error


@click.command("plan", cls=_ExitsWithOne)
@click.argument("resource", metavar="[KIND/NAME | --all [KIND]]", required=False)
@click.option(
    "--filename",
    "-f",
    "files",
    multiple=True,
    type=click.Path(path_type=Path, dir_okay=False, allow_dash=True),
    help="A file of resources to plan as if applied; - is standard input.",
)
@click.option("--all", "whole_fleet", is_flag=True, help="Plan every live resource, or every one of KIND.")
@click.option("--selector", "-l", help="With --all: only resources with these labels, as for kubectl.")
@click.option(
    "--max-concurrent-runs",
    type=click.IntRange(min=1),
    help="With --all: runs at once. [default: by CPUs and memory]",
)
@click.option(
    "--namespace",
    "-n",
    help="For what names none; with --all, the only one to plan. [default: the context's; with --all, all]",
)
@cluster_options
@click.option("--detailed-exitcode", is_flag=True, help="Exit with 2 if there are changes.")
@shown("--timeout", type=duration, default="5m", help="For each run.")
@authoring_flags
def command(resource: str | None, files: tuple[Path, ...], detailed_exitcode: bool, **flags: Any) -> None:
    """Show what a run would change, and change nothing.

    The real role, chart or handler runs against the real cluster, and every write is a dry run.
    With --all, resources that would get the same change are shown as one group.
    """
    if flags["whole_fleet"]:
        if files:
            raise UserError("--all plans live resources, so it takes no -f; leave out one of the two")
        has_failures, has_changes = _plan_fleet(resource or "", flags)
    else:
        has_failures, has_changes = _plan(resource, files, flags)
    raise SystemExit(1 if has_failures else 2 if detailed_exitcode and has_changes else 0)


def _plan(resource: str | None, files: tuple[Path, ...], flags: Mapping[str, Any]) -> tuple[bool, bool]:
    import asyncio

    from watchkeeper.tools.plan import report
    from watchkeeper.tools.plan.planner import make_plan

    for name in ("selector", "max_concurrent_runs"):
        if flags[name] is not None:
            raise UserError(f"--{name.replace('_', '-')} is only for a plan of many resources; add --all")
    if bool(resource) == bool(files):
        raise UserError("give either KIND/NAME for a live resource, or -f FILE, or --all")
    settings, project = _load(flags)  # This may start the command again, so standard input is read later.
    subject = resource or [obj for path in files for obj in _read(path)]
    with running_content():
        plan = asyncio.run(make_plan(settings, project, subject, flags["timeout"]))
    if flags["output"] == "json":
        echo_json(report.as_json(plan))
    else:
        echo(report.as_text(plan))
    return bool(plan.failures), bool(plan.changes)


def _plan_fleet(kind: str, flags: Mapping[str, Any]) -> tuple[bool, bool]:
    import asyncio

    from watchkeeper.tools.plan.fleet import report
    from watchkeeper.tools.plan.fleet.survey import Scope, plan_fleet

    if "/" in kind:
        raise UserError(f"--all takes a kind, but {kind!r} names one resource; leave out --all or the name")
    scope = Scope(kind, flags["namespace"] or "", flags["selector"] or "")
    settings, project = _load(flags)
    with running_content(), _progress_line(is_shown=sys.stderr.isatty() and not flags["verbose"]) as progress:
        fleet = asyncio.run(plan_fleet(settings, project, scope, flags["timeout"], progress))
    if flags["output"] == "json":
        echo_json(report.as_json(fleet))
    else:
        echo(report.as_text(fleet))
    return fleet.has_failures, fleet.has_changes


def _load(flags: Mapping[str, Any]) -> "tuple[Settings, Project]":
    from watchkeeper.kube.credentials.loading import CredentialSource

    namespace, runs = flags["namespace"], flags["max_concurrent_runs"]
    return load_project(
        flags,
        in_sandbox=False,
        credentials=CredentialSource(flags["kubeconfig"], flags["context"]),
        namespaces=(namespace,) if namespace else (),
        max_concurrent_runs=runs,
        max_concurrent_reconciles=runs,
    )


@contextmanager
def _progress_line(*, is_shown: bool) -> Iterator[Callable[[int, int], None]]:
    def show(text: str) -> None:
        if is_shown:
            click.echo(f"\r\x1b[K{text}", err=True, nl=False)

    try:
        yield lambda done, total: show(f"Planned {done} of {total} resources")
    finally:
        show("")


def _read(path: Path) -> list[dict[str, Any]]:
    from watchkeeper.kube.yaml.documents import parse_objects, read_objects

    if str(path) != "-":
        return read_objects(path)
    return parse_objects(sys.stdin.buffer.read().decode("utf-8-sig", "replace"), "standard input")
