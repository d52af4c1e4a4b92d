"""Masks what a run writes for people to read: conditions and Events. No I/O."""

from typing import Any

from watchkeeper.kube.transport import JSON_PATCH, Request
from watchkeeper.proxy import bodies
from watchkeeper.proxy.masking import Masker
from watchkeeper.proxy.target import Target

_EVENT_TEXTS = ("message", "note", "reason", "action")
# Programs match on these, and schemas would refuse the mask's characters in them.
_CONDITION_KEYS = ("type", "status", "reason")


def masked_report(request: Request, target: Target, mask: Masker) -> Request:
    """Return the request itself unless a condition or an Event in it holds a Secret's value."""
    is_event = target.plural == "events" and target.group in ("", "events.k8s.io")
    if mask.is_empty or not request.body or not (is_event or b"conditions" in request.body):
        return request

    def masked(value: Any, path: tuple[str, ...]) -> Any:
        if is_event:
            is_text, leads_to_text = len(path) == 1 and path[0] in _EVENT_TEXTS, not path
        else:
            leads_to_text = path[:2] == ("status", "conditions")[: len(path)] and len(path) <= 3
            is_text = path[:2] == ("status", "conditions") and len(path) > 3 and not _is_key(path[3])
        if is_text:
            return mask.deep(value)
        if leads_to_text and isinstance(value, dict):
            return {key: masked(item, (*path, str(key))) for key, item in value.items()}
        if leads_to_text and isinstance(value, list):
            return [masked(item, (*path, "-")) for item in value]
        return value

    def masked_step(step: Any) -> Any:
        if not isinstance(step, dict) or "value" not in step:
            return step
        return step | {"value": masked(step["value"], tuple(str(step.get("path")).split("/")[1:]))}

    content = bodies.decode(request.body, request.media_type)
    is_steps = request.media_type == JSON_PATCH and isinstance(content, list)
    hidden: Any = list(map(masked_step, content)) if is_steps else masked(content, ())
    if hidden == content:
        return request
    return request._replace(body=bodies.encode(hidden, request.body, request.media_type))


def _is_key(field: str) -> bool:
    return field in _CONDITION_KEYS or field.endswith("Time")
