"""`operator rbac`, and what a missing rule looks like at run time."""

import pytest

import scaffolding
from commands import json_of, run_command
from helpers import REPOSITORY, Kind, config_map, write_project
from pod_specs import controlled, pod
from watchkeeper.kube.kinds import Kinds
from watchkeeper.project import manifests
from watchkeeper.project.rules import rule, runtime_permissions
from watchkeeper.project.watches.loader import load_watches
from watchkeeper.testing import condition

KIND = Kind()
RBAC = "rbac.authorization.k8s.io"
HANDLER = f"""
    def reconcile(resource, client):
        client.find("Secret", "optional")
        client.apply({config_map("settings")!r})
        head = {{"apiVersion": "{RBAC}/v1", "metadata": {{"name": "reader"}}}}
        client.apply(head | {{"kind": "Role", "rules": [{rule("", ["pods"], ["list"])!r}]}})
        client.delete("Role", "reader")  # As a Helm hook's is.
        view = {{"apiGroup": "{RBAC}", "kind": "ClusterRole", "name": "view"}}
        client.apply(head | {{"kind": "RoleBinding", "roleRef": view}})
        if resource.spec.get("nodes"):
            client.list("Node")

    def check(admission, client):
        client.list("LimitRange")
    """


def allowed(roles):
    return {
        (role["kind"], resource): set(each["verbs"])
        for role in roles
        for each in role["rules"]
        for resource in each["resources"]
    }


@pytest.mark.slow
def test_the_least_role_is_proved_and_compared_with_the_projects(tmp_path):
    held = [rule("", ["configmaps"], ["*"]), rule("", ["services"], ["get"])]
    files = {
        "handlers.py": HANDLER,
        "deploy/crds/sample.yaml": KIND.new(),
        "deploy/role.yaml": manifests.role("Role", "mine", "mine", held),
        "tests/nodes.yaml": {
            "steps": [
                {"apply": KIND.new(spec={"nodes": True})},
                {"expect": "Widget/sample", "conditions": {"Ready": True}},
            ]
        },
    }
    webhooks = [{"type": "validating", "handler": "handlers:check"}]
    write_project(tmp_path, [KIND.watch(handler="handlers:reconcile", webhooks=webhooks)], files, [KIND])

    result = json_of(run_command(tmp_path, "rbac", "--check", "--output=json"), status=1)

    assert (result["proved"], result["problems"]) == (True, [])
    rules, watching = allowed(result["roles"]), {"get", "list", "watch"}
    assert rules["Role", "configmaps"] == watching | {"create", "patch"}
    assert rules["Role", "secrets"] == watching
    assert rules["Role", "limitranges"] == rules["Role", "pods"] == {"list"}
    assert rules["Role", "clusterroles"] == {"bind"}
    assert {key: verbs for key, verbs in rules.items() if key[0] == "ClusterRole"} == {
        ("ClusterRole", "nodes"): {"list"}
    }
    assert "escalate" not in set().union(*rules.values())

    missing, unused = (
        allowed({"kind": kind, "rules": found} for kind, found in result[key].items())
        for key in ("missing", "unused")
    )
    assert missing.keys() == rules.keys() - {("Role", "configmaps")}
    assert unused == {("Role", "configmaps"): {"*"}, ("Role", "services"): {"get"}}
    assert "On OpenShift the role also needs `delete` on rolebindings, roles," in result["notes"][-1]


@pytest.mark.slow
def test_a_role_that_does_not_suffice_is_not_handed_out(tmp_path):
    handler = """
        from pathlib import Path

        MARK = Path(__file__).with_name("first-uid")

        def reconcile(resource, client):
            if not MARK.exists():
                MARK.write_text(resource.uid)
            if MARK.read_text() != resource.uid:  # Each pass has a resource of its own.
                client.list("Node")
        """
    files = {"handlers.py": handler, "deploy/crds/sample.yaml": KIND.new()}
    write_project(tmp_path, [KIND.watch(handler="handlers:reconcile")], files, [KIND])

    done = run_command(tmp_path, "rbac")

    assert (done.returncode, done.stdout) == (1, "")
    assert "The role does not allow list on nodes." in done.stderr


