"""`operator test`."""

from pathlib import Path
from typing import Any

import click

from watchkeeper.cli._authoring import authoring_flags, load_project, running_content, step_timeout
from watchkeeper.cli._options import FILE
from watchkeeper.support.terminal import echo, echo_json


@click.command("test")
@click.argument("scenarios", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--samples/--no-samples",
    default=None,
    help="Check the sample resources too. [default: unless scenarios are named]",
)
@click.option("--junit", type=FILE, help="Also write JUnit XML there.")
@step_timeout
@authoring_flags
def command(scenarios: tuple[Path, ...], samples: bool | None, junit: Path | None, **flags: Any) -> None:
    """Run the scenarios in tests/, or those named, on a sandbox.

    Each sample resource is checked too: a second run changes nothing, deleted children come back, and
    deletion leaves only what is marked keep.
    """
    import sys

    from watchkeeper.tools.scenarios import report
    from watchkeeper.tools.scenarios.runner import Result, run_suite
    from watchkeeper.tools.scenarios.suite import load_suite

    settings, project = load_project(flags)
    suite = load_suite(project, scenarios, samples=not scenarios if samples is None else samples)
    progress = sys.stdout if flags["output"] == "text" else sys.stderr

    def show(result: Result) -> None:
        echo(report.as_text(result), progress)

    with running_content():
        run = run_suite(suite, settings, project.watches(), timeout=flags["timeout"], report=show)
    if flags["output"] == "json":
        echo_json(report.as_json(run.results))
    else:
        echo(f"\n{report.summary_line(run.results)}")
    if junit:
        report.write_junit(run.results, junit)
    raise SystemExit(1 if run.failed else 0)
