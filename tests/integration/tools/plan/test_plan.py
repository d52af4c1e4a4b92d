"""`operator plan` with real Ansible, Helm and handlers."""

import pytest
import yaml

import charts
from commands import json_of, k8s_task, run_command, secret, workload
from helpers import Kind, config_map, write_files, write_project
from watchkeeper.support import programs
from watchkeeper.testing import Operator
from watchkeeper.tools.plan.changes import UNKNOWN

ROLE, CHART, HANDLER, UNINSTALLED = KINDS = [Kind(name) for name in ("Site", "Release", "Program", "Novelty")]
INNER = Kind("Inner")
PASSWORD = "correct-horse-battery"
CONTENTS = (
    "ConfigMap",
    "Secret",
    "Service",
    "Deployment",
    "Pod",
    "Job",
    "Event",
    *(kind.gvk for kind in KINDS[:3]),
)

TASKS = [
    k8s_task("Keep the password", secret("login", password="{{ password }}", pin="123")),
    k8s_task(
        "Run the site",
        workload("site", env=[{"name": "URL", "value": "db://{{ password }}"}]),
        arguments={"wait": True},
    ),
    k8s_task(
        "Label the site", workload("site") | {"metadata": {"name": "site", "labels": {"again": "true"}}}
    ),
    {
        "kubernetes.core.k8s_info": {
            "kind": "Deployment",
            "namespace": "{{ ansible_operator_meta.namespace }}",
            "label_selectors": ["again=true"],
        },
        "register": "found",
    },
    k8s_task("Count", config_map("count", {"sites": "n={{ found.resources | length }}"})),
    {"name": "Leave a mark", "ansible.builtin.command": "touch {{ mark }}"},
    {"ansible.builtin.pause": {"minutes": 10}},
    k8s_task("Define a kind", INNER.crd()),
    k8s_task("Use the kind", INNER.new("inner")),
]
PROGRAM = """
    from watchkeeper import PermanentError

    def reconcile(resource, client):
        print("a handler may print")
        for name, data in resource.spec["maps"].items():
            client.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
        if resource.spec.get("fail"):
            raise PermanentError("it went wrong")
    """


@pytest.fixture(scope="module")
def project(sandbox, tmp_path_factory):
    program = {"handler": "program:reconcile"}
    folder = write_project(
        tmp_path_factory.mktemp("plan"),
        [
            ROLE.watch(role="site"),
            CHART.watch(chart="chart"),
            HANDLER.watch(**program, prune=True),
            UNINSTALLED.watch(**program),
        ],
        {
            "roles/site/tasks/main.yml": TASKS,
            "program.py": PROGRAM,
            "handler.yaml": [HANDLER.watch(**program, prune=True)],
            "chart.yaml": [CHART.watch(chart="chart")],
            **charts.chart_files(),
        },
        KINDS,
    )
    sandbox.install_crds(kind.crd() for kind in KINDS[:3])
    return folder


@pytest.fixture
def plan(project, sandbox, cluster):
    """Runs a plan of the objects or the flags given, and checks that the namespace is untouched."""

    def versions():
        objects = [obj for kind in CONTENTS for obj in cluster.list(kind)]
        return {obj["metadata"]["uid"]: obj["metadata"]["resourceVersion"] for obj in objects}

    def run(*given, env=None):
        flags = [each for each in given if isinstance(each, str)]
        text = yaml.safe_dump_all(each for each in given if isinstance(each, dict))
        flags += ["--kubeconfig", sandbox.kubeconfig, "-n", cluster.namespace, *(["-f", "-"] if text else [])]
        before = versions()
        done = run_command(project, "plan", *flags, stdin=text, env=env)
        assert versions() == before
        return done

    return run


def settle(project, sandbox, cluster, resource, watches_file, env=None):
    """Have the real operator run a resource, and stop."""
    options = {
        "namespace": cluster.namespace,
        "watches_file": watches_file,
        "install_crds": False,
        "env": env,
    }
    with Operator(project, sandbox, **options) as operator:
        cluster.wait_ready(cluster.create(resource))
        operator.stop()


def by_name(result):
    return {change["name"]: change for change in result["changes"]}


def actions(result):
    return {name: change["action"] for name, change in by_name(result).items()}


