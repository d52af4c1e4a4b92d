"""Whether a release needs an upgrade. No I/O."""

import hashlib
from enum import Enum, auto
from typing import Any, NamedTuple

from watchkeeper.backends.helm.release.revision import Release
from watchkeeper.kube import codec
from watchkeeper.kube.objects import Obj


class Inputs(NamedTuple):
    """Digests of all that decides what a chart renders, `lookup` and chance aside."""

    chart: str
    values: str
    capabilities: str

    @classmethod
    def of(cls, chart: object, values: object, capabilities: object) -> "Inputs":
        digests = (hashlib.sha256(codec.snapshot(part)) for part in (chart, values, capabilities))
        return cls(*(digest.hexdigest()[:16] for digest in digests))

    @property
    def label(self) -> str:
        return "-".join(("v1", *self))


class Change(Enum):
    NONE = auto()
    VALUES = auto()
    CHART = auto()
    UNKNOWN = auto()  # The cluster changed, or somebody else made the release.


def change_since(label: str, inputs: Inputs) -> Change:
    version, *digests = label.split("-")
    if version != "v1" or len(digests) != len(inputs):
        return Change.UNKNOWN
    before = Inputs(*digests)
    if before.values != inputs.values:
        return Change.VALUES
    if before.chart != inputs.chart:
        return Change.CHART
    return Change.NONE if before == inputs else Change.UNKNOWN


def same_objects(one: Release, other: Release) -> bool:
    return one.manifest.is_whole and other.manifest.is_whole and _objects(one) == _objects(other)


def same_release(one: Release, other: Release) -> bool:
    def rest(release: Release) -> object:
        hooks = [(hook.events, hook.manifest.objects) for hook in release.hooks]
        versions = [release.chart["metadata"].get(key) for key in ("name", "version", "appVersion")]
        return hooks, release.notes, versions

    return same_objects(one, other) and rest(one) == rest(other)


def same_templates(one: Release, other: Release) -> bool:
    def source(release: Release) -> object:
        templates = {file["name"]: file["data"] for file in release.chart.get("templates") or ()}
        return templates, release.chart.get("values") or {}

    return source(one) == source(other)


def same_but_for_chance(stored: Release, first: Release, second: Release) -> bool:
    """Compare what two renderings agree on, which leaves out random passwords, certificates and times."""
    is_whole = all(release.manifest.is_whole for release in (stored, first, second))
    return is_whole and _agrees(_objects(stored), _objects(first), _objects(second))


def _agrees(stored: Any, first: Any, second: Any) -> bool:
    if first == second:
        return bool(stored == first)
    if all(isinstance(each, dict) for each in (stored, first, second)) and first.keys() == second.keys():
        return stored.keys() == first.keys() and all(
            _agrees(stored[key], first[key], second[key]) for key in first
        )
    if all(isinstance(each, list) for each in (stored, first, second)) and len(first) == len(second):
        return len(stored) == len(first) and all(map(_agrees, stored, first, second))
    return stored is not None


def _objects(release: Release) -> list[Obj]:
    return release.manifest.objects  # Helm sorts them by kind, and then by file.
