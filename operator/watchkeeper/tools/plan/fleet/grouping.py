"""Sorts plans into groups of the same change, keeping one plan for each group. No I/O."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from watchkeeper.controller.decision import Ending
from watchkeeper.kube.objects import GVK, Obj, Ref
from watchkeeper.tools.plan.fleet.essence import Result, essence_of
from watchkeeper.tools.plan.fleet.patterns import Pattern

MOST_OLD_VALUES = 20


@dataclass
class OldValue:
    pattern: Pattern
    example: Ref
    count: int = 1


@dataclass
class OldValues:
    """What one field holds now in the resources of a group."""

    known: list[OldValue] = field(default_factory=list)
    others: int = 0  # The resources whose values came when there was no room for more.

    def add(self, pattern: Pattern, ref: Ref) -> None:
        if same := next((each for each in self.known if each.pattern.fits(pattern)), None):
            same.pattern.absorb(pattern)
            same.count, same.example = same.count + 1, min(same.example, ref)
        elif len(self.known) < MOST_OLD_VALUES:
            self.known.append(OldValue(pattern, ref))
        else:
            self.others += 1

    def as_json(self) -> Obj:
        known = sorted(self.known, key=lambda each: (-each.count, each.example))
        values = [
            {"value": each.pattern.common(), "count": each.count, "example": each.example.as_json()}
            for each in known
        ]
        return {"before": values, "otherBefore": self.others}


@dataclass(frozen=True)
class Group:
    ending: Ending
    resources: list[Ref]
    unready: int  # How many of them have Ready False already.
    plan: Obj  # The essence that they share, with the old values of each difference.

    @property
    def outcome(self) -> str:
        if self.ending in (Ending.DONE, Ending.DONE_FOR_NOW):
            return "changed" if self.plan["changes"] else "unchanged"
        return self.ending.name.lower()

    @property
    def deletes(self) -> bool:
        return any(change["action"] in ("delete", "replace") for change in self.plan["changes"])


@dataclass
class _Gathering:
    ending: Ending
    pattern: Pattern
    old_values: list[OldValues]
    resources: list[Ref] = field(default_factory=list)
    unready: int = 0

    def group(self) -> Group:
        plan = self.pattern.common()
        for difference, values in zip(_with_old_values(plan), self.old_values, strict=True):
            difference |= values.as_json()
        return Group(self.ending, sorted(self.resources), self.unready, plan)


class Grouping:
    def __init__(self) -> None:
        self._by_shape: dict[tuple[GVK, Ending, bytes], list[_Gathering]] = {}

    def add(self, result: Result) -> None:
        essence, old_values = essence_of(result)
        gathering = self._gathering_for(result, Pattern(essence, result.identity), old_values)
        gathering.resources.append(result.ref)
        gathering.unready += result.is_unready
        for values, value in zip(gathering.old_values, old_values, strict=True):
            values.add(Pattern(value, result.identity), result.ref)

    def groups(self) -> list[Group]:
        """Failures come first, then deletions, waits and other changes. Among equals the smallest leads."""
        return sorted((each.group() for alike in self._by_shape.values() for each in alike), key=_rank)

    def _gathering_for(self, result: Result, pattern: Pattern, old_values: list[Any]) -> _Gathering:
        alike, place = self._by_shape.setdefault((result.ref.gvk, result.ending, pattern.shape), []), 0
        for gathering in alike:
            # Thousands of groups mostly differ in one word, so the last that differed is tried first.
            if (conflict := gathering.pattern.conflict(pattern, place)) is None:
                gathering.pattern.absorb(pattern)
                return gathering
            place = conflict
        alike.append(_Gathering(result.ending, pattern, [OldValues() for _ in old_values]))
        return alike[-1]


def _with_old_values(plan: Obj) -> Iterator[Obj]:
    return (each for change in plan["changes"] for each in change["differences"] if "lines" not in each)


def _rank(group: Group) -> tuple[object, ...]:
    outcome = group.outcome
    urgent = (outcome == "failed", outcome == "refused", group.deletes, outcome == "waiting")
    return *(not each for each in urgent), outcome == "unchanged", len(group.resources), group.resources[0]
