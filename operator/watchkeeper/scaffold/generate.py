"""Brings up to date the manifests that follow from watches.yaml and its content."""

from watchkeeper.kube.objects import CRD, GVK, Obj
from watchkeeper.scaffold import argument_specs, role_files
from watchkeeper.scaffold.crds import crds_of, permissions_of
from watchkeeper.scaffold.kinds import Kind
from watchkeeper.scaffold.project import Project
from watchkeeper.scaffold.rbac import runtime_permissions
from watchkeeper.scaffold.webhook_files import sync_webhooks
from watchkeeper.scaffold.yaml_text import KeyPath, dump
from watchkeeper.support.errors import UserError
from watchkeeper.watches.model import Watch

_FROM_MODELS = "# `operator generate manifests` writes the names and versions from the handler's models.\n"


def generate_manifests(project: Project, *, cert_manager: bool | None = None) -> None:
    watches = project.watches()
    for crd in crds_of(watches):
        _sync_crd(project, crd)
    for watch in watches:
        _sync_spec_schema(project, watch)
    for_webhooks = sync_webhooks(project, watches, cert_manager)
    kinds = project.kinds()
    needed = runtime_permissions(watches, kinds) + permissions_of(watches, kinds) + for_webhooks
    role_files.keep_current(project, needed)


def _sync_crd(project: Project, crd: Obj) -> None:
    """Keep what the models don't decide, such as labels and the conversion webhook."""
    spec = crd["spec"]
    if found := project.find_crd(spec["group"], spec["names"]["kind"]):
        path, present = found
        with project.editing(path, CRD.kind, present["metadata"]["name"]) as document:
            document.put(["metadata", "name"], crd["metadata"]["name"])
            for key, value in spec.items():
                document.put(["spec", key], value)
    else:
        path = project.crd_path(Kind(GVK(spec["group"], "", spec["names"]["kind"]), spec["names"]["plural"]))
        project.files.create(path, _FROM_MODELS + dump(crd))
        project.list_crd(path)


def _sync_spec_schema(project: Project, watch: Watch) -> None:
    found = project.find_crd(watch.gvk.group, watch.gvk.kind)
    schema = argument_specs.spec_schema(watch, project.files.root.resolve()) if found else None
    if not found or schema is None:
        return
    path, crd = found
    versions = [version.get("name") for version in crd["spec"]["versions"]]
    with project.editing(path, CRD.kind, crd["metadata"]["name"]) as document:
        if document.get("apiVersion") != CRD.api_version or watch.gvk.version not in versions:
            raise UserError(
                f"{path} has no place for the schema of {watch.gvk}; "
                f"it must be an {CRD.api_version} CRD with that version in spec.versions"
            )
        root: KeyPath = ["spec", "versions", versions.index(watch.gvk.version), "schema", "openAPIV3Schema"]
        document.put([*root, "type"], "object")
        document.put([*root, "properties", "spec"], schema)
