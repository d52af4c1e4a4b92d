"""Roles and their bindings: the least that hold some permissions, and those that a project has."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from watchkeeper.kube.objects import Obj
from watchkeeper.project import manifests
from watchkeeper.project.rules import Permissions, missing_rules, optional_rules
from watchkeeper.support.errors import UserError

ROLE_KINDS = CLUSTER_ROLE, ROLE = "ClusterRole", "Role"
BINDING_KINDS = ("RoleBinding", "ClusterRoleBinding")
Rules = dict[str, list[Obj]]  # By the kind of role that holds them.


def binds(binding: Obj, kind: str, name: str | None) -> bool:
    role = binding.get("roleRef")
    return isinstance(role, dict) and (role.get("kind"), role.get("name")) == (kind, name)


def bound_accounts(binding: Obj) -> list[Obj]:
    subjects = binding.get("subjects") or ()
    return [each for each in subjects if isinstance(each, dict) and each.get("kind") == "ServiceAccount"]


def lacking(needed: Rules, held: Rules) -> Rules:
    """Return the rules that `held` lacks. What a ClusterRole allows, it allows in each namespace too."""
    everywhere = held.get(CLUSTER_ROLE, [])
    covering = {CLUSTER_ROLE: everywhere, ROLE: everywhere + held.get(ROLE, [])}
    found = {kind: missing_rules(needed.get(kind, []), rules) for kind, rules in covering.items()}
    return {kind: rules for kind, rules in found.items() if rules}


def least_rules(permissions: Permissions, *, all_namespaces: bool) -> Rules:
    """Return the fewest rules that give these permissions, with those of the main role first."""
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
    path: str  # The main role file, from the project's folder.
    name: str
    all_namespaces: bool
    main: Rules  # The rules in the main file.
    held: Rules  # Those, and the rules of the roles beside it that are bound to a service account.

    @classmethod
    def of(cls, root: Path, path: str, files: Mapping[str, list[Obj]]) -> Self:
        """`files` has the objects of the main role file, which is `path`, and of the files beside it."""
        roles = {each: _checked_roles(root / each, objects) for each, objects in files.items()}
        if not roles[path]:
            raise UserError(f"{path} has no Role or ClusterRole in it; restore it, or remove the file")
        objects = [obj for each in files.values() for obj in each]
        bindings = [obj for obj in objects if obj["kind"] in BINDING_KINDS and bound_accounts(obj)]

        def bound_as(role: Obj) -> str | None:
            """A ClusterRole that a RoleBinding binds holds in one namespace, as a Role does."""
            name = role["metadata"].get("name")
            found = (each["kind"] for each in reversed(bindings) if binds(each, role["kind"], name))
            return next(found, "").removesuffix("Binding") or None

        main: Rules = {ROLE: [], CLUSTER_ROLE: []}
        for role in roles[path]:
            main[bound_as(role) or role["kind"]] += role.get("rules") or ()
        held = {kind: list(rules) for kind, rules in main.items()}
        for role in (role for each in roles if each != path for role in roles[each]):
            if kind := bound_as(role):
                held[kind] += role.get("rules") or ()
        first = roles[path][0]
        all_namespaces = (bound_as(first) or first["kind"]) == CLUSTER_ROLE
        return cls(path, first["metadata"]["name"], all_namespaces, main, held)

    def compare(self, least: Rules, escalating: Rules, declared: Permissions) -> Comparison:
        """Compare with `least`, unless the project has chosen to grant roles by `escalate` and `bind`.

        What is optional, or what the content has `declared`, is neither required nor called unused.
        """
        by_holding, by_escalating = self._compare(least, declared), self._compare(escalating, declared)
        missing = by_escalating.missing.values()
        lacked = {verb for rules in missing for rule in rules for verb in rule["verbs"]}
        return by_holding if lacked & {"escalate", "bind"} or not by_holding.missing else by_escalating

    def _compare(self, needed: Rules, declared: Permissions) -> Comparison:
        welcome = declared.watched + declared.cluster + optional_rules()
        intended = needed | {CLUSTER_ROLE: needed.get(CLUSTER_ROLE, []) + welcome}
        return Comparison(lacking(needed, self.held), lacking(self.main, intended))


def _checked_roles(path: Path, objects: list[Obj]) -> list[Obj]:
    roles = [obj for obj in objects if obj["kind"] in ROLE_KINDS]
    for role in roles:
        rules = role.get("rules") or []
        if not isinstance(rules, list) or not all(map(_is_rule, rules)):
            raise UserError(
                f"{path}: each rule must have lists of text, such as `verbs: [get]`; mend the {role['kind']}"
            )
    return roles


def _is_rule(rule: object) -> bool:
    return isinstance(rule, dict) and all(
        part is None or (isinstance(part, list) and all(isinstance(item, str) for item in part))
        for part in rule.values()
    )
