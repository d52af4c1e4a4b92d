"""What `build` and `push` share."""

import shlex

import click

from watchkeeper.cli._options import Decorator
from watchkeeper.tools.shipping.builders import BUILDERS

builder_option = click.option(
    "--image-builder",
    type=click.Choice(BUILDERS),
    envvar="CONTAINER_TOOL",
    show_envvar=True,
    help="The tool to use.  [default: the first of these that works]",
)


def arguments_option(name: str, example: str) -> Decorator:
    description = f'More arguments for the builder, such as "{example}".'
    return click.option(name, multiple=True, callback=_split, metavar="ARGS", help=description)


def _split(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    try:
        return [word for text in texts for word in shlex.split(text)]
    except ValueError as error:
        raise click.BadParameter(f"{error}; quote as in a shell".lower()) from error
