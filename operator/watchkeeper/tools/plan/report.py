"""Shows a plan to a person, or to a program."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict

import click

from watchkeeper.kube.helm_marks import is_release_record
from watchkeeper.kube.objects import Obj, without
from watchkeeper.kube.yaml.writing import dump
from watchkeeper.support.terminal import coloured_by_sign, printable
from watchkeeper.tools.plan.changes import Action, Change, Plan

_HEADINGS: dict[Action, tuple[str, str]] = {
    "create": ("+", "will be created"),
    "update": ("~", "will be updated"),
    "replace": ("-/+", "will be deleted and created anew"),
    "delete": ("-", "will be deleted"),
    "temporary": ("+/-", "will be created and deleted again"),
}


def as_text(plan: Plan) -> str:
    heading = printable(f"Plan for {', '.join(map(str, plan.resources))} on {plan.cluster}")
    return "\n".join([heading, "", *body_lines(plan), click.style(_summary_line(plan), bold=True)])


def body_lines(plan: Plan) -> list[str]:
    lines = []
    for change in plan.changes:
        lines += [*_change_lines(change), ""]
    lines += section("Skipped, since they are not known to be harmless:", plan.skipped, "yellow")
    lines += section("Refused, since they have no dry run:", plan.refused, "yellow")
    lines += section("Note:", plan.notes, None)
    lines += section("The run failed, so the plan stops there:", plan.failures, "red")
    return lines


def as_json(plan: Plan) -> Obj:
    changes = [
        {"action": each.action} | each.ref.as_json() | without(asdict(each), "ref") for each in plan.changes
    ]
    return {
        "version": 1,
        "cluster": plan.cluster,
        "resources": [ref.as_json() for ref in plan.resources],
        "changes": changes,
        "summary": summary(plan),
        "skipped": plan.skipped,
        "refused": plan.refused,
        "notes": plan.notes,
        "failures": plan.failures,
    }


def _change_lines(change: Change) -> Iterator[str]:
    sign, fate = _HEADINGS[change.action]
    heading = f"{sign} {change.ref} {'will be pruned' if change.pruned else fate}"
    yield click.style(coloured_by_sign(heading), bold=True)
    if change.step:
        yield f"    # step: {change.step}"
    if change.task:
        yield printable(f"    # task: {change.task}")
    if change.unverified:
        yield click.style(printable(f"    # unverified: {change.unverified}"), fg="yellow")
    if is_release_record(change.after or change.before or {}):
        yield "    # Helm's record of the release"
    elif change.after and not change.before:
        yield from (f"    {coloured_by_sign(f'+ {line}')}" for line in dump(change.after).splitlines())
    else:
        yield from (f"    {coloured_by_sign(line)}" for each in change.differences for line in each.lines())


def section(title: str, items: Sequence[str], colour: str | None) -> list[str]:
    lines = [printable(f"  {line}") for item in items for line in item.splitlines()]
    return [click.style(title, fg=colour), *lines, ""] if items else []


def summary(plan: Plan) -> dict[str, int]:
    counts = Counter(change.action for change in plan.changes)
    unverified = sum(bool(change.unverified) for change in plan.changes)
    return {str(action): counts[action] for action in _HEADINGS} | {"unverified": unverified}


def _summary_line(plan: Plan) -> str:
    counts = summary(plan) | {"skipped": len(plan.skipped), "refused": len(plan.refused)}
    parts = [f"{counts[action]} to {action}" for action in ("create", "update", "delete")]
    parts += [f"{counts['replace']} to replace"] if counts["replace"] else []
    line = f"Plan: {', '.join(parts)}." if plan.changes else "No changes."
    doubts = [
        f"{counts[name]} {name}" for name in ("temporary", "unverified", "skipped", "refused") if counts[name]
    ]
    line += f" {', '.join(doubts)}." if doubts else ""
    return f"{line} Incomplete." if plan.failures else line
