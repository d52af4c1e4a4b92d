"""The kinds of option that several commands have."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from watchkeeper.support.durations import parse_duration

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
shown = functools.partial(click.option, show_default=True)  # An option whose help shows its default.


def together(*options: Decorator) -> Decorator:
    """Return one decorator that adds all of these options, in this order."""

    def add(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def switch(*names: str, **details: Any) -> Decorator:
    """A flag as Go has them: `--name`, or `--name=false`."""
    return click.option(*names, type=click.BOOL, is_flag=False, flag_value=True, metavar="[=BOOL]", **details)


def duration(text: str) -> float:
    """Return seconds. The help shows this function's name, as DURATION."""
    return parse_duration(text)


FILE = click.Path(path_type=Path, dir_okay=False)

cluster_options = together(
    click.option("--kubeconfig", type=FILE, help="In place of KUBECONFIG, or of a pod's account."),
    click.option("--context", help="The kubeconfig's context to use.  [default: the current one]"),
)
path_options = together(
    click.option("--ansible-roles-path", help="In place of ANSIBLE_ROLES_PATH."),
    click.option("--ansible-collections-path", help="In place of ANSIBLE_COLLECTIONS_PATH."),
)
output_option = shown("--output", "-o", type=click.Choice(["text", "json"]), default="text")
