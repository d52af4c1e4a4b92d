"""`operator new`, `init`, `create api` and `generate manifests`, as far as they need no cluster."""

import codecs
import subprocess

import pytest
import yaml

from helpers import write_files
from scaffolding import init, invoke, new, operator, refusal, snapshot, verbs
from watchkeeper.kube.kinds import plural_of
from watchkeeper.kube.yaml.documents import read_objects
from watchkeeper.project.project import Project
from watchkeeper.project.rules import missing_rules, rule
from watchkeeper.project.watches.loader import load_watches

ADD_QUEUE = "create api --group=jobs --version=v1 --kind=Queue"


def kinds(project):
    return [str(watch.gvk) for watch in load_watches(project / "watches.yaml").watches]


def test_new_writes_operator_sdks_layout_and_names_no_namespace(tmp_path):
    project = new(tmp_path, "--generate-playbook", group="gpte.opentlc.com", kind="Gitea")
    assert snapshot(project).keys() >= {
        *("watches.yaml", "requirements.yml", "build/Dockerfile", "playbook.yml", "tests/gitea.yaml"),
        *("roles/gitea/tasks/main.yml", "deploy/crds/gpte.opentlc.com_giteas_crd.yaml"),
        *("deploy/crds/gpte.opentlc.com_v1_gitea_cr.yaml", "deploy/operator.yaml", "deploy/role.yaml"),
        *("deploy/role_binding.yaml", "deploy/service_account.yaml"),
    }
    assert not [path for path in project.glob("deploy/**/*.yaml") if "namespace:" in path.read_text()]
    assert verbs(project / "deploy/role.yaml", "Role", "giteas") == {
        "get",
        "list",
        "watch",
        "update",
        "patch",
    }


def test_a_cluster_scoped_operator_watches_everywhere_but_holds_leases_only_at_home(tmp_path):
    project = new(tmp_path, "--cluster-scoped")
    role = project / "deploy/role.yaml"
    assert "watch" in verbs(role, "ClusterRole", "apps")
    assert not verbs(role, "ClusterRole", "leases")
    assert "update" in verbs(role, "Role", "leases")
    [deployment] = read_objects(project / "deploy/operator.yaml")
    assert {"name": "WATCH_NAMESPACE", "value": ""} in deployment["spec"]["template"]["spec"]["containers"][
        0
    ]["env"]


@pytest.mark.parametrize(
    ("kind", "plural"),
    [
        ("Nginx", "nginxes"),
        ("Policy", "policies"),
        ("Gateway", "gateways"),
        ("Ingress", "ingresses"),
        ("Prometheus", "prometheuses"),
        ("Endpoints", "endpoints"),
        ("Mesh", "meshes"),
        ("Y", "ys"),
    ],
)
def test_plurals(kind, plural):
    assert plural_of(kind) == plural


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("My_Op --api-version=a.io/v1 --kind=A", "can't name a project"),
        ("'' --api-version=a.io/v1 --kind=A", "can't name a project"),
        ("deep/er/op --api-version=a.io --kind=A", "GROUP/VERSION"),
        ("deep/er/op --api-version=apps/v1 --kind=A", "not an API group"),
        ("op --api-version=A.io/v1 --kind=A", "not an API group"),
        ("op --api-version=x.k8s.io/v1 --kind=A", "reserved for Kubernetes"),
        ("op --api-version=a.io/1.0 --kind=A", "not an API version"),
        ("op --api-version=a.io/v1 --kind=my-app", "such as MyApp"),
        ("op --api-version=a.io/v1 --kind=A --plural=As", "not a plural"),
        ("op --api-version=a.io/v1", "give --kind"),
        ("op --kind=A", "give --api-version"),
        ("op --api-version=a.io/v1 --kind=A --type=go", "'ansible', 'helm', 'python'"),
        ("op --api-version=a.io/v1 --kind=A --type=helm --generate-playbook", "is for the type ansible"),
        ("op --helm-chart=./none", "does not exist"),
        ("op --helm-chart=full", "no Chart.yaml"),
        ("op --helm-chart=full/file", "not a chart's archive"),
        ("full --api-version=a.io/v1 --kind=A", "is not empty"),
        ("full/file/op --api-version=a.io/v1 --kind=A", "can't hold a project"),
    ],
)
def test_bad_input_to_new_is_refused_with_nothing_written(tmp_path, line, words):
    write_files(tmp_path, {"full/file": "text"})
    assert words in refusal(tmp_path, f"new {line}")


