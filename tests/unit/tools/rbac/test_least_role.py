import pytest

import scaffolding
from helpers import Kind, config_map, write_files
from watchkeeper.backends.ansible.declaration import Playbook
from watchkeeper.backends.helm.declaration import Chart
from watchkeeper.kube.kinds import Kinds
from watchkeeper.kube.objects import Ref
from watchkeeper.project import manifests
from watchkeeper.project.project import Project
from watchkeeper.project.roles import least_rules
from watchkeeper.project.rules import Permissions, rule
from watchkeeper.project.watches.model import Watch
from watchkeeper.project.watches.steps import Step
from watchkeeper.proxy.ledger import Entry, Ledger
from watchkeeper.proxy.target import Target
from watchkeeper.support.errors import UserError
from watchkeeper.tools.rbac.needs import Needs


def needs_of(*calls, written=(), namespaces=("home",), **watch):
    ledger, needs = Ledger(), Needs(Kinds(), namespaces)
    for verb, resource, namespace in calls:
        plural, _, subresource = resource.partition("/")
        ledger.called(Target(verb, "", "v1", plural, namespace, "a", subresource), 200)
    needs.add_run(ledger, written, Watch(Kind().gvk, **{"content": None} | watch), "home")
    return needs


def rules_of(needs):
    return least_rules(needs.permissions + needs.granted, all_namespaces=not needs.namespaces)


def test_calls_outside_the_resources_namespace_need_a_cluster_role():
    calls = [("get", "secrets", "home"), ("list", "pods", "other"), ("list", "services", "")]
    confined = needs_of(*calls)
    assert rules_of(confined) == {
        "Role": [rule("", ["secrets"], ["get"])],
        "ClusterRole": [rule("", ["pods", "services"], ["list"])],
    }
    assert "(other)" in confined.notes([])[0]
    assert list(rules_of(needs_of(*calls, namespaces=()))) == ["ClusterRole"]


OWNER = {"apiVersion": "v1", "kind": "Pod", "name": "owner", "uid": "1"}


@pytest.mark.parametrize(
    ("created", "mode", "owners_of_each_write", "needs_delete"),
    [
        (True, "", [[OWNER], [OWNER]], False),
        (False, "", [[]], False),
        (True, "keep", [[]], False),
        (True, "shared", [[OWNER]], True),
        (True, "adopt", [[OWNER]], True),
        (False, "", [[OWNER]], True),
        (True, "keep", [[OWNER], []], True),
    ],
)
def test_changing_the_owners_of_an_object_needs_delete(created, mode, owners_of_each_write, needs_delete):
    marks = {"namespace": "home", "uid": "2", "annotations": {"watchkeeper.dev/ownership": mode}}
    written = [config_map("a", **marks, ownerReferences=owners) for owners in owners_of_each_write]
    ledger, needs = Ledger(), Needs(Kinds(), ["home"])
    ledger.objects[Ref.of(written[0])] = Entry(created=created)
    needs.add_run(ledger, written, None, "home")
    assert rules_of(needs) == ({"Role": [rule("", ["configmaps"], ["delete"])]} if needs_delete else {})


@pytest.mark.parametrize(
    ("verb", "owners", "needs_delete"),
    [
        ("patch", [OWNER | {"kind": "Widget"}], True),
        ("create", [OWNER | {"kind": "Widget"}], False),
        ("patch", [OWNER], False),
        ("patch", [], False),
    ],
    ids=["a child", "one that is never changed", "another's child", "a kept object"],
)
def test_owning_a_restored_child_again_needs_delete(verb, owners, needs_delete):
    written = [config_map("a", namespace="home", uid="2", ownerReferences=owners)]
    needs = needs_of((verb, "configmaps", "home"), written=written)
    assert needs.for_repairs().watched == ([rule("", ["configmaps"], ["delete"])] if needs_delete else [])


@pytest.mark.parametrize(("owner", "role"), [("Pod", "Role"), ("Node", "ClusterRole")])
def test_blocking_an_owners_deletion_needs_its_finalizers_where_the_owner_is(owner, role):
    blocking = [OWNER | {"kind": owner, "blockOwnerDeletion": True}]
    needs = needs_of(written=[config_map("a", namespace="home", uid="2", ownerReferences=blocking)])
    assert rules_of(needs) == {role: [rule("", [f"{owner.lower()}s/finalizers"], ["update"])]}


def test_exec_needs_the_verbs_of_both_protocols():
    assert rules_of(needs_of(("get", "pods/exec", "home"))) == {
        "Role": [rule("", ["pods/exec"], ["get", "create"])]
    }


def test_what_is_created_may_be_pruned():
    rules = rules_of(needs_of(("create", "services", "home"), prune=True))
    assert rules == {"Role": [rule("", ["services"], ["get", "create", "delete"])]}


def test_what_a_chart_creates_may_be_upgraded(tmp_path):
    rules = rules_of(needs_of(("create", "services", "home"), content=Chart(tmp_path)))
    assert rules == {"Role": [rule("", ["services"], ["get", "create", "patch", "delete"])]}


