"""Text from a cluster, made fit for a terminal."""

import re

import click

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_COLOURS = {"+": "green", "-": "red", "~": "yellow"}


def printable(text: str) -> str:
    """Spell out control characters, with which a value could redraw the screen, or break XML."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def coloured_by_sign(line: str) -> str:
    colour = _COLOURS.get(line[:1])
    return click.style(printable(line), fg=colour) if colour else printable(line)
