"""`operator migrate`."""

from collections.abc import Sequence
from pathlib import Path

import click

_EXISTING_FILE = click.Path(path_type=Path, dir_okay=False, exists=True)


@click.command("migrate")
@click.option("--check", is_flag=True, help="Change nothing, and exit with 1 if there are edits to make.")
@click.option(
    "--ansible-core",
    type=click.Choice(["2.18", "current"]),
    help="Keep upstream's release, or move to the base image's.  [default: 2.18, when FROM is changed]",
)
@click.option("--dockerfile", type=_EXISTING_FILE, help="The Dockerfile, if it is not in the usual places.")
@click.option("--watches-file", type=_EXISTING_FILE, multiple=True, help="[default: each watches*.yaml]")
@click.option("--all", "every_place", is_flag=True, help="List every place, and not only the first few.")
def command(
    check: bool,
    ansible_core: str | None,
    dockerfile: Path | None,
    watches_file: tuple[Path, ...],
    every_place: bool,
) -> None:
    """Move an operator-sdk project to Watchkeeper, and list what will differ."""
    from watchkeeper.tools.migrate.migration import Options, migrate
    from watchkeeper.tools.migrate.report import lines

    options = Options(
        refusal=refusal_of,
        is_check=check,
        keeps_release=None if ansible_core is None else ansible_core != "current",
        dockerfile=dockerfile,
        watches_files=watches_file,
    )
    report = migrate(Path.cwd(), options)
    for line in lines(report, is_check=check, every_place=every_place):
        click.echo(line)
    if check and report.edits:
        raise SystemExit(1)


def refusal_of(flag: Sequence[str]) -> str | None:
    """Say why `operator run` refuses a flag, if it does. Only a pod knows the value of a variable."""
    from watchkeeper.cli import run

    try:
        run.command.make_context("run", list(flag), help_option_names=[])
    except click.NoSuchOption as error:
        return f"The operator would not start, since it has no flag {error.option_name}. Remove it."
    except click.UsageError as error:
        if not any("$" in word or "{{" in word for word in flag):
            return f"The operator would not start. {error.format_message()}"
    return None