def test_a_chart_that_installs_a_crd_is_not_given_the_right_to_delete_every_crd(tmp_path):
    ledger, needs = Ledger(), Needs(Kinds(), ())
    ledger.called(
        Target("create", "apiextensions.k8s.io", "v1", "customresourcedefinitions", "", "a", ""), 201
    )
    needs.add_run(ledger, (), Watch(Kind().gvk, Chart(tmp_path)), "home")
    assert [each["verbs"] for each in rules_of(needs)["ClusterRole"]] == [["get", "create", "patch"]]


def test_only_a_step_that_is_a_chart_needs_to_upgrade_what_it_created(tmp_path):
    steps = (Step(Chart(tmp_path), "server"), Step(Playbook(tmp_path), "account"))
    ledger, needs = Ledger(), Needs(Kinds(), ["home"])
    for ledger.step, plural in [("server", "services"), ("account", "secrets")]:
        ledger.called(Target("create", "", "v1", plural, "home", "a", ""), 201)
    needs.add_run(ledger, (), Watch(Kind().gvk, None, listed_steps=steps), "home")
    verbs = {each["resources"][0]: each["verbs"] for each in rules_of(needs)["Role"]}
    assert verbs == {"services": ["get", "create", "patch", "delete"], "secrets": ["create"]}


def test_a_kind_that_no_run_changed_is_pointed_out():
    needs = needs_of(("create", "services", "home"), ("create", "pods", "home"), ("patch", "pods", "home"))
    [note] = needs.notes(rules_of(needs)["Role"])
    assert note.startswith("Runs created services but")


def test_blocking_an_owners_deletion_needs_its_finalizers():
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "blockOwnerDeletion": True}
    written = [config_map("a", namespace="home", ownerReferences=[owner])]
    assert rules_of(needs_of(written=written)) == {
        "Role": [rule("apps", ["deployments/finalizers"], ["update"])]
    }


def test_binding_a_role_of_the_runs_own_needs_its_rules_and_no_bind():
    granted = [rule("", ["nodes"], ["get"])]
    written = [
        manifests.role("ClusterRole", "a", "a", granted),
        manifests.binding("ClusterRole", "a", "b", "a", "a"),
    ]
    assert rules_of(needs_of(written=written)) == {"ClusterRole": granted}


@pytest.mark.parametrize(("verbs", "suffices"), [(["escalate", "bind"], True), (["escalate"], False)])
def test_a_role_that_may_escalate_need_not_hold_what_it_grants(tmp_path, verbs, suffices):
    granted = [rule("", ["nodes"], ["get"])]
    needs = needs_of(
        written=[
            manifests.role("ClusterRole", "a", "a", granted),
            manifests.binding("ClusterRole", "a", "b", "a", "a"),
        ]
    )
    held = [rule(manifests.RBAC_GROUP, ["clusterroles"], verbs)]
    write_files(tmp_path, {"deploy/role.yaml": manifests.role("ClusterRole", "a", "a", held)})

    escalating = least_rules(needs.escalation, all_namespaces=True)
    comparison = Project(tmp_path).roles().compare(rules_of(needs), escalating, Permissions())

    assert comparison.missing == ({} if suffices else {"ClusterRole": granted})


def test_only_bound_roles_count_as_held(tmp_path):
    leases, pods, nodes = ([rule("", [plural], ["get"])] for plural in ("leases", "pods", "nodes"))
    write_files(
        tmp_path / "config/rbac",
        {
            "role.yaml": manifests.role("ClusterRole", "main", "a", nodes),
            "election.yaml": manifests.role("Role", "election", "a", leases),
            "election_binding.yaml": manifests.binding("Role", "election", "a", "a", "a"),
            "viewer.yaml": manifests.role("ClusterRole", "viewer", "a", pods),
        },
    )
    roles = Project(tmp_path).roles()
    needed = {"ClusterRole": pods, "Role": leases}
    comparison = roles.compare(needed, needed, Permissions())
    assert roles.all_namespaces
    assert (comparison.missing, comparison.unused) == ({"ClusterRole": pods}, {"ClusterRole": nodes})


@pytest.mark.parametrize("command", ["new app --api-version=a.example.com/v1 --kind=App", "init"])
def test_a_new_project_may_watch_pods_which_is_not_called_unused(tmp_path, command):
    folder = tmp_path / "app"
    folder.mkdir()
    scaffolding.operator(folder if command == "init" else tmp_path, command)
    roles, pods = Project(folder).roles(), {"Role": [rule("", ["pods"], ["list", "watch"])]}
    assert not roles.compare(pods, pods, Permissions()).missing
    assert "pods" not in str(roles.compare({}, {}, Permissions()).unused)


def test_a_malformed_rule_is_named(tmp_path):
    write_files(tmp_path, {"deploy/role.yaml": manifests.role("Role", "a", "a", [{"verbs": "get"}])})
    with pytest.raises(UserError, match=r"role\.yaml: each rule must have lists"):
        Project(tmp_path).roles()


@pytest.mark.parametrize("flags", ["--write --check", "--strict"])
def test_flags_that_make_no_sense_together_are_refused(tmp_path, flags):
    assert "--" in scaffolding.refusal(tmp_path, f"rbac {flags}")
