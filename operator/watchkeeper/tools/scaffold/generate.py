"""Brings up to date the manifests that follow from watches.yaml and its content."""

import re
from typing import Any

from watchkeeper.backends.authoring import authoring_of, by_backend, declared_permissions
from watchkeeper.kube.kinds import Kind
from watchkeeper.kube.objects import CRD, GVK, Obj
from watchkeeper.kube.yaml.writing import dump
from watchkeeper.project import role_files
from watchkeeper.project.crds.generated import RECORD_SUFFIX, GeneratedCrd
from watchkeeper.project.crds.merging import UNKNOWN
from watchkeeper.project.manifests import free_form
from watchkeeper.project.project import Project
from watchkeeper.project.rules import runtime_permissions
from watchkeeper.project.watches.model import Watch
from watchkeeper.project.yaml_text import KeyPath
from watchkeeper.support.errors import UserError
from watchkeeper.tools.scaffold.webhook_files import sync_webhooks

_FROM_MODELS = "# `operator generate manifests` writes this from the models, and keeps your edits.\n"
_SCAFFOLDED_DESCRIPTION = re.compile(r"(The wanted state of the|Spec defines the desired state of) \w+\.?")


def generate_manifests(
    project: Project, *, cert_manager: bool | None = None, discard_edits: bool = False
) -> list[str]:
    """Return the manifests that were out of date, with the CRDs that newly contradict their source."""
    watches = project.watches()
    crds = [crd for authoring, own in by_backend(watches) for crd in authoring.crds(own)]
    disputed = [path for crd in crds for path in _sync_crd(project, crd, discard_edits)]
    disputed += [path for watch in watches for path in _sync_spec_schema(project, watch, discard_edits)]
    for_webhooks = sync_webhooks(project, watches, cert_manager)
    kinds = project.kinds()
    needed = runtime_permissions(watches, kinds) + declared_permissions(watches, kinds) + for_webhooks
    role_files.keep_current(project, needed)
    for kind, rules in role_files.removed_rules(project).items():
        project.files.notes.append(
            f"The {kind} loses these rules, which stood between the marks; to keep one, put it outside:\n"
            + dump(rules).rstrip()
        )
    return sorted({*disputed, *(path for path in project.files.changed if not path.endswith(RECORD_SUFFIX))})


def _sync_crd(project: Project, crd: Obj, discard_edits: bool) -> list[str]:
    """Write a CRD from models, keeping what they don't decide. Return its path if it contradicts them."""
    spec = crd["spec"]
    found = project.find_crd(spec["group"], spec["names"]["kind"])
    if not found:
        path = project.crd_path(Kind(GVK(spec["group"], "", spec["names"]["kind"]), spec["names"]["plural"]))
        project.files.create(path, _FROM_MODELS + dump(crd))
        project.list_crd(path)
        GeneratedCrd(project, path, spec, discard_edits=discard_edits).record("spec", spec)
        return []
    path, present = found
    generated = GeneratedCrd(project, path, spec, discard_edits=discard_edits)
    merged = generated.merged("spec", {key: present["spec"].get(key) or spec[key] for key in spec}, spec)
    with project.editing(path, CRD.kind, present["metadata"]["name"]) as document:
        document.put(["metadata", "name"], f"{merged['names']['plural']}.{spec['group']}")
        for key, value in merged.items():
            document.update(["spec", key], value)
    return [path] if generated.is_disputed else []


def _sync_spec_schema(project: Project, watch: Watch, discard_edits: bool) -> list[str]:
    if not (found := project.find_crd(watch.gvk.group, watch.gvk.kind)) or not watch.content:
        return []
    if (schema := authoring_of(watch.content.backend()).spec_schema(project, watch)) is None:
        return []
    path, crd = found
    generated = GeneratedCrd(project, path, crd["spec"], discard_edits=discard_edits)
    versions = [version.get("name") for version in crd["spec"]["versions"]]
    with project.editing(path, CRD.kind, crd["metadata"]["name"]) as document:
        if document.get("apiVersion") != CRD.api_version or watch.gvk.version not in versions:
            raise UserError(
                f"{path} has no place for the schema of {watch.gvk}; "
                f"it must be an {CRD.api_version} CRD with that version in spec.versions"
            )
        root: KeyPath = ["spec", "versions", versions.index(watch.gvk.version), "schema", "openAPIV3Schema"]
        present = document.get(*root, "properties", "spec")
        present = {"type": "object"} | present if isinstance(present, dict) else None
        merged = generated.merged(f"{watch.gvk.version}.spec", present, schema, assumed=_scaffolded(present))
        document.put([*root, "type"], "object")
        document.update([*root, "properties", "spec"], merged)
    return [path] if generated.is_disputed else []


def _scaffolded(schema: Obj | None) -> Any:
    """Return the part of a spec's schema that a scaffold wrote, if it still has no fields."""
    if schema is None or "properties" in schema:
        return UNKNOWN
    description = str(schema.get("description"))
    return free_form(description if _SCAFFOLDED_DESCRIPTION.fullmatch(description) else "")
