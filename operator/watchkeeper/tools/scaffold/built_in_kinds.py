"""What a scaffold needs for one of Kubernetes' own kinds, which gets a controller and no CRD."""

from watchkeeper.backends.authoring import Starter
from watchkeeper.kube import built_in
from watchkeeper.kube.kinds import Kind, Kinds, built_in_group
from watchkeeper.kube.objects import GVK, Obj
from watchkeeper.kube.yaml.documents import load_documents
from watchkeeper.project.project import Project
from watchkeeper.project.templating import Templates
from watchkeeper.support.errors import UserError, correction

_NEVER_STORED = ("Binding", "ComponentStatus")


def built_in_kind(group: str, version: str, name: str) -> Kind | None:
    """Return the kind of Kubernetes that these options name, or None if they name a custom one.

    A short group, such as `apps`, may also start a group of the project's, so the kind decides.
    """
    whole = group if group in built_in.REVIEW_GROUPS else built_in_group(group)
    versions = {kind: each for found, each, kind, _ in built_in.KINDS if found == whole}
    if name not in versions:
        if versions and (not group or "." in group):
            fix = correction(name, versions) or f"it has {', '.join(sorted(versions))}"
            raise UserError(f"Kubernetes' group {group or 'core'} has no kind {name!r}; {fix}")
        return None
    gvk = GVK(whole or "", versions[name], name)
    own = f"For a kind of your own with that name, give a whole group, such as {_short(gvk)}.example.com"
    if name in _NEVER_STORED or whole in built_in.REVIEW_GROUPS or "beta" in gvk.version:
        raise UserError(f"Kubernetes stores no {gvk}, so there is nothing to reconcile. {own}")
    if version != gvk.version:
        raise UserError(
            f"Kubernetes' own {name} is {gvk.api_version}; give the version {gvk.version}, "
            f"not {version}. {own}"
        )
    return Kinds()[gvk]


def _short(gvk: GVK) -> str:
    return gvk.group.partition(".")[0] or "core"


def project_entry(gvk: GVK) -> Obj:
    """Return the kind as kubebuilder lists it in PROJECT."""
    domain = {"domain": rest} if (rest := gvk.group.partition(".")[2]) else {}
    names = {"group": _short(gvk), "kind": gvk.kind, "version": gvk.version}
    return {"controller": True, "core": True, **domain, **names}


def selected_labels(project: Project) -> dict[str, str]:
    """A cluster is full of others' objects of these kinds, so each must ask to be reconciled."""
    return {f"{project.name}/enabled": "true"}


def sample_of(project: Project, gvk: GVK, name: str) -> Obj | None:
    """Return an object that the selector matches, or None for a kind that has no safe one."""
    text = Templates(__package__).render("built_in/samples.yaml", name=name, image=Starter.IMAGE)
    [bodies] = load_documents(text, "samples.yaml")
    if (body := bodies.get(gvk.api_version, {}).get(gvk.kind)) is None:
        return None
    metadata = {"name": name, "labels": selected_labels(project)}
    return {"apiVersion": gvk.api_version, "kind": gvk.kind, "metadata": metadata, **body}