def test_init_takes_a_fresh_repository_and_nothing_else(tmp_path):
    folder = write_files(tmp_path / "op", {"README.md": "Mine", ".git/HEAD": "", "notes.txt": ""})
    assert "it has notes.txt" in refusal(folder, "init")
    (folder / "notes.txt").unlink()
    assert "not a domain" in refusal(folder, "init --domain=Example.com")
    assert "not an operator project" in refusal(folder, ADD_QUEUE)
    operator(folder, "init --domain=a.io --repo=a.io/op --plugins=ansible.sdk.operatorframework.io/v1")
    operator(folder, ADD_QUEUE + " --namespaced=false")
    assert (folder / "README.md").read_text() == "Mine"
    assert (folder / "roles/queue").is_dir()
    assert (folder / "config/samples/jobs_v1_queue.yaml").is_file()
    assert Project(folder).crds()[0]["spec"]["scope"] == "Cluster"
    settings = yaml.safe_load((folder / "PROJECT").read_text())
    assert (settings["repo"], [each["kind"] for each in settings["resources"]]) == ("a.io/op", ["Queue"])


def test_the_makefile_has_the_usual_targets(tmp_path):
    project = init(tmp_path)

    def make(*arguments):
        return subprocess.run(
            ["make", *arguments], cwd=project, check=True, capture_output=True, text=True
        ).stdout

    targets = "help generate manifests build run test install docker-build docker-push deploy undeploy"
    assert set(make("help").split()) >= set(targets.split())
    assert "operator deploy --image a:1" in make("-n", "deploy", "IMG=a:1")


def test_create_api_keeps_comments_edits_and_line_ends(tmp_path):
    project = new(tmp_path)
    mine = "rules:\n  # Mine.\n  - {apiGroups: [batch], resources: [jobs], verbs: ['*']}\n"
    edited = {
        "watches.yaml": codecs.BOM_UTF8
        + b"# Mine.\r\n-   {Group: cache.example.com, version: v1, kind: App, role: app}\r\n",
        "deploy/role.yaml": (project / "deploy/role.yaml").read_text().replace("rules:\n", mine),
    }
    write_files(project, edited)
    operator(project, ADD_QUEUE)
    watches = (project / "watches.yaml").read_bytes()
    assert watches.startswith(edited["watches.yaml"])
    assert watches.count(b"\n") == watches.count(b"\r\n")
    assert kinds(project) == ["App (cache.example.com/v1)", "Queue (jobs.example.com/v1)"]
    assert mine in (project / "deploy/role.yaml").read_text()
    assert "watch" in verbs(project / "deploy/role.yaml", "Role", "queues")


def test_create_api_overwrites_only_by_force(tmp_path):
    project = new(tmp_path)
    write_files(project, {"roles/queue/tasks/main.yml": "# Mine."})
    assert "roles/queue/tasks/main.yml already exists" in refusal(project, ADD_QUEUE)
    operator(project, ADD_QUEUE + " --force")
    assert "already has Queue" in refusal(project, ADD_QUEUE)
    before = snapshot(project)
    write_files(project, {"roles/queue/tasks/main.yml": "# Mine."})
    operator(project, ADD_QUEUE + " --force")
    assert snapshot(project) == before


