"""Adds working webhooks to a project."""

from collections.abc import Sequence

from watchkeeper.backends.authoring import authoring_of
from watchkeeper.kube.kinds import built_in_group
from watchkeeper.kube.objects import GVK
from watchkeeper.project.backend import Backend, backends
from watchkeeper.project.project import Project
from watchkeeper.project.watches.editing import add_entry
from watchkeeper.support.errors import UserError
from watchkeeper.tools.scaffold.add_api import file_stem
from watchkeeper.tools.scaffold.dockerfile import add_to_image
from watchkeeper.tools.scaffold.generate import generate_manifests

_VERBS = {"mutating": "default", "validating": "validate", "conversion": "convert"}


def find_kind(project: Project, group: str | None, version: str, kind: str) -> GVK:
    """Return the kind of the project, or else of Kubernetes, that the options name."""
    ours = [
        GVK(crd["spec"]["group"], each["name"], crd["spec"]["names"]["kind"])
        for _, crd in project.crd_files()
        for each in crd["spec"]["versions"]
    ] + [watch.gvk for watch in project.watches()]
    groups = {each.group for each in ours} if group is None else {group, project.full_group(group)}
    found = {gvk for gvk in ours if gvk.group in groups and (gvk.version, gvk.kind) == (version, kind)}
    if len(found) == 1:
        return found.pop()
    built_in = built_in_group(group) if group is not None else None
    if built_in is not None and kind.isascii() and kind.isalnum() and kind[0].isupper() and version.isalnum():
        return GVK(built_in, version, kind)
    listed = ", ".join(sorted({str(gvk) for gvk in ours})) or "none"
    raise UserError(
        f"that names no one kind of the project, which has {listed}. Add it with `operator create api`, "
        "or name one of Kubernetes' own, as in --group core --version v1 --kind Pod"
    )


def add_webhooks(
    project: Project, gvk: GVK, types: Sequence[str], backend: Backend, cert_manager: bool | None
) -> None:
    if "conversion" in types and not project.find_crd(gvk.group, gvk.kind):
        raise UserError(f"only the project's own kinds can be converted, and it has no CRD for {gvk}")
    if not backend.serves_webhooks:
        backend = next(each for each in backends().values() if each.serves_webhooks)
    existing = {
        webhook.type
        for watch in project.watches()
        for webhook in watch.webhooks
        if watch.gvk == gvk
        or (webhook.type == "conversion" and watch.gvk._replace(version=gvk.version) == gvk)
    }
    for webhook_type in types:
        if webhook_type in existing and not project.files.force:
            raise UserError(f"{gvk} has a {webhook_type} webhook already; write its file again with --force")
        verb = _VERBS[webhook_type]
        name = "_".join([verb, file_stem(project, gvk), *([] if verb == "convert" else [gvk.version])])
        content = authoring_of(backend).write_webhook(project, gvk, verb, name)
        add_to_image(project, content)
        if webhook_type not in existing:
            add_entry(project, gvk, {"webhooks": [{"type": webhook_type, **content.entry}]})
    project.files.save()
    generate_manifests(project, cert_manager=cert_manager)
