"""`operator plan --all` with a real role, chart and handler."""

import pytest

import charts
from commands import json_of, k8s_task, run_command, secret
from helpers import Kind, config_map, write_files, write_project
from scripted_operator import grant
from watchkeeper.testing import Operator

HANDLER, CHART, STEPS, UNINSTALLED = (Kind(name) for name in ("Program", "Release", "Stack", "Novelty"))
PROGRAM = """
    from watchkeeper import PermanentError, Waiting

    def reconcile(resource, client):
        fate = resource.spec.get("fate")
        if error := {"fail": ValueError, "refuse": PermanentError, "wait": Waiting}.get(fate):
            raise error(f"{resource.name} is odd")
        if fate != "idle":
            # This fails if a plan sees what the plan of another resource wrote.
            client.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}})
    """
TASKS = [
    k8s_task(
        "Keep the password", secret("{{ ansible_operator_meta.name }}-login", password="{{ password }}")
    ),
    k8s_task("Configure", config_map("{{ ansible_operator_meta.name }}-web", {"url": "db://{{ password }}"})),
]


@pytest.fixture(scope="module", autouse=True)
def _kinds(sandbox):
    sandbox.install_crds(kind.crd() for kind in (HANDLER, CHART, STEPS))


@pytest.fixture
def plan(tmp_path, sandbox, cluster):
    """Runs `operator plan --all`, and checks that it wrote nothing."""

    def versions():
        kinds = ("ConfigMap", "Secret", "Event", HANDLER.gvk, CHART.gvk, STEPS.gvk)
        return [obj["metadata"]["resourceVersion"] for kind in kinds for obj in cluster.list(kind)]

    def run(*flags):
        before = versions()
        done = run_command(tmp_path, "plan", "--all", *flags, "--kubeconfig", sandbox.kubeconfig)
        assert versions() == before
        return done

    return run


def names(resources):
    return [each["name"] for each in resources]


def test_every_resource_is_accounted_for(plan, tmp_path, cluster):
    ours = {"team": cluster.namespace}
    entry = HANDLER.watch(handler="program:reconcile", selector={"matchLabels": ours})
    write_project(tmp_path, [entry, UNINSTALLED.watch(handler="program:reconcile")], {"program.py": PROGRAM})
    for name in ("a", "web", "default", "fail", "refuse", "wait", "idle"):
        cluster.create(HANDLER.new(name, {"fate": name}, labels=ours | {"fate": name}))
    cluster.create(HANDLER.new("far", labels=ours, namespace="default"))
    cluster.create(HANDLER.new("theirs"))
    cluster.create(HANDLER.new("paused", labels=ours, annotations={"watchkeeper.dev/paused": "true"}))
    cluster.delete(cluster.create(HANDLER.new("going", labels=ours, finalizers=["example.com/hold"])))

    result = json_of(plan("-ojson", "--detailed-exitcode"), status=1)

    assert [(each["outcome"], sorted(names(each["resources"]))) for each in result["groups"]] == [
        ("failed", ["fail"]),
        ("refused", ["refuse"]),
        ("waiting", ["wait"]),
        ("changed", ["a", "default", "far", "web"]),
        ("unchanged", ["idle"]),
    ]
    assert result["groups"][0]["failures"] == ["ValueError: fail is odd"]
    [change] = result["groups"][3]["changes"]
    assert (change["namespace"], change["name"]) == ("<namespace>", "web")
    assert change["after"]["metadata"]["ownerReferences"][0]["uid"] == "<uid>"
    not_run = {reason: names(resources) for reason, resources in result["notRun"].items()}
    assert not_run == {"paused": ["paused"], "deleting": ["going"], "ranOnce": [], "gone": []}
    assert (result["summary"]["create"], sum(result["outcomes"].values())) == (4, 10)
    assert f"does not serve {UNINSTALLED.gvk}" in result["notes"][0]

    done = plan("programs", "-n", cluster.namespace, "-l", "fate notin (fail,refuse)", "--detailed-exitcode")
    assert (done.returncode, done.stderr) == (2, "")
    assert done.stdout.splitlines()[-1] == (
        "Resources: 1 to wait, 3 to change in 1 way, 1 unchanged, 2 not run. "
        "Objects: 3 to create, 0 to update, 0 to delete."
    )


