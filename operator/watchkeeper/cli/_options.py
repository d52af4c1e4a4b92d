"""The kinds of option that several commands have."""

from collections.abc import Callable
from typing import Any

import click

from watchkeeper.support.durations import parse_duration

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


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
