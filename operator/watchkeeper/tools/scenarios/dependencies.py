"""The order of samples, from the annotation by which kpt and Config Sync order objects."""

from collections.abc import Sequence
from typing import NamedTuple

from watchkeeper.kube.objects import Obj, annotations

DEPENDS_ON = "config.kubernetes.io/depends-on"


class Order(NamedTuple):
    waves: list[list[Obj]]  # Each is applied once the one before has run.
    unplaced: list[tuple[Obj, str]]  # What depends on something that never comes, with the reason.


def name_of(obj: Obj) -> str:
    return f"{obj['kind']}/{obj['metadata'].get('name', '')}"


def dependencies_of(obj: Obj) -> list[str]:
    """Return each as KIND/NAME. What stands before that doesn't count, since tests choose the namespace."""
    listed = str(annotations(obj).get(DEPENDS_ON) or "").split(",")
    return ["/".join(each.strip().split("/")[-2:]) for each in listed if each.strip()]


def in_order(objects: Sequence[Obj]) -> Order:
    waves: list[list[Obj]] = []
    placed: set[str] = set()
    rest = list(objects)
    while wave := [obj for obj in rest if placed.issuperset(dependencies_of(obj))]:
        waves.append(wave)
        placed.update(map(name_of, wave))
        rest = [obj for obj in rest if obj not in wave]
    return Order(waves, [(obj, _why_unplaced(obj, placed, objects)) for obj in rest])


def _why_unplaced(obj: Obj, placed: set[str], objects: Sequence[Obj]) -> str:
    name = next(each for each in dependencies_of(obj) if each not in placed)
    start, names = f"Its annotation {DEPENDS_ON} names {name}", list(map(name_of, objects))
    if name in names:
        return f"{start}, whose own dependencies form a circle or are missing."
    return (
        f"{start}. Write GROUP/KIND/NAME for one of the samples that are applied with it: {', '.join(names)}."
    )
