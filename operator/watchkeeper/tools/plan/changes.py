"""The result of a plan, with every Secret value masked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import orjson

from watchkeeper.controller.execution import PRUNING
from watchkeeper.kube.objects import Obj, Ref, without
from watchkeeper.proxy.ledger import Ledger
from watchkeeper.proxy.masking import Masker
from watchkeeper.tools.plan.differences import (
    Difference,
    content_of,
    differences,
    learn_secrets,
    masked_object,
)
from watchkeeper.tools.plan.state import Planned

Action = Literal["create", "update", "replace", "delete", "temporary"]
UNKNOWN = "(known after apply)"


@dataclass(frozen=True)
class Change:
    action: Action
    ref: Ref
    before: Obj | None
    after: Obj | None  # For a temporary object, this is its state before it is deleted.
    differences: Sequence[Difference]
    task: str
    unverified: str
    pruned: bool
    step: str = ""


@dataclass
class Plan:
    cluster: str
    resources: list[Ref] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def changes_in(planned: Iterable[Planned], ledgers: Sequence[Ledger], mask: Masker) -> list[Change]:
    entries = [each for each in planned if each.latest["kind"] != "Event"]
    for each in entries:  # Learn all Secrets first, since an object may quote a later one.
        learn_secrets(each.live or {}, mask)
        learn_secrets(each.latest, mask)
    made_up = [each.latest["metadata"]["uid"] for each in entries if each.is_new]
    makers = {
        ref: (entry.step, entry.task)
        for ledger in ledgers
        for ref, entry in ledger.objects.items()
        if entry.step or entry.task
    }

    changes = []
    for each in entries:
        ref, action = Ref.of(each.latest), _action(each)
        after = None if action == "delete" else _without_guesses(each, made_up)
        before = without(each.live, "status") if each.live and action == "replace" else each.live
        found = differences(before, after, mask) if before and after else []
        if found or action != "update":
            before, after = (obj and masked_object(obj, mask) for obj in (before, after))
            step, task = makers.get(ref, ("", ""))
            pruned = task == PRUNING
            task = "" if pruned else mask(task)
            changes.append(Change(action, ref, before, after, found, task, each.unverified, pruned, step))
    return changes


def _action(planned: Planned) -> Action:
    if planned.deleted:
        return "delete" if planned.live else "temporary"
    if planned.is_new:
        return "replace" if planned.live else "create"
    return "update"


def _without_guesses(planned: Planned, made_up_uids: list[str]) -> Obj:
    """A dry run invents UIDs, names and addresses that the real write won't repeat."""
    text = orjson.dumps(content_of(planned.latest), option=orjson.OPT_NON_STR_KEYS)
    for uid in made_up_uids:
        text = text.replace(uid.encode(), UNKNOWN.encode())
    obj: Obj = orjson.loads(text)
    if planned.written is None:
        return obj
    if not planned.written["metadata"].get("name"):
        obj["metadata"]["name"] = UNKNOWN
    if (obj["apiVersion"], obj["kind"]) == ("v1", "Service"):
        spec, asked = obj.get("spec") or {}, planned.written.get("spec") or {}
        _hide_unasked(spec, asked, "clusterIP", "healthCheckNodePort")
        if spec.get("clusterIP") == UNKNOWN:
            spec.pop("clusterIPs", None)
        for port, asked_port in zip(spec.get("ports") or (), asked.get("ports") or (), strict=False):
            _hide_unasked(port, asked_port, "nodePort")
    return without(obj, "status")


def _hide_unasked(fields: Obj, asked: Obj, *keys: str) -> None:
    fields.update({key: UNKNOWN for key in keys if key in fields and not asked.get(key)})