def test_a_failure_after_the_first_write_takes_everything_back(tmp_path):
    project = new(tmp_path)
    write_files(
        project, {"roles/app/meta/argument_specs.yml": "argument_specs: {main: {options: {a: {type: x}}}}"}
    )
    assert "a has the type 'x'" in refusal(project, ADD_QUEUE)


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("PROJECT", "a: ["),
        ("config/default/kustomization.yaml", "resources: 3"),
        ("config/rbac/role.yaml", ""),
        ("config/manager/manager.yaml", "- a"),
        (
            "config/crd/bases/a.yaml",
            "{apiVersion: a/v1, kind: CustomResourceDefinition, metadata: {name: a}}",
        ),
    ],
)
def test_a_damaged_file_is_named(tmp_path, path, content):
    assert path in refusal(write_files(init(tmp_path), {path: content}), ADD_QUEUE)


def test_a_kind_with_no_namespace_gets_a_cluster_role_beside_the_role(tmp_path):
    project = new(tmp_path)
    operator(project, ADD_QUEUE + " --namespaced=false")
    assert "watch" in verbs(project / "deploy/role.yaml", "ClusterRole", "queues")
    assert not verbs(project / "deploy/role.yaml", "ClusterRole", "apps")
    bindings = read_objects(project / "deploy/role_binding.yaml")
    assert [binding["roleRef"]["kind"] for binding in bindings] == ["Role", "ClusterRole"]


@pytest.mark.parametrize("backend", ["ansible", "python"])
def test_further_versions_are_served_but_not_watched_again(tmp_path, backend):
    project = new(tmp_path, backend=backend)
    operator(project, "create api --group=cache --version=v2 --kind=App")
    operator(project, "create api --group=cache --version=v3beta1 --kind=App")
    [crd] = Project(project).crds()
    assert [(each["name"], each["storage"]) for each in crd["spec"]["versions"]] == [
        ("v1", True),
        ("v2", False),
        ("v3beta1", False),
    ]
    assert kinds(project) == ["App (cache.example.com/v1)"]


@pytest.mark.parametrize("backend", ["ansible", "helm", "python"])
def test_kinds_whose_names_mean_something_in_yaml_or_python_or_clash(tmp_path, backend):
    project = new(tmp_path, kind="No", backend=backend)
    for group, kind in (("other", "No"), ("cache", "Class"), ("cache", "None"), ("cache", "Resource")):
        operator(project, f"create api --group={group} --version=v1 --kind={kind}")
    assert len({str(watch.content) for watch in load_watches(project / "watches.yaml").watches}) == 5
    assert sorted(crd["spec"]["names"]["kind"] for crd in Project(project).crds()) == [
        "Class",
        "No",
        "No",
        "None",
        "Resource",
    ]


def test_generate_manifests_follows_watches_and_check_tells_when_it_must(tmp_path):
    project = new(tmp_path)
    role, watches = project / "deploy/role.yaml", project / "watches.yaml"
    plain = watches.read_text()
    role.write_text(role.read_text() + "  - {apiGroups: [batch], resources: [jobs], verbs: [get]}\n")
    operator(project, "generate manifests --check")

    watches.write_text(plain + "  triggers: [{version: v1, kind: Service, byName: true}]\n")
    assert "out of date: deploy/role.yaml" in refusal(project, "generate manifests --check")
    operator(project, "generate manifests")
    assert verbs(role, "Role", "services") == {"get", "list", "watch"}
    assert invoke(project, "generate manifests --check").exit_code == 0

    watches.write_text(plain)
    operator(project, "generate manifests")
    assert (verbs(role, "Role", "services"), verbs(role, "Role", "jobs")) == (set(), {"get"})


def test_missing_rules_knows_wildcards_and_names():
    needed = [
        rule("", ["secrets", "pods/log", "pods"], ["get", "list"]),
        rule("apps", ["deployments"], ["get"]),
    ]
    held = [rule("", ["secrets"], ["*"], ["one"]), rule("*", ["*/log"], ["*"]), rule("", ["pods"], ["get"])]
    assert missing_rules(needed, [*held, rule("apps", ["*"], ["get"])]) == [
        rule("", ["pods"], ["list"]),
        rule("", ["secrets"], ["get", "list"]),
    ]
