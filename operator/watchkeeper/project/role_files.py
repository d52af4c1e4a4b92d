"""Keeps a project's Role and ClusterRole complete. Only the rules between marks are ever rewritten."""

import re

from watchkeeper.kube.objects import Obj
from watchkeeper.kube.yaml.documents import parse_objects
from watchkeeper.kube.yaml.writing import dump
from watchkeeper.project import manifests
from watchkeeper.project.project import Project
from watchkeeper.project.roles import CLUSTER_ROLE, ROLE, ROLE_KINDS, Rules
from watchkeeper.project.rules import Permissions, missing_rules
from watchkeeper.project.yaml_text import find_document
from watchkeeper.support.errors import UserError


class _Marks:
    def __init__(self, command: str, name: str) -> None:
        self.begin = f"# BEGIN rules that `{command}` keeps current. Add your own outside of these marks.\n"
        self.end = f"# END {name} rules\n"


_GENERATED = _Marks("operator generate manifests", "generated")
_CONTENT = _Marks("operator rbac --write", "content")


def grant(project: Project, permissions: Permissions, reason: str) -> None:
    """Add a first guess at what some content needs. `keep_current` must follow."""
    _remove_marked(project, _GENERATED)
    _add(project, permissions, f"{_CONTENT.begin}# {reason}\n", _CONTENT.end)


def keep_current(project: Project, generated: Permissions, content: Permissions | None = None) -> None:
    """Make the generated rules, and the content's if it is given, exactly what the other rules lack."""
    files = project.files
    before = {path: files.read(path) for path in _paths(project)}
    _remove_marked(project, _GENERATED)
    if content is not None:
        _remove_marked(project, _CONTENT)
        _add(project, content, _CONTENT.begin, _CONTENT.end)
    _add(project, generated, _GENERATED.begin, _GENERATED.end)
    for path, text in before.items():
        if _meaning(text, path) == _meaning(files.read(path), path):  # It allows the same, so leave it alone.
            files.write(path, text)


def removed_rules(project: Project) -> Rules:
    """Return what each kind of role allowed before this command, and no longer does."""
    removed = {}
    for kind in ROLE_KINDS:
        before, after = (
            [rule for path in _paths(project) for rule in _rules_in(read(path), path, kind)]
            for read in (project.files.original, project.files.read)
        )
        if rules := missing_rules(before, after):
            removed[kind] = rules
    return removed


def _paths(project: Project) -> list[str]:
    paths = sorted({project.layout.role, project.layout.own_role})
    return [path for path in paths if project.files.exists(path)]


def _remove_marked(project: Project, marks: _Marks) -> None:
    begin, end = (
        rf"^ *{re.escape(mark.partition(' keeps')[0].strip())}.*\n?" for mark in (marks.begin, marks.end)
    )
    # A block can't span documents or hold another BEGIN. Otherwise a lost END would delete the user's rules.
    block = re.compile(rf"{begin}(?:(?!---| *# BEGIN rules).*\n)*?{end}", re.M)
    for path in _paths(project):
        text = block.sub("", project.files.read(path))
        if re.search(begin, text, re.M):
            raise UserError(
                f"{path} has a `# BEGIN rules` line with no `{marks.end.strip()}` after it; "
                "put that back, or remove the line to make those rules your own"
            )
        project.files.write(path, text)


def _meaning(text: str, path: str) -> list[list[Obj]]:
    return [missing_rules(obj.get("rules") or ()) for obj in parse_objects(text, path)]


def _add(project: Project, permissions: Permissions, opening: str, closing: str) -> None:
    layout = project.layout
    objects = parse_objects(project.files.read(layout.role), layout.role)
    main_kind = next((obj["kind"] for obj in objects if obj["kind"] in ROLE_KINDS), None)
    if main_kind is None:
        raise UserError(f"{layout.role} has no Role or ClusterRole in it; restore it")
    own_path = layout.own_role if project.files.exists(layout.own_role) else layout.role

    needed: dict[tuple[str, str], list[Obj]] = {(layout.role, CLUSTER_ROLE): list(permissions.cluster)}
    needed.setdefault((layout.role, main_kind), []).extend(permissions.watched)
    needed.setdefault((own_path, ROLE), []).extend(permissions.own)
    for (path, kind), rules in needed.items():
        held = _rules_in(project.files.read(path), path, kind)
        if main_kind == CLUSTER_ROLE:
            held = held + _rules_in(project.files.read(layout.role), layout.role, main_kind)
        if missing := missing_rules(rules, held):
            _ensure_role(project, path, kind)
            with project.editing(path, kind) as document:
                document.append(["rules"], missing, written=opening + dump(missing) + closing)


def _rules_in(text: str, path: str, kind: str) -> list[Obj]:
    document = find_document(text, path, kind)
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
