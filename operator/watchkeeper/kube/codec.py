"""JSON that survives any object that the API server accepts.

The server allows 10,000 levels of nesting and orjson far fewer. One such object must not hide
the others in its list, so what lies too deep is replaced by a marker.
"""

import json
import re
from contextlib import suppress
from typing import Any, TypeVar

import orjson

T = TypeVar("T")

MAX_NESTING = 200
_TOO_DEEP = b'"(nested too deeply)"'
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]+|\\.)*+"|[\[\]{}]')


def loads(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return json.loads(_cut_text(data))


def snapshot(value: Any) -> bytes:
    """Encode with sorted keys, for keeping or comparing. Not for writing back: deep parts are cut."""
    try:
        encoded = orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        encoded = json.dumps(_cut_value(value, MAX_NESTING), sort_keys=True).encode()
    return bytes(memoryview(encoded))  # orjson's buffer is far larger than its content.


def copied(value: T) -> T:
    """This is many times faster than `copy.deepcopy`. The keys come out sorted."""
    copy: T = loads(snapshot(value))
    return copy


def nests_deeper_than(value: Any, levels: int) -> bool:
    with suppress(orjson.JSONEncodeError):  # The indentation tells the same far faster than a walk.
        if b"\n" + b"  " * levels not in orjson.dumps(value, option=orjson.OPT_INDENT_2) and levels:
            return False
    layer = [value]
    for _ in range(levels + 1):
        if not (holders := [each for each in layer if isinstance(each, (dict, list))]):
            return False
        layer = [child for each in holders for child in (each.values() if isinstance(each, dict) else each)]
    return True


def _cut_text(data: bytes) -> bytes:
    kept: list[bytes] = []
    depth = start = 0
    for token in _STRING_OR_BRACKET.finditer(data):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == MAX_NESTING + 1:
                kept += data[start : token.start()], _TOO_DEEP
                start = len(data)
        elif token[0] in (b"]", b"}"):
            depth -= 1
            if depth == MAX_NESTING:
                start = token.end()
    return b"".join([*kept, data[start:]])


def _cut_value(value: Any, levels: int) -> Any:
    if not isinstance(value, dict | list):
        return value
    if levels == 0:
        return json.loads(_TOO_DEEP)
    if isinstance(value, list):
        return [_cut_value(item, levels - 1) for item in value]
    return {key: _cut_value(item, levels - 1) for key, item in value.items()}
