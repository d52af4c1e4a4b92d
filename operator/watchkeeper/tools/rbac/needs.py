"""Works out the rules that runs need from their ledgers. It does no I/O."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from watchkeeper.kube.discovery import ApiResource
from watchkeeper.kube.kinds import Kinds
from watchkeeper.kube.objects import CRD, GVK, Obj, Ref
from watchkeeper.project.manifests import RBAC_GROUP
from watchkeeper.project.roles import binds
from watchkeeper.project.rules import READ, Permissions, missing_rules, rule
from watchkeeper.project.watches.model import Watch
from watchkeeper.proxy.ledger import Ledger
from watchkeeper.proxy.ownership import mode_of, references
from watchkeeper.proxy.target import Target

# These need `get` over WebSocket, and `create` over SPDY. Newer servers ask for `create` with both.
_STREAMING = ("exec", "attach", "portforward")
_NEVER_CHANGED = ("events", "reviews")


@dataclass
class Needs:
    """`namespaces` are those in which a Role would be bound. With none, the operator watches all."""

    kinds: Kinds
    namespaces: Collection[str]
    permissions: Permissions = field(default_factory=Permissions)
    # To write and bind a role, the operator must either hold its rules or have `escalate` and `bind`.
    granted: Permissions = field(default_factory=Permissions)
    escalation: Permissions = field(default_factory=Permissions)
    _elsewhere: set[str] = field(default_factory=set)
    _created: set[tuple[str, str]] = field(default_factory=set)
    _children: set[tuple[str, str, bool]] = field(default_factory=set)  # Group, plural, and whether watched.
    _references: dict[str, list[Obj]] = field(default_factory=dict)  # The latest owners, by an object's UID.

    def add_watch(self, resource: ApiResource, namespace: str) -> None:
        """The runtime watches the kinds that runs own or read."""
        is_watched = resource.namespaced and (not self.namespaces or namespace in self.namespaces)
        self.permissions.within(watched=is_watched).append(rule(resource.gvk.group, [resource.plural], READ))

    def add_run(
        self, ledger: Ledger, written: Sequence[Obj], watch: Watch | None, namespace: str | None
    ) -> None:
        """`watch` and `namespace` are those of the run's resource. A webhook's run has neither."""
        created = {
            (ref.gvk.group, ref.namespace, ref.name) for ref, entry in ledger.objects.items() if entry.created
        }
        for target in ledger.calls:
            if target.plural.startswith("selfsubject"):  # Everyone may ask about themselves.
                continue
            verbs = _verbs(target, is_new=(target.group, target.namespace, target.name) in created)
            if "create" in verbs and not target.subresource and not target.plural.endswith(_NEVER_CHANGED):
                self._created.add((target.group, target.plural))
                later = _later_verbs(watch, ledger.creating_steps.get((target.group, target.plural), ()))
                # A CRD takes its resources along, so only a run that did delete one earns that verb.
                verbs += [verb for verb in later if (target.group, verb) != (CRD.group, "delete")]
            is_watched = self._is_watched(target.namespace, namespace)
            self.permissions.within(watched=is_watched).append(rule(target.group, [target.resource], verbs))
        for obj in written:
            is_watched = self._is_watched(obj["metadata"].get("namespace", ""), namespace)
            entry = ledger.objects.get(Ref.of(obj))
            is_new = entry is None or entry.created
            self._add_owners_of(obj, is_watched, is_new=is_new)
            if watch and any(_owner_kind(each).kind == watch.gvk.kind for each in references(obj)):
                kind = self.kinds[GVK.of(obj)]
                self._children.add((kind.gvk.group, kind.plural, is_watched))
            if GVK.of(obj).group == RBAC_GROUP:
                self._add_granting(obj, written, is_watched)

    def for_repairs(self) -> Permissions:
        """Return what OpenShift asks for before a child's owner reference is put back or moved on.

        That follows a restore or a new API version, which tests rarely have. Elsewhere a patch is enough,
        so a kind that the role may not change gets nothing.
        """
        needed, held = Permissions(), self.permissions.watched + self.permissions.cluster
        for group, plural, is_watched in sorted(self._children):
            if _may_change(group, plural, held):
                needed.within(watched=is_watched).append(rule(group, [plural], ["delete"]))
        return needed

    def notes(self, held: Sequence[Obj]) -> list[str]:
        notes = []
        if self._elsewhere:
            notes.append(
                f"Runs reach into other namespaces ({', '.join(sorted(self._elsewhere))}), which a "
                "Role can't cover, so those rules are in a ClusterRole."
            )
        never_changed = [
            plural for group, plural in sorted(self._created) if not _may_change(group, plural, held)
        ]
        if never_changed:
            notes.append(
                f"Runs created {', '.join(never_changed)} but changed none, so the role allows no change. "
                "If a changed resource leads to it, add a scenario that makes the change."
            )
        return notes

    def _is_watched(self, namespace: str, resource_namespace: str | None) -> bool:
        if not namespace or not self.namespaces:
            return bool(namespace)
        if namespace in self.namespaces and resource_namespace in (None, namespace):
            return True
        self._elsewhere.add(namespace)
        return False

    def _add_owners_of(self, obj: Obj, is_watched: bool, *, is_new: bool) -> None:
        """Add what OwnerReferencesPermissionEnforcement asks of whoever writes the object."""
        owners, uid = references(obj), obj["metadata"].get("uid", "")
        earlier = self._references.get(uid, owners if is_new else [])
        self._references[uid] = owners
        # A shared or adopted object may be there already in production, though no test had it so.
        if owners != earlier or (owners and mode_of(obj) in ("shared", "adopt")):
            kind = self.kinds[GVK.of(obj)]
            self.permissions.within(watched=is_watched).append(
                rule(kind.gvk.group, [kind.plural], ["delete"])
            )
        for reference in owners:
            if reference.get("blockOwnerDeletion"):
                owner = self.kinds[_owner_kind(reference)]
                # The API server asks about the owner, so no Role will do for one that has no namespace.
                needed = self.permissions.within(watched=is_watched and owner.namespaced)
                needed.append(rule(owner.gvk.group, [f"{owner.plural}/finalizers"], ["update"]))

    def _add_granting(self, obj: Obj, written: Sequence[Obj], is_watched: bool) -> None:
        role = obj.get("roleRef") or obj
        plural = [f"{role['kind'].lower()}s"]
        needed = self.permissions.within(watched=is_watched)
        escalation = self.escalation.within(watched=is_watched)
        plain = [each for each in written if not each.get("aggregationRule")]
        if obj.get("aggregationRule"):
            needed.append(rule(RBAC_GROUP, plural, ["escalate"]))
        elif role is obj:
            self.granted.within(watched=is_watched).extend(obj.get("rules") or ())
            escalation.append(rule(RBAC_GROUP, plural, ["escalate"]))
        elif any(binds(obj, each["kind"], each["metadata"].get("name")) for each in plain):
            escalation.append(rule(RBAC_GROUP, plural, ["bind"]))
        else:
            needed.append(rule(RBAC_GROUP, plural, ["bind"], [role["name"]]))


def _owner_kind(reference: Obj) -> GVK:
    return GVK.parse(reference["apiVersion"], reference["kind"])


def _may_change(group: str, plural: str, held: Sequence[Obj]) -> bool:
    return any(not missing_rules([rule(group, [plural], [verb])], held) for verb in ("patch", "update"))


def _later_verbs(watch: Watch | None, steps: Collection[str]) -> list[str]:
    """Return what the runtime will do to a created object some day, even if no test got that far."""
    if watch is None:
        return []
    verbs = {step.step: step.backends[0].child_verbs for step in watch.steps}
    found = [verb for name in steps for verb in verbs.get(name, ())]
    return found or (["get", "delete"] if watch.prune else [])


def _verbs(target: Target, *, is_new: bool) -> list[str]:
    if target.subresource in _STREAMING:
        return ["get", "create"]
    if is_new and target.verb in ("patch", "update") and not target.subresource:
        return [target.verb, "create"]  # Server-side apply of an object that is not there yet.
    return [target.verb]
