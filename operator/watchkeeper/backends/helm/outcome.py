"""How a run ended, and the status for it: helm-operator's, and a release for each step."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from watchkeeper.backends.helm import names
from watchkeeper.backends.helm.declaration import namespace_problem
from watchkeeper.backends.helm.names import ReleaseId
from watchkeeper.backends.helm.release.revision import Release
from watchkeeper.controller.executor import Outcome
from watchkeeper.controller.status.conditions import Status
from watchkeeper.kube.objects import Obj, Ref
from watchkeeper.proxy.masking import Masker

UNINSTALL_WAITS = "Waiting until all resources are deleted."
_UNINSTALLED = "UninstallSuccessful"
_FIRST, _BY_STEP = "deployedRelease", "releases"
_MOST_REPORTED = 32  # Each may cost a call, and whoever can edit the status can list more.


class Failed(StrEnum):
    INSTALL = "InstallError"
    UPGRADE = "UpgradeError"
    UNINSTALL = "UninstallError"
    RECONCILE = "ReconcileError"
    UNHEALTHY = "UnhealthyRelease"


@dataclass(frozen=True, slots=True)
class Summary:
    """What the status says of a deployed release, masked."""

    id: ReleaseId
    facts: Obj  # They are also the step's output.
    notes: str
    manifest: str
    identities: str  # The manifest with only the names of its objects, if the release is a step's.

    @classmethod
    def of(cls, release: Release, mask: Masker, *, is_step: bool) -> "Summary":
        chart = release.chart["metadata"]
        facts = release.id._asdict() | {"revision": release.revision, "chart": release.chart_name}
        facts |= {"chartVersion": chart.get("version") or "", "appVersion": chart.get("appVersion") or ""}
        identities = release.manifest.identities() if is_step else ""
        return cls(release.id, facts, mask(release.notes), release.manifest.shown(mask), identities)


@dataclass
class ReleaseOutcome(Outcome):
    failed: Failed = Failed.RECONCILE
    deployed: Summary | None = None
    uninstalled: bool = False
    has_leftovers: bool = False  # It is uninstalled, but some of its objects are still going.


def reported_releases(resource: Obj) -> dict[ReleaseId, Obj]:
    """Return what the status says of each release. It can be forged, so it only nominates them."""
    fields, home = Status.of(resource).fields, names.namespace_of(Ref.of(resource))
    found: dict[ReleaseId, Obj] = {}
    for report in (*list(_of_steps(fields).values())[:_MOST_REPORTED], fields.get(_FIRST)):
        if isinstance(report, dict) and isinstance(name := report.get("name"), str):
            namespace = report.get("namespace") or home
            if not namespace_problem(namespace):
                found[ReleaseId(name, namespace)] = found.get(ReleaseId(name, namespace), {}) | report
    return found


def reports_steps(resource: Obj) -> bool:
    return bool(_of_steps(Status.of(resource).fields))


def is_uninstalled(resource: Obj, release: ReleaseId) -> bool:
    if reports_steps(resource):
        return reported_releases(resource).get(release, {}).get("uninstalled") is True
    return (Status.of(resource).condition("Deployed") or {}).get("reason") == _UNINSTALLED


def mark_initialized(status: Status) -> None:
    status.set_condition("Initialized", "True", None, None)


def mark_outcome(status: Status, outcome: ReleaseOutcome, step: str = "", *, is_first: bool = True) -> None:
    """`is_first` is for the entry's first chart, whose release also stands where helm-operator has it."""
    mark_initialized(status)
    fields, by_step = status.fields, dict(_of_steps(status.fields))
    if release := outcome.deployed:
        reason = "InstallSuccessful" if release.facts["revision"] == 1 else "UpgradeSuccessful"
        if is_first:
            status.set_condition("Deployed", "True", reason, release.notes or None)
            fields[_FIRST] = release.facts | {"manifest": release.manifest}
        by_step[step] = release.facts | {"manifest": release.identities}
    if outcome.uninstalled:
        status.set_condition(
            "Deployed", "False", _UNINSTALLED, UNINSTALL_WAITS if outcome.has_leftovers else None
        )
        if isinstance(report := by_step.pop(step, None), dict) and outcome.has_leftovers:
            by_step[step] = report | {"uninstalled": True}
        if is_first and not outcome.has_leftovers:
            fields.pop(_FIRST, None)
    if step:
        _put_steps(fields, by_step)
    failing = "Irreconcilable" if outcome.failed is Failed.RECONCILE else "ReleaseFailed"
    for type_ in ("Irreconcilable", "ReleaseFailed"):
        if type_ == failing and outcome.failure is not None:
            status.set_condition(type_, "True", outcome.failed.value, outcome.failure)
        else:
            status.remove_condition(type_)


def mark_swept(status: Status, steps: Collection[str]) -> None:
    """Take out what the status says of charts other than these steps."""
    _put_steps(
        status.fields, {step: each for step, each in _of_steps(status.fields).items() if step in steps}
    )
    if not steps:
        status.fields.pop(_FIRST, None)
        for type_ in ("Initialized", "Deployed", "Irreconcilable", "ReleaseFailed"):
            status.remove_condition(type_)


def _of_steps(fields: Obj) -> Obj:
    found = fields.get(_BY_STEP)
    return found if isinstance(found, dict) else {}


def _put_steps(fields: Obj, by_step: Obj) -> None:
    if by_step:
        fields[_BY_STEP] = by_step
    else:
        fields.pop(_BY_STEP, None)
