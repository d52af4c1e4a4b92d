"""How values reach Helm unchanged."""

import re
from collections.abc import Iterator
from typing import Any

from watchkeeper.kube import codec
from watchkeeper.kube.objects import Obj
from watchkeeper.kube.yaml.writing import json_as_yaml

_SET_SYNTAX = re.compile(r"[\\.,=\[]")
_SET_DEEPEST, _SET_LAST_INDEX = 30, 65536
# Well within what Linux and macOS allow for one argument and for all.
_ARGUMENT_BYTES, _COMMAND_BYTES = 60_000, 600_000
_CREDENTIAL_KEY = re.compile(r"(passw(or)?d|token|(secret|api|access|private)[_-]?key)$", re.I)


def as_file(values: Obj) -> bytes:
    return json_as_yaml(codec.snapshot(values).decode()).encode() + b"\n"


def integer_arguments(values: Obj) -> list[str]:
    """Set each integer again, since a values file makes it a float: 1000990000 would print as 1.00099e+09."""
    arguments: list[bytes] = []
    room = _COMMAND_BYTES
    # If they don't all fit, the small ones lose least by being floats.
    for path, number in sorted(_integers(values, "", 0), key=lambda found: -abs(found[1])):
        setting = f"{path}={number}".encode()
        if len(setting) < min(room, _ARGUMENT_BYTES):
            room -= len(setting) + 1
            if arguments and len(arguments[-1]) < _ARGUMENT_BYTES:
                arguments[-1] += b"," + setting
            else:
                arguments.append(b"--set=" + setting)
    return [argument.decode() for argument in arguments]


def likely_credentials(value: Any, key: str = "") -> Iterator[str]:
    """Yield what to hide from an error that comes before any Secret is rendered."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from likely_credentials(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from likely_credentials(item, key)
    elif isinstance(value, str) and _CREDENTIAL_KEY.search(key):
        yield value


def _integers(value: Any, path: str, depth: int) -> Iterator[tuple[str, int]]:
    if isinstance(value, dict) and depth <= _SET_DEEPEST:
        for key, item in value.items():
            if key and "\0" not in key:  # --set has no way to spell these.
                name = _SET_SYNTAX.sub(r"\\\g<0>", key)
                yield from _integers(item, f"{path}.{name}" if path else name, depth + 1)
    elif isinstance(value, list):
        for index, item in enumerate(value[: _SET_LAST_INDEX + 1]):
            yield from _integers(item, f"{path}[{index}]", depth)
    elif type(value) is int and abs(value) < 1 << 63:
        yield path, value
