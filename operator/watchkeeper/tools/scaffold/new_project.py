"""Starts a project, in either layout."""

from pathlib import Path

from watchkeeper.kube.yaml.writing import dump
from watchkeeper.project import manifests
from watchkeeper.project.backend import Backend
from watchkeeper.project.layout import KUSTOMIZE, PLAIN, PROJECT_FILE, WATCHES
from watchkeeper.project.project import Project
from watchkeeper.project.rules import leader_election_rules, metrics_rules, optional_rules
from watchkeeper.project.templating import Templates
from watchkeeper.project.watches.editing import write_schema
from watchkeeper.support.errors import UserError
from watchkeeper.tools.scaffold.dockerfile import prepare_image
from watchkeeper.tools.scaffold.names import check_domain, check_project_name
from watchkeeper.tools.shipping.images import base_image

_MANAGER = "controller-manager"
_TEMPLATES = Templates(__package__)


def start_plain(project: Project, *, all_namespaces: bool, backend: Backend) -> None:
    files = project.files
    name = check_project_name(files.root.name)
    _check_empty(files.root, "choose another name, or add to that project with `operator create api`")
    project.name, project.layout = name, PLAIN
    _write_common(project, backend)
    role_kind = "ClusterRole" if all_namespaces else "Role"
    deployment = manifests.deployment(name, name, image=f"{name}:latest", all_namespaces=all_namespaces)
    files.create(PLAIN.deployment, dump(deployment))
    files.create("deploy/service_account.yaml", dump(manifests.service_account(name, name)))
    files.create(PLAIN.role, dump(manifests.role(role_kind, name, name, optional_rules())))
    files.create(PLAIN.role_binding, dump(manifests.binding(role_kind, name, name, name, name)))


def start_kustomize(
    project: Project, *, name: str | None, domain: str, repo: str | None, backend: Backend
) -> None:
    files = project.files
    name = check_project_name(name or files.root.name.lower(), how=", with --project-name")
    _check_empty(files.root, "run `operator init` in an empty folder", beside_repository_files=True)
    project.name, project.layout = name, KUSTOMIZE
    settings = {"domain": check_domain(domain), "layout": [backend.plugin], "projectName": name}
    settings |= {"repo": repo} if repo else {}
    files.create(PROJECT_FILE, dump(settings | {"resources": [], "version": "3"}))
    files.create("Makefile", _TEMPLATES.render("project/Makefile", name=name))
    _write_common(project, backend)
    _TEMPLATES.render_folder(files, "config", "config", name=name, metrics_port=manifests.METRICS_PORT)

    secure_metrics = ["--metrics-secure", "--metrics-require-rbac"]
    deployment = manifests.deployment(
        _MANAGER, name, image="controller:latest", all_namespaces=True, arguments=secure_metrics
    )
    files.create(
        KUSTOMIZE.deployment, dump(manifests.resource("v1", "Namespace", "system", name), deployment)
    )
    _write_rbac(project)


def _check_empty(folder: Path, fix: str, *, beside_repository_files: bool = False) -> None:
    try:
        found = sorted(path.name for path in folder.iterdir())
    except FileNotFoundError:
        return
    except OSError as error:
        raise UserError(f"{folder} can't hold a project: {error.strerror}; {fix}") from error
    if beside_repository_files:  # What a newly made Git repository may come with.
        found = [name for name in found if not name.startswith((".", "LICENSE", "README"))]
    if found:
        raise UserError(f"{folder} is not empty (it has {found[0]}); {fix}")


def _write_common(project: Project, backend: Backend) -> None:
    files = project.files
    files.create(WATCHES, _TEMPLATES.render("project/watches.yaml"))
    write_schema(project)
    dockerfile = _TEMPLATES.render("project/Dockerfile", base_image=base_image([backend]))
    files.create(project.layout.dockerfile, dockerfile)
    prepare_image(project, backend)
    templates = {"README.md": "README.md", ".gitignore": "gitignore", ".dockerignore": "gitignore"}
    for path, template in templates.items():
        if not files.exists(path):
            files.create(path, _TEMPLATES.render(f"project/{template}", project=project))


def _write_rbac(project: Project) -> None:
    name = project.name
    objects = {"service_account": manifests.service_account(_MANAGER, name)}
    for stem, kind, role_name, rules in (
        ("role", "ClusterRole", "manager-role", optional_rules()),
        ("leader_election_role", "Role", "leader-election-role", leader_election_rules()),
        ("metrics_auth_role", "ClusterRole", "metrics-auth-role", metrics_rules()),
    ):
        objects[stem] = manifests.role(kind, role_name, name, rules)
        objects[f"{stem}_binding"] = manifests.binding(kind, role_name, f"{role_name}binding", name, _MANAGER)
    read_metrics = [{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]
    objects["metrics_reader_role"] = manifests.role("ClusterRole", "metrics-reader", name, read_metrics)
    for stem, obj in objects.items():
        project.files.create(f"config/rbac/{stem}.yaml", dump(obj))
    project.files.create(
        "config/rbac/kustomization.yaml", dump({"resources": [f"{stem}.yaml" for stem in objects]})
    )
