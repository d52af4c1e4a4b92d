"""Finds and proves the least role, then compares it with the project's or writes it there."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from watchkeeper.backends.authoring import by_backend, declared_permissions
from watchkeeper.kube.kinds import Kinds
from watchkeeper.kube.objects import Obj
from watchkeeper.manager.settings import Settings
from watchkeeper.project import role_files
from watchkeeper.project.project import Project
from watchkeeper.project.roles import Comparison, ProjectRoles, Rules, lacking, least_rules, role_objects
from watchkeeper.project.rules import Permissions, missing_rules, runtime_permissions
from watchkeeper.sandbox.environment import confined
from watchkeeper.support.errors import UserError
from watchkeeper.tools.rbac.audit import Findings, RoleAudit
from watchkeeper.tools.scaffold.webhook_files import sync_webhooks
from watchkeeper.tools.scenarios.report import as_text
from watchkeeper.tools.scenarios.suite import load_suite


@dataclass(frozen=True)
class Rewrite:
    files: list[str] = field(default_factory=list)
    removed: Rules = field(default_factory=dict)
    unused: Rules = field(default_factory=dict)  # Rules outside the marks that no test needs.


@dataclass
class LeastRole:
    findings: Findings
    roles: list[Obj]
    path: str  # The project's role file, if it has one.
    comparison: Comparison | None = None  # Only for `check`.
    rewrite: Rewrite | None = None  # Only for `write`.


def find_least_role(
    project: Project,
    settings: Settings,
    *,
    check: bool,
    write: bool,
    scope: str | None,
    timeout: float,
    say: Callable[[str], None],
) -> LeastRole:
    current = project.roles()
    if (check or write) and current is None:
        raise UserError(
            "there is no deploy/role.yaml or config/rbac/role.yaml; save this command's output as one"
        )
    if write:
        Project.scaffolded(project.root)  # Fail now, not after the tests have run twice.
    watches, suite = project.watches(), load_suite(project)
    kinds = Kinds(suite.crds)
    with confined():  # Handlers are imported here, and must not find the user's cluster.
        runtime = runtime_permissions(watches, kinds) + _for_webhooks(project)
        declared = declared_permissions(watches, kinds)
    everywhere = scope == "cluster" if scope else current is None or current.all_namespaces
    settings = replace(settings, namespaces=() if everywhere else suite.namespaces)
    audit = RoleAudit(suite, settings, watches, timeout, say, lambda result: say(as_text(result)))
    findings = audit.run(runtime)
    for authoring, own in by_backend(watches) if findings.rules else ():
        findings.tasks_not_run += authoring.tasks_not_run(project, own, findings.outcomes)

    name = current.name if current else project.root.resolve().name.lower()
    least = LeastRole(findings, role_objects(findings.rules, name), current.path if current else "")
    if current and check and findings.rules:
        least.comparison = _compare(current, findings, declared)
        findings.notes += [] if write else _openshift_notes(current, findings.for_repairs, everywhere)
    if write:
        least.rewrite = Rewrite() if findings.problems else _rewrite(project, findings, runtime, declared)
    return least


def _compare(roles: ProjectRoles, findings: Findings, declared: Permissions) -> Comparison:
    return roles.compare(findings.rules, findings.escalating, declared + findings.for_repairs)


def _openshift_notes(roles: ProjectRoles, for_repairs: Permissions, all_namespaces: bool) -> list[str]:
    lacked = lacking(least_rules(for_repairs, all_namespaces=all_namespaces), roles.held)
    resources = sorted({name for rules in lacked.values() for each in rules for name in each["resources"]})
    note = (
        f"On OpenShift the role also needs `delete` on {', '.join(resources)}, or else it can't own a child "
        "again that a backup has restored. Add that outside the marks if you run there."
    )
    return [note] if resources else []


def _for_webhooks(project: Project) -> Permissions:
    if any(watch.webhooks for watch in project.watches()):
        # A project whose manifests can't be generated brings its own certificates, and needs no rules.
        with suppress(UserError):
            return sync_webhooks(Project.scaffolded(project.root), project.watches(), None)  # Never saved.
    return Permissions()


def _rewrite(project: Project, findings: Findings, runtime: Permissions, declared: Permissions) -> Rewrite:
    generated, seen = runtime + declared, findings.seen
    content = Permissions(
        watched=missing_rules(seen.watched, generated.watched + generated.cluster),
        cluster=missing_rules(seen.cluster, generated.cluster),
    )
    # The files are read anew, since the user may have edited them while the tests ran.
    with Project.scaffolded(project.root).changing() as edited:
        role_files.keep_current(edited, generated, content)
    roles = edited.roles()
    unused = _compare(roles, findings, declared).unused if roles else {}
    return Rewrite(list(edited.files.changed), role_files.removed_rules(edited), unused)