def test_a_role_is_planned_for_a_resource_that_does_not_exist_yet(plan, cluster, tmp_path):
    done = plan(
        ROLE.new(spec={"password": PASSWORD, "mark": str(tmp_path / "mark")}), "-ojson", "--detailed-exitcode"
    )
    result = json_of(done, status=2)
    changes = by_name(result)

    assert result["summary"] | {"create": 6, "update": 0, "unverified": 1} == result["summary"]
    assert changes["site"]["task"] == "Label the site"
    assert changes["site"]["after"]["metadata"]["labels"] == {"again": "true"}
    assert changes["site"]["after"]["metadata"]["ownerReferences"][0]["uid"] == UNKNOWN
    assert changes["count"]["after"]["data"] == {"sites": "n=1"}
    assert changes["inner"]["unverified"] == "its CRD is only planned"
    assert cluster.find(INNER.crd()) is None

    assert result["skipped"] == ["Leave a mark (command)"]
    assert not (tmp_path / "mark").exists()
    assert any("Lookups" in note for note in result["notes"])
    assert changes["login"]["after"]["data"] == {"password": "********", "pin": "********"}
    assert PASSWORD not in done.stdout + done.stderr


@pytest.mark.parametrize("major", [3, pytest.param(4, marks=pytest.mark.slow)])
def test_a_chart_is_planned_through_install_and_upgrade(plan, project, sandbox, cluster, tmp_path, major):
    env = charts.Helm(tmp_path, sandbox, major).env
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "example/app:1"}]}
    notes = charts.hook("pre-install,pre-upgrade") | {"helm.sh/hook-delete-policy": "hook-succeeded"}
    job = charts.text("Job", "migrate", notes, "batch/v1", spec={"template": {"spec": pod}})
    objects = [charts.service("front"), charts.deployment("web")]

    install = json_of(plan(CHART.new("app", {"objects": [*objects, job]}), "-ojson", env=env))
    record = "sh.helm.release.v1.app.v"
    assert actions(install) == {"migrate": "temporary"} | dict.fromkeys(
        ("app", "front", "web", f"{record}1"), "create"
    )
    assert by_name(install)[f"{record}1"]["after"]["metadata"]["labels"]["status"] == "deployed"
    assert install["summary"]["unverified"] == 0

    settle(project, sandbox, cluster, CHART.new("app", {"objects": objects}), "chart.yaml", env)
    assert json_of(plan("release/app", "-ojson", "--detailed-exitcode", env=env))["changes"] == []

    spec = {"data": {"colour": "red"}, "objects": [charts.deployment("web"), job]}
    upgrade = json_of(plan(CHART.new("app", spec), "-ojson", env=env))
    assert actions(upgrade) == {
        "app": "update",
        "front": "delete",
        "migrate": "temporary",
        f"{record}1": "update",
        f"{record}2": "create",
    }
    [changed] = [change for change in upgrade["changes"] if change["kind"] == "ConfigMap"]
    assert changed["differences"] == [{"path": "data.colour", "before": "blue", "after": "red"}]


@pytest.mark.slow
@pytest.mark.parametrize(("major", "notes"), [(3, ""), (4, ""), (3, "{{ .Capabilities.KubeVersion }}")])
def test_a_chart_is_planned_with_its_crd_and_namespace(project, sandbox, cluster, tmp_path, major, notes):
    name = f"{cluster.namespace}-new"
    files = charts.chart_files(
        extra={"crds/inner.yaml": INNER.crd(), "templates/inner.yaml": INNER.new("inner")}
    )
    files["chart/templates/NOTES.txt"] = notes  # If the chart reads capabilities, the operator writes crds/.
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
    files["input.yaml"] = yaml.safe_dump_all([CHART.new("app", namespace=name), namespace])
    folder = write_project(tmp_path / "project", [CHART.watch(chart="chart")], files)

    flags = ("-f", "input.yaml", "-ojson", "--kubeconfig", sandbox.kubeconfig)
    result = json_of(run_command(folder, "plan", *flags, env=charts.Helm(tmp_path, sandbox, major).env))

    unverified = {change["kind"] for change in result["changes"] if change["unverified"]}
    assert unverified == {"Release", "ConfigMap", "Secret", "Inner"}
    assert (cluster.find(namespace), cluster.find(INNER.crd())) == (None, None)