def test_a_new_chart_is_one_change_for_releases_with_different_values(plan, tmp_path, sandbox, cluster):
    watches = [CHART.watch(chart="chart"), HANDLER.watch(handler="program:reconcile", runOnce=True)]
    write_project(tmp_path, watches, charts.chart_files() | {"program.py": PROGRAM})
    specs = {"a": {}, "data": {"data": {"own": "1"}}, "pinned": {"data": {"colour": "green"}}}
    with Operator(tmp_path, sandbox, namespace=cluster.namespace, install_crds=False) as operator:
        for resource in [cluster.create(CHART.new(name, spec)) for name, spec in specs.items()]:
            cluster.wait_ready(resource)
        cluster.wait_ready(cluster.create(HANDLER.new("spent")))
        operator.stop()
    write_files(tmp_path, {"chart/values.yaml": {"data": {"colour": "red"}}})

    done = plan("-n", cluster.namespace)

    assert done.returncode == 0, done.stdout + done.stderr
    lines = [line.strip() for line in done.stdout.replace(f"{cluster.namespace}/", "").splitlines()]
    assert [line for line in lines if line.startswith(("1 ", "2 ", "+", "-", "~"))] == [
        "2 Release resources would change: a, data",
        "+ Secret sh.helm.release.v1.<name>.v<revision> will be created",
        "~ ConfigMap <name> will be updated",
        '~ data.colour: "blue" -> "red"',
        "1 Release resource would not change: pinned",
        "1 past the one run of `runOnce`: Program spent",
    ]


def test_steps_with_a_role_are_grouped_with_their_secrets_masked(plan, tmp_path, cluster):
    steps = [{"name": "account", "role": "account"}, {"name": "rest", "handler": "program:reconcile"}]
    watches = [STEPS.watch(steps=steps), HANDLER.watch(handler="program:missing")]
    write_project(tmp_path, watches, {"roles/account/tasks/main.yml": TASKS, "program.py": PROGRAM})
    for name in ("a", "web", "shop"):
        cluster.create(STEPS.new(name, {"password": f"correct-horse-{name}"}))
    cluster.create(HANDLER.new())

    done = plan("-ojson", "-n", cluster.namespace)

    result = json_of(done, status=1)
    [group] = result["groups"]
    assert (group["outcome"], group["count"]) == ("changed", 3)
    steps_by_object = {each["name"]: each["step"] for each in group["changes"]}
    assert steps_by_object == {"<name>-login": "account", "<name>-web": "account", "web": "rest"}
    assert "correct-horse" not in done.stdout + done.stderr
    [failure] = result["failures"]
    assert failure.startswith(f"Cannot plan any {HANDLER.gvk}")


@pytest.mark.slow
def test_a_user_of_one_namespace_is_told_what_is_left_out(tmp_path, sandbox, cluster):
    sandbox.install_crds([(wide := Kind("Region", namespaced=False)).crd()])
    watches = [kind.watch(handler="program:reconcile") for kind in (HANDLER, wide)]
    write_project(tmp_path, watches, {"program.py": PROGRAM})
    cluster.create(HANDLER.new("own", {"fate": "idle"}))
    grant(cluster, "tenant", (HANDLER.group, HANDLER.plural, "get,list"))
    kubeconfig = sandbox.write_kubeconfig({"token": sandbox.tokens["admin"], "as": "tenant"})
    command = (tmp_path, "plan", "--all", "-ojson", "--kubeconfig", kubeconfig)

    refused = json_of(run_command(*command), status=1)
    assert refused["groups"] == []
    assert refused["failures"][0].startswith(f"Cannot list {HANDLER.gvk}")
    assert refused["failures"][0].endswith("try one namespace, with --namespace")

    result = json_of(run_command(*command, "-n", cluster.namespace))
    assert [names(each["resources"]) for each in result["groups"]] == [["own"]]
    assert f"{wide.gvk} is cluster-scoped, so --namespace leaves it out." in result["notes"]


@pytest.mark.slow
def test_a_resource_that_is_deleted_after_the_list_counts_as_gone(tmp_path, sandbox, cluster):
    deleter = f"""
        from pathlib import Path
        from watchkeeper.testing import Cluster

        def reconcile(resource, client):
            with Cluster(Path({str(sandbox.kubeconfig)!r})) as someone_else:
                someone_else.delete(resource.spec["other"])
        """
    entry = HANDLER.watch(handler="program:reconcile", maxConcurrentReconciles=1)
    write_project(tmp_path, [entry], {"program.py": deleter})
    other = cluster.create(HANDLER.new("second"))
    cluster.create(HANDLER.new("first", {"other": other}))

    flags = ("-ojson", "-n", cluster.namespace, "--kubeconfig", sandbox.kubeconfig)
    result = json_of(run_command(tmp_path, "plan", "--all", *flags))

    assert [names(each["resources"]) for each in result["groups"]] == [["first"]]
    assert names(result["notRun"]["gone"]) == ["second"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--all", "-f", "-"], "takes no -f"),
        (["--all", "program/a"], "names one resource"),
        (["program/a", "-l", "a=b"], "--selector is only for a plan of many resources; add --all"),
        (["--all", "configmap"], "is not watched"),
        (["--all", "-l", "a in"], "the cluster refuses --selector 'a in'"),
    ],
)
def test_flags_that_do_not_fit_exit_with_one(tmp_path, sandbox, flags, message):
    write_project(tmp_path, [HANDLER.watch(handler="program:reconcile")], {"program.py": PROGRAM})
    done = run_command(tmp_path, "plan", *flags, "--kubeconfig", sandbox.kubeconfig)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
