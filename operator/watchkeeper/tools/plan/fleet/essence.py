"""The part of a plan that decides whether two resources get the same change. No I/O.

A plan is masked before it comes here, so neither a group nor its size depends on a Secret's value.
"""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from watchkeeper.controller.decision import Ending
from watchkeeper.kube.helm_marks import is_release_record
from watchkeeper.kube.objects import Obj, Ref
from watchkeeper.tools.plan.changes import UNKNOWN, Change, Plan
from watchkeeper.tools.plan.differences import Difference, field_path
from watchkeeper.tools.plan.fleet.patterns import NAME, Identity, Pattern

CHECKSUM, NOW, REVISION = "<checksum>", "<now>", "<revision>"

_CHECKSUM_FIELD = re.compile(r"\bannotations[.\[].*(checksum|hash)", re.IGNORECASE)
_DIGEST = re.compile(r"[0-9a-f]{32,}")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")
_ROUNDING = timedelta(seconds=1)
_ACTIONS = ("delete", "replace", "create", "update", "temporary")


@dataclass(frozen=True)
class Result:
    """The plan of one resource."""

    ref: Ref
    uid: str
    ending: Ending
    plan: Plan
    ran_between: tuple[datetime, datetime]
    is_unready: bool = False  # Its Ready is False already.

    @property
    def identity(self) -> Identity:
        return Identity(self.ref.name, self.ref.namespace, self.uid)


def essence_of(result: Result) -> tuple[Obj, list[Any]]:
    """Return what must be alike, and what need not be: the old value of each difference, in their order."""
    plan = result.plan
    found = [_of_change(change, result) for change in _without_bookkeeping(plan.changes)]
    found.sort(key=lambda each: _place(each[0], result))  # Helm and handlers may write in parallel.
    essence = {
        "changes": [change for change, _ in found],
        "skipped": plan.skipped,
        "refused": plan.refused,
        "notes": plan.notes,
        "failures": [each.removeprefix(f"{result.ref}: ") for each in plan.failures],
    }
    return essence, [value for _, old_values in found for value in old_values]


def _without_bookkeeping(changes: list[Change]) -> list[Change]:
    """Keep a release's new record, or else one that goes. The rest depends on its age, and is no change."""
    records: dict[tuple[str, str], Change] = {}
    for change in filter(_is_record, changes):
        release = change.ref.namespace, _name_of(change)
        if change.action == "create" or (change.action != "update" and release not in records):
            records[release] = change
    return [*(each for each in changes if not _is_record(each)), *records.values()]


def _is_record(change: Change) -> bool:
    return is_release_record(change.after or change.before or {})


def _name_of(change: Change) -> str:
    if _is_record(change):
        return re.sub(r"\d+$", REVISION, change.ref.name)
    return UNKNOWN if change.after and change.after["metadata"].get("name") == UNKNOWN else change.ref.name


def _of_change(change: Change, result: Result) -> tuple[Obj, list[Any]]:
    after, differences = None, sorted(change.differences, key=lambda each: each.path)
    if _is_record(change):
        record = change.after or change.before or {}
        after, differences = {key: record[key] for key in ("kind", "type")}, []
    elif not change.before:
        after = _steady("", change.after, result)
    essence = {"action": change.action} | change.ref._replace(name=_name_of(change)).as_json()
    essence |= {"after": after, "differences": [_of_difference(each, result) for each in differences]}
    essence |= {key: getattr(change, key) for key in ("step", "task", "unverified", "pruned")}
    return essence, [_steady(each.path, each.before, result) for each in differences if not each.is_edit]


def _of_difference(difference: Difference, result: Result) -> Obj:
    path = difference.path
    if not difference.is_edit:
        return {"path": path, "after": _steady(path, difference.after, result)}
    # The lines that stay are the tenant's own.
    steady = Difference(
        path, *(_steady(path, each, result) for each in (difference.before, difference.after))
    )
    return {"path": path, "lines": steady.edited_lines(context=0)}


def _steady(path: str, value: Any, result: Result) -> Any:
    """Put a mark in place of what follows from other data, or from when the plan was made."""
    if isinstance(value, dict):
        return {key: _steady(field_path(path, key), item, result) for key, item in value.items()}
    if isinstance(value, list):
        return [_steady(path, item, result) for item in value]
    if not isinstance(value, str):
        return value
    if _DIGEST.fullmatch(value) and _CHECKSUM_FIELD.search(path):
        return CHECKSUM
    return _TIME.sub(lambda found: NOW if _is_during(found[0], *result.ran_between) else found[0], value)


def _is_during(text: str, start: datetime, end: datetime) -> bool:
    try:
        return start - _ROUNDING <= datetime.fromisoformat(text) <= end
    except ValueError:
        return False


def _place(change: Obj, result: Result) -> tuple[object, ...]:
    """Order changes in a way that depends as little as it can on the resource's name."""
    own = rf"(?<![a-z0-9]){re.escape(result.ref.name)}(?![a-z0-9])"
    shape = Pattern(change, Identity("", "", "")).shape
    is_elsewhere = change["namespace"] != result.ref.namespace
    name = re.sub(own, NAME, change["name"], count=1)
    steady = _ACTIONS.index(change["action"]), change["kind"], name.count("-"), shape
    return *steady, name, is_elsewhere, change["namespace"]
