"""Adds a kind to a project: its CRD, sample, content, watch, permissions and test."""

import keyword
import textwrap
from dataclasses import dataclass

from watchkeeper.backends.authoring import NewContent, Starter, StarterOptions, authoring_of
from watchkeeper.kube.kinds import Kind
from watchkeeper.kube.objects import CRD, GVK, Obj
from watchkeeper.kube.yaml.writing import dump
from watchkeeper.project import manifests, role_files
from watchkeeper.project.backend import DEFAULT_BACKEND, Backend, backend_named, backends
from watchkeeper.project.layout import PROJECT_FILE
from watchkeeper.project.project import Project
from watchkeeper.project.rules import MANAGE, READ, rule
from watchkeeper.project.templating import Templates
from watchkeeper.project.watches.editing import add_entry
from watchkeeper.support.errors import UserError
from watchkeeper.tools.scaffold import built_in_kinds
from watchkeeper.tools.scaffold.dockerfile import add_to_image
from watchkeeper.tools.scaffold.generate import generate_manifests
from watchkeeper.tools.scaffold.names import camel_case, custom_kind

_RUN_TIMEOUT = "10m"


@dataclass(frozen=True)
class NewApi(StarterOptions):
    """What a person asked for in `new`, `init` or `create api`."""

    kind: str | None
    plural: str | None
    namespaced: bool
    resource: bool | None = None  # Whether to make a CRD. By default, all but built-in kinds get one.

    def backend(self, chosen: str | None, default: str = DEFAULT_BACKEND) -> Backend:
        """Return the backend that was chosen, else the one that the flags imply."""
        if (self.helm_chart_repo or self.helm_chart_version) and not self.helm_chart:
            raise UserError("--helm-chart-repo and --helm-chart-version need --helm-chart, the chart's name")
        implied = [
            (name, flag)
            for name, backend in reversed(backends().items())
            for flag in backend.starter_flags
            if getattr(self, flag.removeprefix("--").replace("-", "_"))
        ]
        name = chosen or (implied[0][0] if implied else default)
        for other, flag in implied:
            if other != name:
                raise UserError(f"{flag} is for the type {other}, not {name}; leave out one of them")
        return backend_named(name)

    def built_in(self, project: Project | None, group: str | None, version: str | None) -> Kind | None:
        """Return the kind if it is one of Kubernetes' own, which the project has not defined for itself."""
        if self.resource or group is None or version is None or self.kind is None:
            return None
        if project and group and project.find_crd(project.full_group(group), self.kind):
            return None
        if kind := built_in_kinds.built_in_kind(group, version, self.kind):
            if self.plural not in (None, kind.plural):
                raise UserError(f"the plural of {kind.gvk} is {kind.plural}; leave out --plural")
            if kind.namespaced and not self.namespaced:
                raise UserError(f"each {kind.gvk} is in a namespace; leave out --namespaced")
        return kind

    def add_to(
        self,
        project: Project,
        backend: Backend,
        group: str | None,
        version: str | None,
        *,
        is_whole: bool = False,
    ) -> None:
        """Unless the group `is_whole`, or is one of Kubernetes' own, the project's domain is added to it."""
        with authoring_of(backend).starter(self) as starter:
            if built_in := self.built_in(project, group, version):
                _add_built_in(project, built_in, starter)
                return
            group = group if is_whole else group and project.full_group(group)
            kind = self.kind or (camel_case(starter.name) if starter.name else None)
            if backend.default_api:
                group = project.full_group(backend.default_api[0]) if group is None else group
                version = version or backend.default_api[1]
            if kind is None:
                raise UserError("give --kind, such as Memcached")
            if version is None:
                raise UserError("give --version, such as v1")
            if self.resource is False:
                raise UserError(
                    "--resource=false is for Kubernetes' own kinds, as in --group apps --version v1 "
                    "--kind Deployment; leave it out, and delete the CRD if you don't need it"
                )
            gvk = GVK(project.domain if group is None else group, version, kind)
            _add_api(project, custom_kind(gvk, self.plural, namespaced=self.namespaced), starter)


