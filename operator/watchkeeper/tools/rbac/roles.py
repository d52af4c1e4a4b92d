"""The roles that hold a set of permissions, and how a project's own compare with them."""

from dataclasses import dataclass

from watchkeeper.kube.objects import Obj
from watchkeeper.project import manifests
from watchkeeper.project.project import Project
from watchkeeper.project.rules import Permissions, missing_rules
from watchkeeper.support.errors import UserError

ROLE, CLUSTER_ROLE = "Role", "ClusterRole"
Rules = dict[str, list[Obj]]  # By the kind of role that holds them.


def least_rules(permissions: Permissions, *, all_namespaces: bool) -> Rules:
    everywhere = missing_rules(permissions.cluster + (permissions.watched if all_namespaces else []))
    local = missing_rules(permissions.own + permissions.watched, everywhere)
    both = {CLUSTER_ROLE: everywhere, ROLE: local}
    return {kind: both[kind] for kind in sorted(both, reverse=not all_namespaces) if both[kind]}


def role_objects(rules: Rules, name: str) -> list[Obj]:
    return [manifests.role(kind, name, name, listed) for kind, listed in rules.items()]


@dataclass(frozen=True)
class Comparison:
    missing: Rules
    unused: Rules


@dataclass(frozen=True)
class ProjectRoles:
    path: str  # Of the main file, from the project's folder.
    name: str
    all_namespaces: bool
    main: Rules  # Those in the main file.
    held: Rules  # With those of the roles beside it that are bound to a service account.

    @classmethod
    def find(cls, project: Project) -> "ProjectRoles | None":
        path = project.role_file()
        if path is None:
            return None
        roles = _roles_in(project, path)
        if not roles:
            raise UserError(f"{path} has no Role or ClusterRole in it; restore it, or remove the file")
        files = [
            each
            for each in project.files.entries(path.rpartition("/")[0])
            if b"roleRef" in project.files.read_bytes(each) or b"verbs" in project.files.read_bytes(each)
        ]
        # A ClusterRole that a RoleBinding binds holds in that namespace only.
        reach = {
            (obj["roleRef"].get("kind"), obj["roleRef"].get("name")): obj["kind"].removesuffix("Binding")
            for each in files
            for obj in project.objects(each)
            if _binds_an_account(obj)
        }
        main: Rules = {ROLE: [], CLUSTER_ROLE: []}
        for role in roles:
            main[reach.get(_identity(role)) or role["kind"]] += role.get("rules") or ()
        held = {kind: list(rules) for kind, rules in main.items()}
        for role in (role for each in files if each != path for role in _roles_in(project, each)):
            if kind := reach.get(_identity(role)):
                held[kind] += role.get("rules") or ()
        first = roles[0]
        return cls(
            path,
            first["metadata"]["name"],
            reach.get(_identity(first), first["kind"]) == CLUSTER_ROLE,
            main,
            held,
        )

    def compare(self, least: Rules, escalating: Rules, declared: Permissions) -> Comparison:
        """Compare with `least`, unless the project has chosen to grant roles by `escalate` and `bind`.

        What handlers have `declared` is not required, but neither is it called unused.
        """
        by_holding, by_escalating = self._compare(least, declared), self._compare(escalating, declared)
        lacked = {
            verb for rules in by_escalating.missing.values() for rule in rules for verb in rule["verbs"]
        }
        return by_holding if lacked & {"escalate", "bind"} or not by_holding.missing else by_escalating

    def _compare(self, needed: Rules, declared: Permissions) -> Comparison:
        meant = declared.watched + declared.cluster
        everywhere, local = needed.get(CLUSTER_ROLE, []), needed.get(ROLE, [])
        missing = {
            CLUSTER_ROLE: missing_rules(everywhere, self.held[CLUSTER_ROLE]),
            ROLE: missing_rules(local, self.held[CLUSTER_ROLE] + self.held[ROLE]),
        }
        unused = {
            CLUSTER_ROLE: missing_rules(self.main[CLUSTER_ROLE], everywhere + meant),
            ROLE: missing_rules(self.main[ROLE], everywhere + local + meant),
        }
        return Comparison(
            *({kind: rules for kind, rules in each.items() if rules} for each in (missing, unused))
        )


def _roles_in(project: Project, path: str) -> list[Obj]:
    roles = [obj for obj in project.objects(path) if obj["kind"] in (ROLE, CLUSTER_ROLE)]
    for role in roles:
        rules = role.get("rules") or []
        if not isinstance(rules, list) or not all(map(_is_rule, rules)):
            raise UserError(
                f"{project.root / path}: each rule must have lists of text, such as `verbs: [get]`; "
                f"mend the {role['kind']}"
            )
    return roles


def _is_rule(rule: object) -> bool:
    return isinstance(rule, dict) and all(
        part is None or (isinstance(part, list) and all(isinstance(item, str) for item in part))
        for part in rule.values()
    )


def _binds_an_account(obj: Obj) -> bool:
    if obj["kind"] not in ("RoleBinding", "ClusterRoleBinding") or not isinstance(obj.get("roleRef"), dict):
        return False
    return any(
        isinstance(each, dict) and each.get("kind") == "ServiceAccount" for each in obj.get("subjects") or ()
    )


def _identity(role: Obj) -> tuple[str, str]:
    return role["kind"], role["metadata"].get("name", "")
