"""Shows the plan of a fleet to a person, or to a program."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import click

from watchkeeper.kube.objects import GVK, Obj, Ref, without
from watchkeeper.support.errors import abridged
from watchkeeper.support.terminal import printable
from watchkeeper.tools.plan import report
from watchkeeper.tools.plan.changes import Change, Plan
from watchkeeper.tools.plan.differences import Difference, inline
from watchkeeper.tools.plan.fleet.essence import CHECKSUM
from watchkeeper.tools.plan.fleet.grouping import Group
from watchkeeper.tools.plan.fleet.survey import FleetPlan

_NAMES_SHOWN = 5
_OLD_VALUES_SHOWN = 5
_SIMILAR_GROUPS_SHOWN = 10
_LONGEST_OLD_VALUE = 80
_OUTCOMES = {  # The words of a heading, those of the summary, and the colour.
    "failed": ("would fail", "to fail", "red"),
    "refused": ("would be refused", "to be refused", "red"),
    "waiting": ("would wait", "to wait", "yellow"),
    "changed": ("would change", "to change", None),
    "unchanged": ("would not change", "unchanged", None),
}
_NOT_RUN = {
    "paused": "paused",
    "deleting": "being deleted, so only a finalizer would run",
    "ranOnce": "past the one run of `runOnce`",
    "gone": "gone, or out of the selector, since the list was made",
}


def as_text(fleet: FleetPlan) -> str:
    lines = [printable(f"Plan for {_counted(_total(fleet), 'resource')} on {fleet.cluster}"), ""]
    for group, folded in _folded(fleet.groups):
        lines += [*_group_lines(group), *_folded_lines(folded)]
    not_run = [
        f"{len(refs)} {_NOT_RUN[reason]}: {', '.join(abridged(list(map(str, refs)), _NAMES_SHOWN))}"
        for reason, refs in fleet.not_run.items()
        if refs
    ]
    lines += report.section("Not run:", not_run, None)
    lines += report.section("Note:", fleet.notes, None)
    lines += report.section("Not planned:", fleet.failures, "red")
    return "\n".join([*lines, click.style(_summary_line(fleet), bold=True)])


def as_json(fleet: FleetPlan) -> Obj:
    groups = [
        {"outcome": each.outcome, "count": len(each.resources), "notReady": each.unready}
        | {"resources": [ref.as_json() for ref in each.resources]}
        | each.plan
        for each in fleet.groups
    ]
    return {
        "version": 1,
        "cluster": fleet.cluster,
        "groups": groups,
        "notRun": {reason: [ref.as_json() for ref in refs] for reason, refs in fleet.not_run.items()},
        "outcomes": _outcomes(fleet),
        "summary": _objects(fleet),
        "notes": fleet.notes,
        "failures": fleet.failures,
    }


@dataclass(frozen=True)
class _Shown(Difference):
    """A difference of a whole group, whose lines are worked out already."""

    shown: Sequence[str]

    def lines(self) -> list[str]:
        return list(self.shown)


def _folded(groups: list[Group]) -> Iterator[tuple[Group, list[Group]]]:
    """Yield each group to show, with those that are only counted after it.

    A value that each tenant has for itself makes a group of each. Of such groups, the smallest and the
    largest are shown. One that fails, waits or deletes always is.
    """
    similar: dict[object, list[int]] = {}
    for place, group in enumerate(groups):
        if group.outcome == "changed" and not group.deletes:
            outline = tuple(
                (each["action"], each["kind"], *(one["path"] for one in each["differences"]))
                for each in group.plan["changes"]
            )
            similar.setdefault((group.resources[0].gvk, outline), []).append(place)
    after = {places[-1]: places[_SIMILAR_GROUPS_SHOWN - 1 : -1] for places in similar.values()}
    hidden = {place for places in after.values() for place in places}
    for place, group in enumerate(groups):
        if place not in hidden:
            yield group, [groups[each] for each in after.get(place, ())]


def _folded_lines(groups: list[Group]) -> list[str]:
    if not groups:
        return []
    names = [_place(ref.as_json()) for group in groups for ref in group.resources]
    heading = f"{_counted(len(names), 'more resource')} would change like that, with other values or names"
    return [
        f"{click.style(heading, bold=True)}: {', '.join(abridged(names, _NAMES_SHOWN))}",
        "  --output json has each of their groups.",
        "",
    ]


def _group_lines(group: Group) -> Iterator[str]:
    words, _, colour = _OUTCOMES[group.outcome]
    count, kind = len(group.resources), group.resources[0].gvk.kind
    heading = f"{_counted(count, f'{kind} resource')} {words}"
    heading += ", with deletions" if group.deletes else ""
    heading += f" ({group.unready} not Ready now)" if group.unready else ""
    names = ", ".join(abridged([_place(ref.as_json()) for ref in group.resources], _NAMES_SHOWN))
    yield f"{click.style(heading, fg=colour, bold=True)}: {names}"
    yield ""
    yield from (line and f"  {line}" for line in report.body_lines(_as_plan(group)))


def _as_plan(group: Group) -> Plan:
    changes = [
        Change(
            ref=Ref(GVK.of(each), each["namespace"], each["name"]),
            before=None,
            differences=[_Shown(one["path"], None, None, _lines(one)) for one in each["differences"]],
            **without(each, "apiVersion", "kind", "namespace", "name", "differences"),
        )
        for each in group.plan["changes"]
    ]
    return Plan("", changes=changes, **without(group.plan, "changes"))


def _lines(difference: Obj) -> list[str]:
    path = difference["path"]
    if "lines" in difference:
        lines = difference["lines"]
        return [f"~ {path}:", *lines] if lines else [f"~ {path}: (a secret value changes)"]
    old, after = difference["before"], difference["after"]
    if len(old) == 1:
        if old[0]["value"] == after and after == CHECKSUM:
            return [f"~ {path}: (the checksum changes)"]
        return Difference(path, old[0]["value"], after).lines()
    if after is None:
        lines = [f"- {path}"]
    else:
        first, *rest = Difference(path, None, after).lines()
        lines = [f"~{first[1:]}", *rest]
    for each in old[:_OLD_VALUES_SHOWN]:
        value = "not set" if each["value"] is None else inline(each["value"])
        value = value if len(value) <= _LONGEST_OLD_VALUE else f"{value[:_LONGEST_OLD_VALUE]}..."
        place = _place(each["example"])
        where = place if each["count"] == 1 else f"{each['count']}, such as {place}"
        lines.append(f"    # was {value} in {where}")
    others = difference["otherBefore"] + sum(each["count"] for each in old[_OLD_VALUES_SHOWN:])
    return [*lines, f"    # had other values in {others} more"] if others else lines


def _place(resource: Obj) -> str:
    return "/".join(filter(None, (resource["namespace"], resource["name"])))


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _total(fleet: FleetPlan) -> int:
    return sum(_outcomes(fleet).values())


def _outcomes(fleet: FleetPlan) -> dict[str, int]:
    counts = dict.fromkeys(_OUTCOMES, 0)
    for group in fleet.groups:
        counts[group.outcome] += len(group.resources)
    return counts | {"notRun": sum(map(len, fleet.not_run.values()))}


def _objects(fleet: FleetPlan) -> dict[str, int]:
    counts = Counter(report.summary(Plan("")))
    for group in fleet.groups:
        for name, count in report.summary(_as_plan(group)).items():
            counts[name] += count * len(group.resources)
    return dict(counts)


def _summary_line(fleet: FleetPlan) -> str:
    counts, objects = _outcomes(fleet), _objects(fleet)
    words = {outcome: each[1] for outcome, each in _OUTCOMES.items()} | {"notRun": "not run"}
    if ways := sum(group.outcome == "changed" for group in fleet.groups):
        words["changed"] += f" in {_counted(ways, 'way')}"
    parts = [f"{count} {words[outcome]}" for outcome, count in counts.items() if count]
    line = f"Resources: {', '.join(parts)}." if parts else "No resources."
    if fleet.has_changes:
        actions = ("create", "update", "delete", *(["replace"] if objects["replace"] else []))
        line += f" Objects: {', '.join(f'{objects[action]} to {action}' for action in actions)}."
    unsure = [each for each in fleet.groups if each.plan["skipped"] or each.plan["refused"]]
    if count := sum(len(each.resources) for each in unsure):
        line += f" Tasks were skipped or calls refused for {_counted(count, 'resource')}."
    return f"{line} Incomplete." if fleet.has_failures else line
