"""Grants the operator what it needs beyond upstream's, where that is harmless, and lists the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from watchkeeper.kube.kinds import Kinds
from watchkeeper.kube.objects import Obj
from watchkeeper.kube.yaml.documents import load_documents
from watchkeeper.project import layout
from watchkeeper.project.project import Project
from watchkeeper.project.roles import CLUSTER_ROLE, ROLE, ROLE_KINDS, Rules, lacking, least_rules
from watchkeeper.project.rules import optional_rules, runtime_permissions
from watchkeeper.project.watches.model import Watch
from watchkeeper.project.yaml_text import Document, KeyPath
from watchkeeper.tools.migrate.journal import Journal, line_of
from watchkeeper.tools.migrate.pod import Deployment

RBAC = "RBAC"

# These give no access to anything of the users'.
_REASONS = {
    "events": "Let the operator record Events, which say why a run failed.",
    "leases": "Let the operator hold the Lease that elects its leader.",
}
_ESSENTIAL = "The operator itself needs these, and no role grants them. Add them to the role."
_FOR_THE_RECORD = "With these, the operator would read such a resource afresh, and keep its last runs on it."
_OPTIONAL = "With this, the condition Healthy would also say why a pod is not ready."


@dataclass(frozen=True)
class _Place:
    """A list of rules in a file."""

    path: str
    index: int
    keys: KeyPath
    line: int


@dataclass(frozen=True)
class _Roles:
    held: Rules
    places: dict[str, _Place]  # By the kind of role, as it is bound.
    all_namespaces: bool


def update(
    journal: Journal,
    project: Project,
    watches: Sequence[Watch],
    deployment: Deployment | None,
    *,
    elects: bool,
) -> None:
    roles = _in_files(project, deployment) or (deployment and _in_service_version(deployment))
    if not roles:
        advice = "No role was found. `operator rbac` prints the least one that the operator needs."
        journal.note(RBAC, "", 0, advice)
        return
    main_kind = CLUSTER_ROLE if roles.all_namespaces else ROLE
    main, kinds = roles.places[main_kind], Kinds(project.crds())

    def missing(watched: Sequence[Watch]) -> list[tuple[str, Obj]]:
        """Return a rule for each resource, with the kind of role that must hold it."""
        needed = runtime_permissions(watched, kinds)
        needed.own = needed.own if elects else []
        found = lacking(least_rules(needed, all_namespaces=roles.all_namespaces), roles.held)
        rules = [(kind, rule) for kind, listed in found.items() for rule in listed]
        return [(kind, rule | {"resources": [name]}) for kind, rule in rules for name in rule["resources"]]

    essential = missing([watch for watch in watches if watch.manage_status or watch.finalizer])
    additions = []
    for kind, rule in missing(watches):
        [resource] = rule["resources"]
        if resource in _REASONS and kind in roles.places:
            additions.append((roles.places[kind], rule, _REASONS[resource]))
        elif resource.endswith("/finalizers"):  # Only some clusters ask for that, and of upstream too.
            continue
        elif (kind, rule) in essential:
            journal.by_hand(main.path, main.line, _ESSENTIAL, _described(kind, rule))
        else:
            journal.note(RBAC, main.path, main.line, _FOR_THE_RECORD, _described(kind, rule))
    for rule in lacking({ROLE: optional_rules()}, roles.held).get(ROLE, ()):
        journal.note(RBAC, main.path, main.line, _OPTIONAL, _described(main_kind, rule))
    for place, rule, reason in additions:
        change = partial(Document.append, path=place.keys, items=[rule])
        journal.edit_yaml(place.path, place.index, reason, change, place.line)


def _described(kind: str, rule: Obj) -> str:
    resource, slash, subresource = rule["resources"][0].partition("/")
    name = ".".join(filter(None, [resource, rule["apiGroups"][0]])) + slash + subresource
    return f"{', '.join(rule['verbs'])} on {name}, in a {kind}"


def _in_files(project: Project, deployment: Deployment | None) -> _Roles | None:
    if (roles := project.roles()) is None or not (listed := _roles_in(project, roles.path)):
        return None
    main = next(iter(listed.values()))
    if not roles.all_namespaces:
        return _Roles(roles.held, {ROLE: main}, False)
    own = layout.KUSTOMIZE.own_role
    beside = (_roles_in(project, own) if project.files.exists(own) else {}) | listed
    is_confined = deployment is not None and deployment.names_its_namespaces
    return _Roles(roles.held, {CLUSTER_ROLE: main, ROLE: beside.get(ROLE, main)}, not is_confined)


def _roles_in(project: Project, path: str) -> dict[str, _Place]:
    """Return the first role of each kind, in the file's order."""
    text, places = project.files.read(path), dict[str, _Place]()
    for index, obj in enumerate(load_documents(text, path)):
        if isinstance(obj, dict) and obj.get("kind") in ROLE_KINDS:
            places.setdefault(obj["kind"], _Place(path, index, ("rules",), line_of(text, index, ("rules",))))
    return places


def _in_service_version(deployment: Deployment) -> _Roles | None:
    """OLM grants `permissions` in each namespace that the operator is installed for."""
    document, places = deployment.document, dict[str, _Place]()
    held: Rules = {}
    for kind, key in ((ROLE, "permissions"), (CLUSTER_ROLE, "clusterPermissions")):
        listed = ("spec", "install", "spec", key)
        for number in range(len(document.items(*listed))):
            if document.get(*listed, number, "serviceAccountName") == deployment.account:
                keys = (*listed, number, "rules")
                held.setdefault(kind, []).extend(document.items(*keys))
                places.setdefault(
                    kind,
                    _Place(
                        deployment.path,
                        deployment.index,
                        keys,
                        line_of(document.text, deployment.index, keys),
                    ),
                )
    if not places:
        return None
    return _Roles(held, {ROLE: next(iter(places.values()))} | places, ROLE not in places)