def usual_backend(project: Project, gvk: GVK | None = None) -> str:
    """Return the name of the kind's backend; else that of the project's plugin, or of its first entry."""
    in_use = {watch.gvk: watch.backends[0] for watch in project.watches() if watch.steps}
    if gvk not in in_use and project.files.exists(PROJECT_FILE):
        plugins = str(project.document(PROJECT_FILE).get("layout"))
        return next((name for name in sorted(backends()) if f"{name}." in plugins), DEFAULT_BACKEND)
    backend = in_use[gvk] if gvk in in_use else next(iter(in_use.values()), None)
    return next((name for name, each in backends().items() if each is backend), DEFAULT_BACKEND)


def _add_api(project: Project, kind: Kind, starter: Starter) -> None:
    gvk, reconciled = kind.gvk, (watch for watch in project.watches() if watch.steps)
    same_kind = {watch.gvk: watch for watch in reconciled if watch.gvk._replace(version=gvk.version) == gvk}
    found = project.find_crd(gvk.group, gvk.kind)
    is_served = found and any(version.get("name") == gvk.version for version in found[1]["spec"]["versions"])
    if (gvk in same_kind or is_served) and not project.files.force:
        raise UserError(f"the project already has {gvk}; write its files again with --force")
    if found and same_kind and gvk not in same_kind:
        watch = next(iter(same_kind.values()))
        added = (authoring_of(step.backends[0]).add_version(project, step, gvk) for step in watch.steps)
        if not is_served and not any(added):
            _add_crd_version(project, *found, gvk)
        _describe_version(project, watch.gvk, gvk)
    else:
        _check_plural_is_free(project, kind)
        _add_kind(project, kind, starter, is_watched=gvk in same_kind)
    project.files.save()  # The manifests are generated from the content on disk.
    generate_manifests(project)
    names = {"group": project.short_group(gvk.group), "kind": gvk.kind, "version": gvk.version}
    if project.uses_kustomize:
        api = {"crdVersion": "v1", "namespaced": project.kinds()[gvk].namespaced}
        _list_in_project_file(project, {"api": api, "domain": project.domain, **names}, names)


def _add_built_in(project: Project, kind: Kind, starter: Starter) -> None:
    files, gvk, stem = project.files, kind.gvk, file_stem(project, kind.gvk)
    is_watched = any(watch.gvk == gvk and watch.steps for watch in project.watches())
    if is_watched and not files.force:
        raise UserError(f"the project already has {gvk}; write its files again with --force")
    content, labels = starter.write(project, kind, stem), built_in_kinds.selected_labels(project)
    if not is_watched:
        keys = {"selector": {"matchLabels": labels}, "manageStatus": False, "timeout": _RUN_TIMEOUT}
        add_entry(project, gvk, content.entry | keys)
        [(key, value)] = labels.items()
        files.notes.append(
            f"{gvk} is Kubernetes' own, so it gets no CRD. Only those with the label {key}={value} are "
            "reconciled; see `selector` in watches.yaml. For a kind of your own with this name, give a "
            "whole group, with your domain."
        )
    if sample := built_in_kinds.sample_of(project, gvk, project.sample_name(stem)):
        _add_sample(project, gvk, dump(sample))
        _write_tests(project, kind, stem, content, "built_in/scenario.yaml")
    else:
        files.notes.append(
            "This kind comes with no sample and no test. "
            f"For `operator test`, put a sample with that label in {project.layout.samples}."
        )
    _provide_for(project, gvk, content)
    files.save()
    generate_manifests(project)
    if project.uses_kustomize:
        entry = built_in_kinds.project_entry(gvk)
        _list_in_project_file(project, entry, entry)


def file_stem(project: Project, gvk: GVK) -> str:
    """Return the kind in lower case, after its group if an earlier entry has that name."""
    stem = gvk.kind.lower()
    first = next((watch.gvk for watch in project.watches() if watch.gvk.kind.lower() == stem), gvk)
    if first.group != gvk.group:
        return f"{stem}_{gvk.group.partition('.')[0].replace('-', '_') or 'core'}"
    return f"{stem}_kind" if keyword.iskeyword(stem) else stem


def _check_plural_is_free(project: Project, kind: Kind) -> None:
    for path, crd in project.crd_files():
        group, names = crd["spec"]["group"], crd["spec"]["names"]
        if (group, names["plural"]) == (kind.gvk.group, kind.plural) and names["kind"] != kind.gvk.kind:
            raise UserError(
                f"{path} uses the plural {kind.plural} for {names['kind']}; give another with --plural"
            )


