"""The permissions that installing a chart takes, from what it renders, its hooks and its crds/."""

import re
from typing import NamedTuple

from watchkeeper.backends.helm.authoring.fetching import KUBE_VERSION, SourceChart, helm
from watchkeeper.backends.helm.chart.folder import ChartFolder
from watchkeeper.kube.kinds import Kinds
from watchkeeper.kube.objects import CRD, GVK, SECRET, Obj
from watchkeeper.kube.yaml.documents import load_documents
from watchkeeper.project.manifests import RBAC_GROUP
from watchkeeper.project.rules import MANAGE, Permissions, rule
from watchkeeper.support.errors import UserError

_NAMESPACE = "release-namespace"
_WRITTEN_KIND = re.compile(r"""^apiVersion: *["']?([\w./-]+)["']? *\n(?:[#{].*\n)*kind: *["']?(\w+)""", re.M)


class ChartNeeds(NamedTuple):
    permissions: Permissions
    optional: list[str]  # The kinds that only other values than the defaults would create.
    failure: str | None  # Why it doesn't render. The permissions are then for every kind that it names.


def chart_permissions(chart: SourceChart, release: str, notes: list[str]) -> Permissions:
    """Return the rules for a new role, and note what they leave out."""
    needs = chart_needs(chart, release)
    if needs.failure:
        notes.append(
            "The chart doesn't render with its default values, so the role covers the kinds that its "
            f"templates name. Complete the sample, then check the role with `operator rbac`. {needs.failure}"
        )
    if needs.optional:
        notes.append(
            f"With other values the chart may also create: {', '.join(needs.optional)}. The role doesn't "
            "cover those; add rules for them, or turn them on in a sample and run `operator rbac`."
        )
    return needs.permissions


def chart_needs(chart: SourceChart, release: str) -> ChartNeeds:
    written, failure = written_kinds(chart), None
    try:
        objects = _render(chart, release)
    except UserError as error:
        failure = str(error)
        objects = [{"apiVersion": gvk.api_version, "kind": gvk.kind} for gvk in written]
    kinds = Kinds(obj for obj in objects if obj["kind"] == CRD.kind and "spec" in obj)
    needed = Permissions()
    for obj in objects:
        kind = kinds[GVK.of(obj)]
        namespace = (obj.get("metadata") or {}).get("namespace") or _NAMESPACE
        verbs = [verb for verb in MANAGE if verb != "delete" or obj["kind"] != CRD.kind]
        rules = needed.within(watched=kind.namespaced and namespace == _NAMESPACE)
        rules.append(rule(kind.gvk.group, [kind.plural], verbs))
        if kind.gvk.group == RBAC_GROUP:
            rules.extend(_to_grant(obj, objects, release))
    covered = {SECRET.kind, *(obj["kind"] for obj in objects)}  # Helm's records need Secrets anyway.
    optional = sorted({gvk.kind for gvk in written} - covered)
    return ChartNeeds(needed, optional, failure)


def _render(chart: SourceChart, release: str) -> list[Obj]:
    options = (f"--namespace={_NAMESPACE}", KUBE_VERSION, "--include-crds", "--skip-tests")
    documents = load_documents(helm("template", release, chart.folder, *options), "the rendered chart")
    objects = [document for document in documents if isinstance(document, dict)]
    flat = [item for obj in objects for item in (obj["items"] or () if "items" in obj else [obj])]
    return [obj for obj in flat if obj.get("apiVersion") and obj.get("kind")]


def written_kinds(chart: SourceChart) -> list[GVK]:
    """Return the kinds that the chart and its subcharts spell out, whether or not they are rendered."""
    texts = (
        data.decode(errors="replace").replace("\r\n", "\n")
        for path, data in ChartFolder(chart.folder, chart.folder).files()
        if re.search(r"(^|/)(templates|crds)/", path) and "/tests/" not in path
    )
    kinds = {GVK.parse(*found) for text in texts for found in _WRITTEN_KIND.findall(text)}
    return sorted(gvk for gvk in kinds if not (gvk.is_built_in and gvk.kind.endswith("List")))


def _to_grant(obj: Obj, objects: list[Obj], release: str) -> list[Obj]:
    """Kubernetes lets an account grant only what it holds, or bind a role that it is allowed to bind."""
    if reference := obj.get("roleRef"):
        named = (reference.get("kind"), reference.get("name"))
        if any((each["kind"], (each.get("metadata") or {}).get("name")) == named for each in objects):
            return []
        return [rule(RBAC_GROUP, [f"{named[0]}s".lower()], ["bind"], [named[1]])]
    held = [dict(each) for each in obj.get("rules") or () if each]
    for each in held:
        if any(release in name for name in each.get("resourceNames") or ()):  # Each release has its own.
            del each["resourceNames"]
    return held
