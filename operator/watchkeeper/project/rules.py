"""RBAC rules: how they are written and compared, and those that the runtime itself needs."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from watchkeeper.kube.kinds import Kind, Kinds
from watchkeeper.kube.objects import Obj
from watchkeeper.project.expressions import expressions_in
from watchkeeper.project.watches.model import Watch

READ = ("get", "list", "watch")
MANAGE = (*READ, "create", "update", "patch", "delete")


def rule(group: str, resources: Iterable[str], verbs: Iterable[str], names: Sequence[str] = ()) -> Obj:
    named = {"resourceNames": list(names)} if names else {}
    return {"apiGroups": [group], "resources": list(resources), **named, "verbs": list(verbs)}


def leader_election_rules() -> list[Obj]:
    return [rule("coordination.k8s.io", ["leases"], MANAGE), rule("", ["events"], ["create", "patch"])]


def metrics_rules() -> list[Obj]:
    """Return what it takes to ask the API server whether a caller may read the metrics."""
    return [
        rule("authentication.k8s.io", ["tokenreviews"], ["create"]),
        rule("authorization.k8s.io", ["subjectaccessreviews"], ["create"]),
    ]


def optional_rules() -> list[Obj]:
    """Return what the operator uses if it may, and can do without. With these, Healthy has pods' reasons."""
    return [rule("", ["pods"], ["list", "watch"])]


@dataclass
class Permissions:
    """Rules, by where they must hold."""

    watched: list[Obj] = field(default_factory=list)  # In each namespace that the operator watches.
    cluster: list[Obj] = field(default_factory=list)  # Cluster-wide, whatever it watches.
    own: list[Obj] = field(default_factory=list)  # Only in the namespace of its pod.

    def within(self, *, watched: bool) -> list[Obj]:
        """Return the rules for the watched namespaces, or else those for the whole cluster."""
        return self.watched if watched else self.cluster

    def allow(self, kind: Kind, verbs: Iterable[str], subresource: str = "") -> None:
        resource = f"{kind.plural}/{subresource}" if subresource else kind.plural
        self.within(watched=kind.namespaced).append(rule(kind.gvk.group, [resource], verbs))

    def __add__(self, other: "Permissions") -> "Permissions":
        return Permissions(self.watched + other.watched, self.cluster + other.cluster, self.own + other.own)


def runtime_permissions(watches: Iterable[Watch], kinds: Kinds) -> Permissions:
    """Return what the operator needs to watch these kinds, apart from what their runs do."""
    needed = Permissions(own=leader_election_rules())
    for watch in watches:
        if not watch.steps:
            continue
        kind = kinds[watch.gvk]
        needed.allow(kind, (*READ, "update", "patch"))
        if watch.manage_status:
            needed.allow(kind, ("get", "update", "patch"), "status")
        # Some clusters ask for this before they accept an owner reference that blocks deletion.
        needed.allow(kind, ("update",), "finalizers")
        # A resource with no namespace has its Events and its release in `default`, wherever the operator is.
        beside = needed.within(watched=kind.namespaced)
        beside.append(rule("", ["events"], ["create", "patch"]))
        for trigger in watch.triggers:
            needed.allow(kinds[trigger.gvk], READ)
        beside += [each for backend in watch.backends for each in backend.rules]
        used = {name for expression in expressions_in(watch) for name in expression.compiled.names}
        beside += [rule("", [f"{name}s"], READ) for name in ("configmap", "secret") if name in used]
    return needed


class _Grant(NamedTuple):
    """One verb on one resource or URL. A non-resource URL has None for its group."""

    group: str | None
    resource: str
    name: str
    verb: str

    def is_within(self, other: "_Grant") -> bool:
        if (self.group is None) != (other.group is None):
            return False
        subresource = self.resource.partition("/")[2]
        return (
            other.group in ("*", self.group)
            and other.resource in ("*", self.resource, f"*/{subresource}")
            and other.name in ("", self.name)
            and other.verb in ("*", self.verb)
        )


def _grants(rules: Iterable[Obj]) -> Iterator[_Grant]:
    for each in rules:
        verbs, names = each.get("verbs") or (), each.get("resourceNames") or [""]
        parts = itertools.product(each.get("apiGroups") or (), each.get("resources") or (), names, verbs)
        yield from itertools.starmap(_Grant, parts)
        for url, verb in itertools.product(each.get("nonResourceURLs") or (), verbs):
            yield _Grant(None, url, "", verb)


def missing_rules(needed: Iterable[Obj], held: Iterable[Obj] = ()) -> list[Obj]:
    """Return what `held` lacks of `needed`, as few rules in a fixed order."""
    holding = set(_grants(held))
    verbs: dict[tuple[str | None, str, str], set[str]] = {}
    for grant in set(_grants(needed)):
        if not any(map(grant.is_within, holding)):
            verbs.setdefault(grant[:3], set()).add(grant.verb)
    resources: dict[tuple[str | None, str, tuple[str, ...]], list[str]] = {}
    for group, resource, name in sorted(verbs, key=lambda key: (key[0] is None, key[0] or "", *key[1:])):
        ordered = tuple(sorted(verbs[group, resource, name], key=_verb_order))
        resources.setdefault((group, name, ordered), []).append(resource)
    return [
        {"nonResourceURLs": names, "verbs": list(allowed)}
        if group is None
        else rule(group, names, allowed, [name] if name else [])
        for (group, name, allowed), names in resources.items()
    ]


def _verb_order(verb: str) -> tuple[int, str]:
    return (MANAGE.index(verb) if verb in MANAGE else len(MANAGE), verb)
