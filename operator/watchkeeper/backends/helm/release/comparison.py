"""Decides whether a deployed release needs an upgrade. It does no I/O."""

import hashlib
from collections.abc import Iterable
from enum import Enum, auto
from typing import Any, NamedTuple

from watchkeeper.backends.helm.release.revision import Release
from watchkeeper.kube import codec
from watchkeeper.kube.objects import Ref


class Inputs(NamedTuple):
    """Digests of all that decides what a chart renders, apart from `lookup` and random functions."""

    chart: str
    values: str
    capabilities: str

    @classmethod
    def of(cls, chart: object, values: object, capabilities: object) -> "Inputs":
        return cls(*map(_digest, (chart, values, capabilities)))

    def with_capabilities(self, capabilities: object) -> "Inputs":
        return self._replace(capabilities=_digest(capabilities))

    @property
    def label(self) -> str:
        return "-".join(("v1", *self))


def _digest(part: object) -> str:
    return hashlib.sha256(codec.snapshot(part)).hexdigest()[:16]


class Change(Enum):
    NONE = auto()
    VALUES = auto()
    CHART = auto()
    UNKNOWN = auto()  # The cluster changed, or somebody else made the release.


class Check(Enum):
    """The cheapest test that can show that a release is up to date."""

    NONE = auto()  # It is up to date.
    REREAD_LOOKUPS = auto()
    LEARN_LOOKUPS = auto()  # The revision has no record of what the chart looks up.
    RENDER = auto()
    UPGRADE = auto()  # No test can.


class Rendering(Enum):
    """How a new rendering compares with the deployed revision."""

    SAME = auto()
    DIFFERENT = auto()
    OMITS_LOOKED_UP = auto()  # An upgrade would delete an object only because that object exists.
    MAYBE_RANDOM = auto()  # A second rendering shows whether only random values differ.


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


def check_for(change: Change, *, always_renders: bool, looks_up: bool, lookups_recorded: bool) -> Check:
    if change is Change.VALUES:
        return Check.UPGRADE
    if change is not Change.NONE or always_renders:
        return Check.RENDER
    if not looks_up:
        return Check.NONE
    return Check.REREAD_LOOKUPS if lookups_recorded else Check.LEARN_LOOKUPS


def compare(change: Change, stored: Release, rendered: Release, looked_up: Iterable[Ref]) -> Rendering:
    if change is Change.CHART:
        return Rendering.SAME if _same_release(stored, rendered) else Rendering.DIFFERENT
    if _same_objects(stored, rendered):
        return Rendering.SAME
    if change is Change.NONE and omitted(stored, rendered, looked_up):
        return Rendering.OMITS_LOOKED_UP
    return Rendering.MAYBE_RANDOM if _same_templates(stored, rendered) else Rendering.DIFFERENT


def omitted(stored: Release, rendered: Release, looked_up: Iterable[Ref]) -> Ref | None:
    return next((ref for ref in looked_up if stored.find(ref) and not rendered.find(ref)), None)


def _same_objects(one: Release, other: Release) -> bool:
    # The order is stable, since Helm sorts objects by kind and then by file.
    are_parsed = one.manifest.is_parsed and other.manifest.is_parsed
    return are_parsed and one.manifest.objects == other.manifest.objects


def _same_release(one: Release, other: Release) -> bool:
    def rest(release: Release) -> object:
        hooks = [(hook.events, hook.manifest.objects) for hook in release.hooks]
        versions = [release.chart["metadata"].get(key) for key in ("name", "version", "appVersion")]
        return hooks, release.notes, versions

    return _same_objects(one, other) and rest(one) == rest(other)


def _same_templates(one: Release, other: Release) -> bool:
    def source(release: Release) -> object:
        templates = {file["name"]: file["data"] for file in release.chart.get("templates") or ()}
        return templates, release.chart.get("values") or {}

    return source(one) == source(other)


def same_except_random(stored: Release, first: Release, second: Release) -> bool:
    """Compare what two renderings agree on, which leaves out random passwords, certificates and times."""
    manifests = [release.manifest for release in (stored, first, second)]
    return all(each.is_parsed for each in manifests) and _agrees(*(each.objects for each in manifests))


def _agrees(stored: Any, first: Any, second: Any) -> bool:
    if first == second:
        return bool(stored == first)
    if all(isinstance(each, dict) for each in (stored, first, second)) and first.keys() == second.keys():
        agreements = (_agrees(stored[key], first[key], second[key]) for key in first)
        return stored.keys() == first.keys() and all(agreements)
    if all(isinstance(each, list) for each in (stored, first, second)) and len(first) == len(second):
        return len(stored) == len(first) and all(map(_agrees, stored, first, second))
    return stored is not None
