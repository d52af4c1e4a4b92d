"""Keeps a project's Role and ClusterRole complete. Only the rules between two marks are ever rewritten."""

import re

from watchkeeper.kube.manifests import parse_objects
from watchkeeper.kube.objects import Obj
from watchkeeper.scaffold import manifests
from watchkeeper.scaffold.project import Project
from watchkeeper.scaffold.rbac import Permissions, missing_rules
from watchkeeper.scaffold.yaml_text import dump, find_document
from watchkeeper.support.errors import UserError

_BEGIN = (
    "# BEGIN rules that `operator generate manifests` keeps current. Add your own outside of these marks.\n"
)
_END = "# END generated rules\n"
_GENERATED = re.compile(
    r"^ *# BEGIN rules that `operator generate.*?^ *# END generated rules.*?\n", re.M | re.S
)
_ROLE_KINDS = ("ClusterRole", "Role")


def grant(project: Project, permissions: Permissions, reason: str) -> None:
    """Add rules that are the person's to edit from now on. `keep_current` must follow."""
    _remove_generated(project)
    _add(project, permissions, f"# {reason}\n", "")


def keep_current(project: Project, permissions: Permissions) -> None:
    """Make the marked rules exactly what the person's own rules lack."""
    files = project.files
    before = {path: files.read(path) for path in _paths(project)}
    _remove_generated(project)
    _add(project, permissions, _BEGIN, _END)
    for path, text in before.items():
        if _meaning(text, path) == _meaning(files.read(path), path):  # The marks may stay where they were.
            files.write(path, text)


def clear(project: Project) -> None:
    """Remove every rule from the main role file."""
    _remove_generated(project)
    path = project.layout.role
    for kind in _ROLE_KINDS:
        if _rules(project, path, kind):
            with project.editing(path, kind) as document:
                document.put(["rules"], [])


def _paths(project: Project) -> list[str]:
    return [path for path in {project.layout.role, project.layout.own_role} if project.files.exists(path)]


def _remove_generated(project: Project) -> None:
    for path in _paths(project):
        project.files.write(path, _GENERATED.sub("", project.files.read(path)))


def _meaning(text: str, path: str) -> list[list[Obj]]:
    return [missing_rules(obj.get("rules") or ()) for obj in parse_objects(text, path)]


def _add(project: Project, permissions: Permissions, opening: str, closing: str) -> None:
    layout = project.layout
    objects = parse_objects(project.files.read(layout.role), layout.role)
    main_kind = next((obj["kind"] for obj in objects if obj["kind"] in _ROLE_KINDS), None)
    if main_kind is None:
        raise UserError(f"{layout.role} has no Role or ClusterRole in it; restore it")
    own_path = layout.own_role if project.files.exists(layout.own_role) else layout.role

    needed: dict[tuple[str, str], list[Obj]] = {(layout.role, "ClusterRole"): list(permissions.cluster)}
    needed.setdefault((layout.role, main_kind), []).extend(permissions.watched)
    needed.setdefault((own_path, "Role"), []).extend(permissions.own)
    for (path, kind), rules in needed.items():
        everywhere = _rules(project, layout.role, main_kind) if main_kind == "ClusterRole" else []
        held = _rules(project, path, kind) + everywhere
        if missing := missing_rules(rules, held):
            _ensure_role(project, path, kind)
            with project.editing(path, kind) as document:
                document.append(["rules"], missing, written=opening + dump(missing) + closing)


def _rules(project: Project, path: str, kind: str) -> list[Obj]:
    document = find_document(project.files.read(path), path, kind)
    rules = (document.get("rules") if document else None) or []
    if not isinstance(rules, list) or not all(isinstance(rule, dict) for rule in rules):
        raise UserError(f"{path}: the {kind}'s rules must be a list of apiGroups, resources and verbs")
    return rules


def _ensure_role(project: Project, path: str, kind: str) -> None:
    files, layout = project.files, project.layout
    if find_document(files.read(path), path, kind):
        return
    pod = project.document(layout.deployment, "Deployment").get("spec", "template", "spec") or {}
    account = pod.get("serviceAccountName", "default")
    for target, obj in (
        (path, manifests.role(kind, account, project.name, [])),
        (layout.role_binding, manifests.binding(kind, account, account, project.name, account)),
    ):
        if not find_document(files.read(target), target, obj["kind"]):
            files.write(target, files.read(target).rstrip("\n") + "\n---\n" + dump(obj))
