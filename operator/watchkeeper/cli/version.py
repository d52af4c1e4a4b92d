"""`operator version`."""

import platform

import click

from watchkeeper import __version__


@click.command("version")
@click.pass_obj
def command(program: str | None) -> None:
    """Print the version."""
    # Scripts take the first quoted word of operator-sdk's line, so this has the same shape.
    click.echo(
        f'{program or "operator"} version: "v{__version__}", distribution: "watchkeeper", '
        f'python version: "{platform.python_version()}"'
    )
