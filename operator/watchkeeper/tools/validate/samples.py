"""Checks a project's samples against its CRDs. Only what the API server is sure to refuse is an error."""

import os
from contextlib import suppress
from dataclasses import dataclass, field

from jsonschema.exceptions import UnknownType

from watchkeeper.kube.objects import CRD, GVK, Obj
from watchkeeper.project.project import Project
from watchkeeper.support.errors import UserError, correction
from watchkeeper.tools.validate.pruning import as_stored
from watchkeeper.tools.validate.schemas import violations

MALFORMED = (AttributeError, KeyError, TypeError, UnknownType)  # From a CRD that no API server would take.
_KUSTOMIZATIONS = ("config/crd/kustomization.yaml", "config/samples/kustomization.yaml")
_PATCHING_KEYS = ("patches", "patchesStrategicMerge", "patchesJson6902", "replacements")


@dataclass
class Findings:
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def check_samples(project: Project) -> Findings:
    """A file that can't be read gets only a warning, since it may be a template or a kustomize patch."""
    findings, samples = Findings(), []
    try:
        paths = project.sample_files()
    except UserError as error:
        return Findings(warnings=[f"the samples are not checked: {error}"])
    for path in paths:
        shown = os.path.relpath(project.root / path)
        try:
            samples += [(shown, obj) for obj in project.objects(path, shown) if obj["kind"] != CRD.kind]
        except UserError as error:
            findings.warnings.append(str(error))
    try:
        crds = project.crds() if samples else []
    except (UserError, *MALFORMED) as error:
        return Findings(warnings=[f"the samples are not checked, since a CRD can't be read: {error}"])
    for shown, sample in samples:
        gvk, metadata = GVK.of(sample), sample["metadata"]
        found = check_sample(sample, crds)
        place = f"{shown}: {gvk.kind} {metadata.get('name') or metadata['generateName']}"
        findings.warnings += [f"{place}: {warning}" for warning in found.warnings]
        if found.errors and (mender := _what_may_mend(project, gvk)):
            findings.warnings += [f"{place}: {error} (unless {mender} mends it)" for error in found.errors]
        else:
            findings.errors += [f"{place}: {error}" for error in found.errors]
    return findings


def _what_may_mend(project: Project, gvk: GVK) -> str | None:
    """Name what may change a sample, or its CRD, before the API server compares the two."""
    own = (watch for watch in project.watches() if (watch.gvk.group, watch.gvk.kind) == (gvk.group, gvk.kind))
    if any(webhook.type == "mutating" for watch in own for webhook in watch.webhooks):
        return "the mutating webhook"
    for path in _KUSTOMIZATIONS:
        with suppress(UserError):
            if any(map(project.document(path).get, _PATCHING_KEYS)):
                return f"a patch in {path}"
    return None


def check_sample(sample: Obj, crds: list[Obj]) -> Findings:
    gvk = GVK.of(sample)
    try:
        specs = [crd["spec"] for crd in crds if crd["spec"].get("group") == gvk.group]
        kinds = {spec["names"]["kind"]: spec for spec in specs}
        if gvk.kind not in kinds:  # Its CRD may come from elsewhere, so only a near miss is reported.
            fix = correction(gvk.kind, kinds)
            return Findings(warnings=[f"kind: the project has no CRD for it; {fix}"] if fix else [])
        served = {each["name"]: each for each in kinds[gvk.kind]["versions"] if each["served"]}
        if gvk.version not in served:
            fix = f"use {' or '.join(served)}" if served else "set `served: true` there"
            return Findings(errors=[f"apiVersion: the CRD does not serve {gvk.version}; {fix}"])
        version = served[gvk.version]
        schema = version["schema"]["openAPIV3Schema"]
        stored, unknown = as_stored(sample, schema)
        errors = violations(stored, schema, ignores_status="status" in version.get("subresources", ()))
    except MALFORMED:
        fix = "`operator up local --sandbox` shows what the API server says of it"
        return Findings(warnings=[f"it is not checked, since its CRD is malformed; {fix}"])
    return Findings(errors, unknown)