def test_the_text_shows_a_diff_and_what_would_be_pruned(plan, project, sandbox, cluster):
    maps = {"stays": {"file": "a\nb\nc\n", "size": "1"}, "goes": {}}
    settle(project, sandbox, cluster, HANDLER.new(spec={"maps": maps}), "handler.yaml")

    done = plan(HANDLER.new(spec={"maps": {"stays": {"file": "a\nB\nc\n", "size": "2"}, "new": {}}}))

    assert done.returncode == 0, done.stderr
    lines = [line.strip() for line in done.stdout.replace(f"{cluster.namespace}/", "").splitlines()]
    for expected in (
        "~ ConfigMap stays will be updated",
        '~ data.size: "1" -> "2"',
        "-   b",
        "+   B",
        "+ ConfigMap new will be created",
        "- ConfigMap goes will be pruned",
    ):
        assert expected in lines
    assert "Python handlers do run" in done.stdout
    assert lines[-1] == "Plan: 1 to create, 2 to update, 1 to delete."


def test_a_plan_says_why_pruning_is_held_back(tmp_path, project, sandbox, cluster):
    files = {"roles/site/tasks/main.yml": [k8s_task("Configure", config_map("settings"))]}
    write_project(tmp_path, [ROLE.watch(role="site", prune=True)], files)
    settle(tmp_path, sandbox, cluster, ROLE.new(), "watches.yaml")
    broken = k8s_task("Configure", config_map("settings", {"a": "{{ undefined_one }}"}), ignore_errors=True)
    write_files(tmp_path, {"roles/site/tasks/main.yml": [broken]})

    flags = ("-ojson", "--kubeconfig", sandbox.kubeconfig, "-n", cluster.namespace)
    result = json_of(run_command(tmp_path, "plan", "site/sample", *flags))

    assert result["changes"] == []
    held_back, stays = result["notes"][-2:]
    assert held_back.startswith("Pruning is held back for Site")
    assert "Configure" in held_back
    assert stays.startswith(f"ConfigMap {cluster.namespace}/settings is not deleted")


def test_a_failed_run_shows_how_far_it_came_even_with_no_crd_installed(plan):
    result = json_of(plan(UNINSTALLED.new(spec={"maps": {"early": {}}, "fail": True}), "-ojson"), status=1)
    assert [change["kind"] for change in result["changes"]] == [
        "CustomResourceDefinition",
        "Novelty",
        "ConfigMap",
    ]
    assert "it went wrong" in result["failures"][0]


def test_what_the_operator_would_refuse_fails_the_plan(plan):
    period = {"ansible.operator-sdk/reconcile-period": "60"}
    result = json_of(plan(UNINSTALLED.new(spec={"maps": {"a": {}}}, annotations=period), "-ojson"), status=1)
    assert "ConfigMap" not in [change["kind"] for change in result["changes"]]
    assert "Unable to parse reconcile period annotation" in result["failures"][0]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("program/missing", "there is no Program"),
        ("gizmo/a", "no kind called 'gizmo'"),
        (config_map("a"), "no resource of a watched kind"),
        ("--no-such-flag", "No such option"),
    ],
)
def test_bad_input_exits_with_one(plan, given, message):
    done = plan(given, "--detailed-exitcode")
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr


@pytest.mark.slow
def test_exec_is_refused_and_listed(project, sandbox, cluster, tmp_path):
    kubectl = f"{programs.find('kubectl')} --cache-dir={tmp_path}/cache"
    command = f"{kubectl} -n {cluster.namespace} exec db -- true"
    tasks = [
        {
            "ansible.builtin.debug": {"msg": "{{ lookup('pipe', command ~ ' 2>&1; true') }}"},
            "vars": {"command": command},
        }
    ]
    folder = write_project(
        tmp_path, [ROLE.watch(role="site")], {"roles/site/tasks/main.yml": tasks, "a.yaml": ROLE.new()}
    )
    cluster.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
    cluster.create(
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "db"},
            "spec": workload("db")["spec"]["template"]["spec"],
        }
    )

    flags = ("-f", "a.yaml", "-ojson", "--kubeconfig", sandbox.kubeconfig, "-n", cluster.namespace)
    result = json_of(run_command(folder, "plan", *flags))
    assert result["refused"] == [f"exec on pods {cluster.namespace}/db"]
