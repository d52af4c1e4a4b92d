"""Compares what there is with what a scenario expects."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from watchkeeper.controller.status.conditions import Status
from watchkeeper.kube.objects import GVK, SECRET, Obj
from watchkeeper.project.pod_rules import is_like
from watchkeeper.proxy.masking import Masker
from watchkeeper.tools.plan.differences import field_path, inline, learn_secrets, masked_value


def unmet_fields(obj: Obj, wanted: Obj, mask: Masker) -> list[str]:
    learn_secrets(obj, mask)
    if GVK.of(obj) == SECRET:
        obj = obj | {"stringData": dict(_decoded(obj.get("data") or {}))}

    def shown(path: str, value: Any) -> str:
        return "nothing" if value is None else inline(masked_value(obj, path, value, mask))

    return [
        f"{path}: expected {shown(path, expected)}, found {shown(path, found)}"
        for path, expected, found in _mismatches("", wanted, obj)
    ]


def unmet_conditions(obj: Obj, wanted: Mapping[str, Mapping[str, str]]) -> list[str]:
    """A condition counts only if it is about the current generation, as far as the status tells."""
    status, faults = Status.of(obj), []
    for type_, fields in wanted.items():
        found = status.condition(type_)
        if found is None:
            present = ", ".join(str(each.get("type")) for each in status.conditions) or "none"
            faults.append(f"condition {type_}: it is missing (the conditions are: {present})")
            continue
        observed = found.get("observedGeneration", status.fields.get("observedGeneration"))
        if observed not in (None, status.generation) and status.generation is not None:
            faults.append(f"condition {type_}: it is about generation {observed}, not {status.generation}")
        for key, text in fields.items():
            value = str(found.get(key, ""))
            if text not in value if key == "message" else text != value:
                expected = f"a message with {inline(text)}" if key == "message" else f"{key} {text}"
                state = ", ".join(f"{name} {found[name]}" for name in ("status", "reason") if name in found)
                message = f": {found['message']}" if found.get("message") else ""
                faults.append(f"condition {type_}: expected {expected}, found {state}{message}")
                break
    return faults


def is_like_event(event: Obj, wanted: Mapping[str, str]) -> bool:
    return all(
        text in event.get(key, "") if key == "message" else text == event.get(key)
        for key, text in wanted.items()
    )


def unmet_commands(sent: Sequence[str], patterns: Sequence[str], count: int | None) -> str:
    """The patterns must match in their order, with anything in between. Return the first fault, if any."""
    later = iter(sent)
    for pattern in patterns:
        found = sum(is_like(command, pattern) for command in sent)
        if count not in (None, found):
            return f"Expected {count} of the command {inline(pattern)}, found {found}"
        if count != 0 and not any(is_like(command, pattern) for command in later):
            return f"Expected the command {inline(pattern)}{' after the one before it' if found else ''}"
    return ""


def _mismatches(path: str, wanted: Any, found: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(wanted, dict) and (isinstance(found, dict) or (found is None and wanted)):
        for key, value in wanted.items():
            yield from _mismatches(field_path(path, key), value, (found or {}).get(key))
    elif isinstance(wanted, list) and wanted and isinstance(found, list) and found:
        for item in wanted:
            if isinstance(item, dict):
                yield from _nearest_item(path, item, found)
            elif all(any(_mismatches(path, item, each)) for each in found):
                yield path, wanted, found
                return
    elif wanted == [] and found is None:  # The API leaves an empty list out.
        return
    elif wanted != found or isinstance(wanted, bool) != isinstance(found, bool):
        yield path, wanted, found


def _nearest_item(path: str, wanted: Obj, items: list[Any]) -> list[tuple[str, Any, Any]]:
    """If no item matches, return how the one of the same name, or else the closest, differs."""
    named = [
        (wanted["name"], item)
        for item in items
        if "name" in wanted and isinstance(item, dict) and item.get("name") == wanted["name"]
    ]
    candidates = named or list(enumerate(items))
    return min((list(_mismatches(f"{path}[{label}]", wanted, item)) for label, item in candidates), key=len)


def _decoded(data: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for key, encoded in data.items():
        with suppress(ValueError):
            yield key, base64.b64decode(encoded).decode()
