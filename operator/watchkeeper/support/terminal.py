"""Prints for a terminal, and makes text from a cluster fit for one."""

import json
import os
import re
from typing import IO

import click

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_COLOURS = {"+": "green", "-": "red", "~": "yellow"}


def printable(text: str) -> str:
    """Spell out control characters, with which a value could redraw the screen, or break XML."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def coloured_by_sign(line: str) -> str:
    colour = _COLOURS.get(line[:1])
    return click.style(printable(line), fg=colour) if colour else printable(line)


def echo(text: str, stream: IO[str] | None = None) -> None:
    click.echo(text, stream, color=False if os.environ.get("NO_COLOR") else None)


def echo_json(content: object) -> None:
    click.echo(json.dumps(content, indent=2))
