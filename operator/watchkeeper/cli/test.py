"""`operator test`."""

from pathlib import Path
from typing import Any

import click

from watchkeeper.cli._authoring import authoring_flags, load_project, running_content, step_timeout
from watchkeeper.cli._local import sample_option
from watchkeeper.cli._options import FILE
from watchkeeper.support.errors import UserError
from watchkeeper.support.terminal import echo, echo_json, printable


def _not_empty(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    if value is not None and not value.strip():  # An unset variable must not choose the current context.
        raise click.BadParameter("it is empty; name one, or leave the flag out to use a sandbox")
    return value


@click.command("test")
@click.argument("scenarios", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--samples/--no-samples",
    default=None,
    help="Check the sample resources too. [default: unless scenarios are named]",
)
@sample_option
@click.option("--junit", type=FILE, help="Also write JUnit XML there.")
@click.option(
    "--kubeconfig", callback=_not_empty, metavar="FILE", help="Run on this file's cluster, not on a sandbox."
)
@click.option("--context", callback=_not_empty, help="Run on this context's cluster, not on a sandbox.")
@step_timeout
@authoring_flags
def command(scenarios: tuple[Path, ...], samples: bool | None, junit: Path | None, **flags: Any) -> None:
    """Run the scenarios in tests/, or those named, on a sandbox or on a cluster that you name.

    Each sample resource is checked too: a second run changes nothing, deleted children come back, and
    deletion leaves only what is marked keep.
    """
    import functools
    import sys

    from watchkeeper.kube.credentials.loading import CredentialSource
    from watchkeeper.tools.scenarios import report
    from watchkeeper.tools.scenarios.runner import Result, run_suite
    from watchkeeper.tools.scenarios.suite import load_suite
    from watchkeeper.tools.scenarios.testbeds.named_cluster import on_named_cluster
    from watchkeeper.tools.scenarios.testbeds.testbed import on_sandbox

    is_named = bool(flags["kubeconfig"] or flags["context"])
    named = CredentialSource(flags["kubeconfig"] and Path(flags["kubeconfig"]), flags["context"])
    if samples is False and flags["sample_files"]:
        raise UserError("--sample names what --no-samples leaves out; give one of the two")
    settings, project = load_project(flags, in_sandbox=not is_named, credentials=named)
    chosen = scenarios if scenarios or project.chosen_samples else None
    samples = bool(project.chosen_samples or not scenarios) if samples is None else samples
    suite = load_suite(project, chosen, samples=samples)
    for warning in project.sample_warnings() if samples else ():
        click.echo(f"Warning: {warning}", err=True)
    progress = sys.stdout if flags["output"] == "text" else sys.stderr

    def show(result: Result) -> None:
        echo(report.as_text(result), progress)

    @functools.cache
    def say(text: str) -> None:
        echo(printable(text), sys.stderr)

    opening = on_named_cluster(suite, say, named, flags["timeout"]) if is_named else on_sandbox(suite, say)
    with running_content(), opening as testbed:
        run = run_suite(testbed, settings, project.watches(), timeout=flags["timeout"], report=show)
    if flags["output"] == "json":
        echo_json(report.as_json(run.results))
    else:
        echo(f"\n{report.summary_line(run.results)}")
    if junit:
        report.write_junit(run.results, junit)
    raise SystemExit(1 if run.failed else 0)