def _add_kind(project: Project, kind: Kind, starter: Starter, *, is_watched: bool) -> None:
    files, gvk, stem = project.files, kind.gvk, file_stem(project, kind.gvk)
    content = starter.write(project, kind, stem)
    found = project.find_crd(gvk.group, gvk.kind)
    crd_path = found[0] if found else project.crd_path(kind)
    if found and len(found[1]["spec"]["versions"]) > 1:
        files.notes.append(f"{crd_path} is left as it is, since it has other versions too.")
    elif not content.generates_crd:
        files.create(crd_path, dump(manifests.crd(kind, [manifests.first_version(gvk, content.spec_schema)])))
        project.list_crd(crd_path)
    _write_sample(project, gvk, stem, content.sample_spec)
    _write_tests(project, kind, stem, content, "scenario.yaml")
    if not is_watched:
        add_entry(project, gvk, {**content.entry, "timeout": _RUN_TIMEOUT, "runOnStart": "changed"})
    _provide_for(project, gvk, content)
    if project.uses_kustomize:
        _write_user_roles(project, kind, stem)


def _write_tests(project: Project, kind: Kind, stem: str, content: NewContent, template: str) -> None:
    scenario = Templates(__package__).render(
        template,
        kind=kind,
        name=project.sample_name(stem),
        sample=project.sample_path(kind.gvk),
        replicas_key=content.replicas_key,
        has_child=not content.is_fetched,
    )
    project.files.create(f"tests/{stem}.yaml", scenario)
    for path, text in content.tests.items():
        if project.files.force or not project.files.exists(path):  # The author may have written it first.
            project.files.create(path, text)


def _provide_for(project: Project, gvk: GVK, content: NewContent) -> None:
    add_to_image(project, content)
    role_files.grant(project, content.permissions, f"For the objects of each {gvk.kind}.")


def _add_crd_version(project: Project, path: str, crd: Obj, gvk: GVK) -> None:
    with project.editing(path, CRD.kind, crd["metadata"]["name"]) as document:
        if document.get("apiVersion") != CRD.api_version:
            raise UserError(f"{path} is in an old format; rewrite it as {CRD.api_version} to add a version")
        latest = crd["spec"]["versions"][-1]
        document.append(["spec", "versions"], [latest | {"name": gvk.version, "storage": False}])


def _describe_version(project: Project, watched: GVK, gvk: GVK) -> None:
    """A further version gets a sample but no watch, since all versions are the same objects."""
    earlier = project.sample_path(watched)
    spec = project.document(earlier).get("spec") if project.files.exists(earlier) else None
    _write_sample(project, gvk, f"{file_stem(project, gvk)}-{gvk.version}", dump(spec or {}))
    project.files.notes.append(
        f"{gvk.kind} is now also served as {gvk.version}, and still reconciled as before. "
        "Before the versions' fields differ, run `operator create webhook --conversion`."
    )


def _write_sample(project: Project, gvk: GVK, stem: str, spec: str) -> None:
    metadata = {"name": project.sample_name(stem)}
    head = dump({"apiVersion": gvk.api_version, "kind": gvk.kind, "metadata": metadata})
    _add_sample(project, gvk, f"{head}spec:\n{textwrap.indent(spec, '  ')}")


def _add_sample(project: Project, gvk: GVK, text: str) -> None:
    path = project.sample_path(gvk)
    project.files.create(path, text)
    if project.uses_kustomize:
        project.list_in_kustomization(project.layout.samples, path.rpartition("/")[2])


def _write_user_roles(project: Project, kind: Kind, stem: str) -> None:
    """Write roles that an administrator can give to the people who use the kind."""
    for audience, verbs in (("editor", MANAGE), ("viewer", READ)):
        rules = [
            rule(kind.gvk.group, [kind.plural], verbs),
            rule(kind.gvk.group, [f"{kind.plural}/status"], ["get"]),
        ]
        role = manifests.role("ClusterRole", f"{stem.replace('_', '-')}-{audience}-role", project.name, rules)
        project.files.create(f"config/rbac/{stem}_{audience}_role.yaml", dump(role))
        project.list_in_kustomization("config/rbac", f"{stem}_{audience}_role.yaml")


def _list_in_project_file(project: Project, entry: Obj, identity: Obj) -> None:
    if not project.files.exists(PROJECT_FILE):
        return
    with project.editing(PROJECT_FILE) as settings:
        if not any(identity.items() <= each.items() for each in settings.items("resources")):
            settings.append(["resources"], [entry])
