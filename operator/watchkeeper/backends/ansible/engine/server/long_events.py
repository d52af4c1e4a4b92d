"""Cuts what is too long out of an event, so that the operator's process never holds it."""

import json
from typing import Any

from ..launch import CUT_MARK, Event

MAX_PRINTED = 1_000_000  # Characters of one event's `stdout`.
MAX_DATA = 700_000  # Characters of its data, as JSON, unless MAX_EVENT_RES says otherwise.
_MAX_FIELD = 100_000


def cut_text(text: str, limit: int = MAX_PRINTED) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]}{CUT_MARK}{text[-(limit // 2) :]}"


def cut_data(event: Event, limit: int) -> Event:
    """Of data that is too long, keep the short fields and the two ends of long texts, such as `stderr`."""
    data = event.get("event_data") or {}
    if len(json.dumps(data, ensure_ascii=False)) <= limit:
        return event
    result = {"res": _short_fields(data.pop("res"))} if isinstance(data.get("res"), dict) else {}
    return event | {"event_data": _short_fields(data) | result}


def _short_fields(fields: dict[str, Any]) -> dict[str, Any]:
    kept, room = {}, MAX_DATA
    for name, value in fields.items():
        size = len(json.dumps([name, value], ensure_ascii=False))
        if isinstance(value, str) and size > _MAX_FIELD:
            value, size = cut_text(value, _MAX_FIELD), _MAX_FIELD
        if size <= min(room, _MAX_FIELD):
            kept[name] = value
            room -= size
    return kept
