"""Turns the `extra=` of a call to the `logging` module into fields of our log."""

import logging
from collections.abc import Callable, Container, Mapping
from datetime import date
from typing import Any

_OF_EVERY_RECORD = {*vars(logging.makeLogRecord({})), "message", "asctime"}
# These are ours even in a line that lacks them, so that a query for one finds only what we wrote.
_OURS = {"level", "ts", "logger", "msg", "stacktrace", "exception", "kind", "namespace", "name", "job"}
_DEEPEST = 20


def extras_of(record: logging.LogRecord) -> dict[Any, Any]:
    return {key: value for key, value in vars(record).items() if key not in _OF_EVERY_RECORD}


def as_fields(extras: Mapping[Any, Any], taken: Container[str], mask: Callable[[str], str]) -> dict[str, Any]:
    """Return masked JSON data. A name that is ours or `taken` gets the prefix `extra_`."""
    fields: dict[str, Any] = {}
    for key, value in extras.items():
        name = mask(text_of(key))
        while name in _OURS or name in taken or name in fields:
            name = f"extra_{name}"
        fields[name] = _data(value, mask, ())
    return fields


def text_of(value: object) -> str:
    try:
        return str(value).encode(errors="replace").decode()
    except Exception:
        return f"<unprintable {type(value).__name__}>"


def _data(value: Any, mask: Callable[[str], str], parents: tuple[int, ...]) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Mapping | list | tuple | set | frozenset):
        if id(value) in parents or len(parents) >= _DEEPEST:
            return "..."
        inside = (*parents, id(value))
        try:
            if isinstance(value, Mapping):
                return {mask(text_of(key)): _data(item, mask, inside) for key, item in value.items()}
            return [_data(item, mask, inside) for item in value]
        except Exception:  # Another thread may be changing it.
            return f"<unprintable {type(value).__name__}>"
    text = value.isoformat() if isinstance(value, date) else text_of(value)
    masked = mask(text)
    is_number = type(value) is float or (type(value) is int and abs(value) < 1 << 63)
    return value if is_number and masked == text else masked
