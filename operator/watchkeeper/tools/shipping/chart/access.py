"""The chart's RBAC, which follows the namespaces that the operator watches."""

import itertools
from dataclasses import dataclass
from functools import cached_property

from watchkeeper.kube import built_in
from watchkeeper.kube.kinds import plural_of
from watchkeeper.kube.objects import CRD, Obj, with_metadata
from watchkeeper.project.manifests import RBAC_GROUP
from watchkeeper.project.roles import BINDING_KINDS, CLUSTER_ROLE, ROLE, ROLE_KINDS
from watchkeeper.project.rules import missing_rules
from watchkeeper.tools.shipping.chart.template import OWN_NAMESPACE, Value, action, documents
from watchkeeper.tools.shipping.release import Release

_EACH_NAMESPACE = Value("$namespace | quote")
_IS_NAMESPACED = {(group, plural_of(kind)): namespaced for group, _, kind, namespaced in built_in.KINDS}


@dataclass(frozen=True)
class Access:
    release: Release
    other_crds: list[Obj]  # These tell the scope of more kinds.
    everywhere: list[Obj]  # Rules that must hold cluster-wide, whatever is watched.
    has_cluster_scoped_resources: bool  # What those own may be in any namespace.

    @property
    def reaches_all_namespaces(self) -> bool:
        return any(map(self._reaches_into_namespaces, self.release.own_bindings()))

    def template(self, *, watches_all: bool) -> str:
        """Return the text of all roles and bindings. In it, `$watched` must be the list of namespaces.

        `watches_all` is what the manifests do. With that choice, the text renders just what they have.
        """
        ours = self.release.own_bindings()
        narrowed = [each for each in ours if watches_all and self._can_narrow(each)]
        fixed = [obj for obj in self.release.of_kind(*ROLE_KINDS, *BINDING_KINDS) if obj not in narrowed]
        widened = [] if watches_all else [each for each in ours if self._can_widen(each)]
        return "".join([documents(*fixed), *map(self._narrowing, narrowed), *map(self._widening, widened)])

    def guesses(self) -> list[str]:
        """Return the resources that are taken to be namespaced, though nothing says that they are."""
        roles = (self.release.role_of(each) for each in self.release.own_bindings() if self._can_narrow(each))
        resources = {
            (group, resource.partition("/")[0])
            for role in roles
            for each in (role or {}).get("rules") or ()
            for group, resource in _resources(each)
        }
        own_groups = {crd["spec"]["group"] for crd in self.release.of_kind(CRD.kind)}
        return sorted(
            f"{plural}.{group}".rstrip(".")
            for group, plural in resources - self._scopes.keys()
            if group not in own_groups and not plural.startswith("cluster")
        )

    def _can_narrow(self, binding: Obj) -> bool:
        return self._reaches_into_namespaces(binding) and not self.has_cluster_scoped_resources

    def _can_widen(self, binding: Obj) -> bool:
        is_near = binding["kind"] == "RoleBinding" and binding["metadata"]["namespace"] == OWN_NAMESPACE
        return is_near and "leader-election" not in binding["roleRef"]["name"]

    def _reaches_into_namespaces(self, binding: Obj) -> bool:
        if binding["kind"] != "ClusterRoleBinding":
            return False
        if (role := self._known_role(binding)) is None:
            return bool(binding["roleRef"]["name"] != "system:auth-delegator")
        return bool(missing_rules(role.get("rules") or (), self._cluster_wide_part(role)))

    def _known_role(self, binding: Obj) -> Obj | None:
        """Only the cluster knows the rules of an aggregated role, or of one that the manifests lack."""
        role = self.release.role_of(binding)
        return None if role is None or role.get("aggregationRule") else role

    def _narrowing(self, binding: Obj) -> str:
        """Bind the ClusterRole in each namespace, and keep cluster-wide only what has no namespace."""
        ours = [each for each in binding["subjects"] if self.release.is_operator(each, binding)]
        others = [each for each in binding["subjects"] if each not in ours]
        remaining = [binding | {"subjects": others}] if others else []
        binding = binding | {"subjects": ours}
        role = self._known_role(binding)
        if rules := self._cluster_wide_part(role) if role else missing_rules(self.everywhere):
            remaining += _copy(binding, "cluster-wide", rules=rules)
        each_namespace = action(
            "range $namespace := append $watched $.Release.Namespace | uniq",
            documents(*_copy(binding, "watched", _EACH_NAMESPACE)),
        )
        written = documents(binding | {"subjects": [*ours, *others]})
        return action("if $watched", documents(*remaining) + each_namespace, written)

    def _widening(self, binding: Obj) -> str:
        """Give the operator elsewhere what it may do in its own namespace."""
        subject = {"kind": "ServiceAccount", "name": self.release.account, "namespace": OWN_NAMESPACE}
        binding, rules = binding | {"subjects": [subject]}, None
        if binding["roleRef"]["kind"] == ROLE:
            rules = (self.release.role_of(binding) or {}).get("rules") or []
        each_namespace = action(
            "range $namespace := without $watched $.Release.Namespace",
            documents(*_copy(binding, "watched", _EACH_NAMESPACE, rules=rules)),
        )
        return action("if $watched", each_namespace, documents(*_copy(binding, "watched", rules=rules)))

    def _cluster_wide_part(self, role: Obj) -> list[Obj]:
        held = role.get("rules") or []
        kept = [each for each in held if each.get("nonResourceURLs")]
        for each in held:
            for group, resource in _resources(each):
                if self._has_no_namespace(group, resource):
                    kept.append(each | {"apiGroups": [group], "resources": [resource]})
        # A wildcard gives no more than is known to be needed, or else `*` would never be confined.
        kept += [each for each in self.everywhere if not missing_rules([each], held)]
        return missing_rules(kept)

    def _has_no_namespace(self, group: str, resource: str) -> bool:
        plural = resource.partition("/")[0]
        return not self._scopes.get((group, plural), not plural.startswith("cluster"))

    @cached_property
    def _scopes(self) -> dict[tuple[str, str], bool]:
        """Whether each resource has a namespace, by its group and its plural."""
        specs = (crd["spec"] for crd in (*self.other_crds, *self.release.of_kind(CRD.kind)))
        custom = {(each["group"], each["names"]["plural"]): each.get("scope") != "Cluster" for each in specs}
        return _IS_NAMESPACED | custom


def _resources(written: Obj) -> list[tuple[str, str]]:
    return list(itertools.product(written.get("apiGroups") or (), written.get("resources") or ()))


def _copy(
    binding: Obj, suffix: str, namespace: Value | None = None, *, rules: list[Obj] | None = None
) -> list[Obj]:
    """Return the binding for a namespace, or for the cluster. With rules, it gets a role of its own."""
    name, kind = f"{binding['metadata']['name']}-{suffix}", ROLE if namespace else CLUSTER_ROLE
    copied: Obj = with_metadata(binding, name=name, namespace=namespace) | {"kind": f"{kind}Binding"}
    if not namespace:
        del copied["metadata"]["namespace"]
    if rules is None:
        return [copied]
    role = {"apiVersion": copied["apiVersion"], "kind": kind, "metadata": copied["metadata"], "rules": rules}
    return [role, copied | {"roleRef": {"apiGroup": RBAC_GROUP, "kind": kind, "name": name}}]