@pytest.mark.slow
def test_only_the_marked_rules_of_a_scaffolds_role_are_rewritten(tmp_path):
    project = scaffolding.new(tmp_path)
    role, tasks = project / "deploy/role.yaml", project / "roles/app/tasks/main.yml"
    assert "delete" in scaffolding.verbs(role, "Role", "deployments")
    mine = "  - {apiGroups: [batch], resources: [jobs], verbs: [create]}  # For backups.\n"
    role.write_text(role.read_text() + mine)
    backup = "- name: Back up\n  kubernetes.core.k8s: {src: job.yaml}\n  when: backup is defined\n"
    tasks.write_text(backup + tasks.read_text())

    done = run_command(project, "rbac", "--write")

    assert done.returncode == 0, done.stderr
    assert mine in role.read_text()
    assert "not in the role:\n  roles/app/tasks/main.yml:1: Back up\nProved" in done.stderr
    removed, _, kept = done.stdout.partition("outside the marks")
    assert "resources: [deployments]\n-   verbs: [update, delete]" in removed
    assert "resources: [jobs]" in kept
    assert scaffolding.verbs(project / "deploy/role.yaml", "Role", "deployments") == {
        "get",
        "list",
        "watch",
        "create",
        "patch",
    }
    scaffolding.operator(project, "generate manifests --check")


@pytest.mark.slow
def test_the_role_suffices_where_owner_references_are_guarded(tmp_path):
    shared = config_map("common", annotations={"watchkeeper.dev/ownership": "shared"})
    steps = [
        step
        for name in ("first", "second")
        for step in ({"apply": KIND.new(name)}, {"expect": f"Widget/{name}", "conditions": {"Ready": True}})
    ]
    files = {
        "handlers.py": f"def reconcile(resource, client):\n    client.apply({shared!r})\n",
        "tests/sharing.yaml": {"steps": steps},
    }
    write_project(tmp_path, [KIND.watch(handler="handlers:reconcile")], files, [KIND])

    result = json_of(run_command(tmp_path, "rbac", "--output=json"))

    assert result["proved"]
    assert "delete" in allowed(result["roles"])["ClusterRole", "configmaps"]


@pytest.mark.slow
def test_the_role_of_each_type_of_scaffold_covers_a_proved_one(tmp_path):
    project = scaffolding.init(tmp_path)
    for backend in ("ansible", "helm", "python"):
        scaffolding.operator(
            project, f"create api --group=a --version=v1 --kind={backend.title()}App --type={backend}"
        )
    for scenario in project.glob("tests/*.yaml"):  # The samples' checks are enough, and quicker.
        scenario.unlink()

    result = json_of(run_command(project, "rbac", "--check", "--output=json"))

    assert (result["proved"], result["missing"], result["tasksNotRun"]) == (True, {}, [])


@pytest.mark.slow
def test_the_examples_role_covers_what_they_do():
    done = run_command(REPOSITORY, "rbac", "--check")
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_403_puts_the_missing_rule_into_the_status(tmp_path, sandbox, cluster, start_operator):
    project = write_project(
        tmp_path, [KIND.watch(handler="handlers:reconcile")], {"handlers.py": HANDLER}, [KIND]
    )
    needed = runtime_permissions(load_watches(project / "watches.yaml").watches, Kinds([KIND.crd()]))
    cluster.create(manifests.role("Role", "limited", "limited", needed.watched))
    cluster.create(manifests.binding("Role", "limited", "limited", "limited", "limited"))
    start_operator(project, kubeconfig=sandbox.service_account_kubeconfig(cluster.namespace, "limited"))

    failed = cluster.wait_condition(cluster.create(KIND.new()), "Ready", "False")

    assert condition(failed, "Ready")["message"].endswith(
        f"lacks this rule in namespace {cluster.namespace}: "
        '{apiGroups: [""], resources: [secrets], verbs: [get]}'
    )


@pytest.mark.slow
def test_looking_at_a_slow_hooks_pods_or_namespace_is_not_a_need(tmp_path):
    kind, hook = Kind(), controlled("Job", pod("hook", restartPolicy="Never"), completions=4)
    hook["metadata"]["annotations"] = {"helm.sh/hook": "pre-install"}
    files = {
        "chart/Chart.yaml": {"apiVersion": "v2", "name": "chart", "version": "1.0.0"},
        "chart/templates/hook.yaml": hook,
        "deploy/crds/sample.yaml": kind.new(),
    }
    write_project(tmp_path, [kind.watch(chart="chart")], files, [kind])
    result = json_of(run_command(tmp_path, "rbac", "--output=json"))
    allowed = {name for role in result["roles"] for rule in role["rules"] for name in rule["resources"]}
    assert (result["proved"], allowed & {"jobs", "pods", "namespaces"}) == (True, {"jobs"})
