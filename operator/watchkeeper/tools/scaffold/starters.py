"""The content that a new kind starts with: a role, a playbook, a chart or a handler that works as it is."""

import keyword
from dataclasses import dataclass, field, replace

from watchkeeper.backends.helm.authoring.fetching import SourceChart
from watchkeeper.backends.helm.authoring.permissions import chart_permissions
from watchkeeper.backends.helm.authoring.values_schema import spec_schema
from watchkeeper.kube.kinds import Kind
from watchkeeper.kube.objects import GVK, Obj
from watchkeeper.project.project import Project
from watchkeeper.project.rules import MANAGE, Permissions, rule
from watchkeeper.tools.scaffold.templating import render, render_folder

_IMAGE = "nginxinc/nginx-unprivileged:1.29-alpine"
_SAMPLE_SPEC = "replicas: 1\n"
_TAKEN_IN_HANDLER = {"Client", "Column", "Field", "Model", "Resource", "Spec", "Status", *keyword.kwlist}
_DEPLOYMENTS = rule("apps", ["deployments"], MANAGE)


@dataclass(frozen=True)
class StarterOptions:
    backend: str
    role: bool = False
    playbook: bool = False
    playbook_path: str | None = None
    chart: SourceChart | None = None


@dataclass(frozen=True)
class Starter:
    stem: str  # What the kind's files are called.
    entry: dict[str, str]  # Its keys in watches.yaml.
    image_paths: list[str]
    sample_spec: str
    replicas_key: str | None  # The key of the spec that scales its Deployment, if we wrote the content.
    permissions: Permissions = field(default_factory=Permissions)
    spec_schema: Obj | None = None


def make_starter(project: Project, kind: Kind, options: StarterOptions) -> Starter:
    """Write the content, and describe it."""
    stem = file_stem(project, kind.gvk)
    if options.backend == "ansible":
        return _ansible(project, kind, stem, options)
    if options.backend == "python":
        return _python(project, kind, stem)
    starter = (
        _copied_chart(project, kind, stem, options.chart) if options.chart else _chart(project, kind, stem)
    )
    if kind.namespaced:
        return starter
    # Its releases are in `default`, which need not be a namespace that the operator's Role reaches.
    everywhere = Permissions(cluster=starter.permissions.watched + starter.permissions.cluster)
    return replace(starter, permissions=everywhere)


def file_stem(project: Project, gvk: GVK) -> str:
    """Return the kind in lower case, after its group if an earlier entry has that name."""
    stem = gvk.kind.lower()
    first = next((watch.gvk for watch in project.watches() if watch.gvk.kind.lower() == stem), gvk)
    if first.group != gvk.group:
        return f"{stem}_{gvk.group.partition('.')[0].replace('-', '_') or 'core'}"
    return f"{stem}_kind" if keyword.iskeyword(stem) else stem


def _ansible(project: Project, kind: Kind, stem: str, options: StarterOptions) -> Starter:
    has_role = options.role or not options.playbook
    values = {"kind": kind, "stem": stem, "image": _IMAGE, "has_role": has_role}
    entry, paths = {"role": stem}, []
    if has_role:
        render_folder(project.files, "role", f"roles/{stem}", **values)
        paths.append("roles/")
    if options.playbook:
        path = options.playbook_path or f"playbooks/{stem}.yml"
        project.files.create(path, render("playbook.yml", **values))
        entry = {"playbook": path}
        paths.append(options.playbook_path or "playbooks/")
    return Starter(stem, entry, paths, _SAMPLE_SPEC, "replicas", Permissions(watched=[_DEPLOYMENTS]))


def _python(project: Project, kind: Kind, stem: str) -> Starter:
    start_python_package(project)
    class_name = kind.gvk.kind + ("Kind" if kind.gvk.kind in _TAKEN_IN_HANDLER else "")
    handler = render("handler.py", kind=kind, class_name=class_name, image=_IMAGE)
    project.files.create(f"controllers/{stem}.py", handler)
    entry = {"handler": f"controllers.{stem}:reconcile"}
    return Starter(stem, entry, ["controllers/"], _SAMPLE_SPEC, "replicas")


def start_python_package(project: Project) -> None:
    if not project.files.exists("controllers/__init__.py"):
        project.files.create("controllers/__init__.py", "")


def _chart(project: Project, kind: Kind, stem: str) -> Starter:
    folder = f"helm-charts/{stem}"
    repository, _, tag = _IMAGE.partition(":")
    render_folder(project.files, "chart", folder, kind=kind, stem=stem, repository=repository, tag=tag)
    permissions = Permissions(watched=[_DEPLOYMENTS, rule("", ["services"], MANAGE)])
    values = project.files.read(f"{folder}/values.yaml")
    return Starter(stem, {"chart": folder}, ["helm-charts/"], values, "replicaCount", permissions)


def _copied_chart(project: Project, kind: Kind, stem: str, chart: SourceChart) -> Starter:
    folder, files = f"helm-charts/{chart.name}", project.files
    for path, data in chart.contents():
        files.create(f"{folder}/{path}", data)
    permissions = chart_permissions(chart, project.sample_name(stem), files.notes)
    schema = spec_schema(chart, kind.gvk.kind)
    return Starter(stem, {"chart": folder}, ["helm-charts/"], chart.values_text(), None, permissions, schema)
