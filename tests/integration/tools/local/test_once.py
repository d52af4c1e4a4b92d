"""`up local --once` runs one resource, and exits with the result."""

import subprocess
import sys

import pytest

from commands import k8s_task, run_command
from helpers import Kind, config_map, write_project
from pod_specs import pod
from watchkeeper.testing import condition

OPERATOR = (sys.executable, "-P", "-m", "watchkeeper")
GROUP = Kind().group
ROLE, CHART, CODE, LOOSE = KINDS = [Kind(name, GROUP) for name in ("Play", "Chart", "Code", "Loose")]
WATCHES = [
    ROLE.watch(role="app", finalizer={"name": "example.com/clean-up", "vars": {"state": "absent"}}),
    CHART.watch(chart="chart"),
    CODE.watch(handler="code_once:reconcile"),
]
FILES = {
    "roles/app/tasks/main.yml": [k8s_task("Make the map", config_map("made"))],
    "chart/Chart.yaml": {"apiVersion": "v2", "name": "chart", "version": "1.0.0"},
    "chart/templates/a.yaml": config_map("made"),
    "code_once.py": """
        import asyncio

        async def reconcile(resource, client):
            print("called", resource.name, flush=True)
            await asyncio.sleep(resource.spec.get("wait", 0))
            1 / resource.spec["by"]
    """,
    "deploy/crds/a.yaml": CODE.new("a", {"by": 1}),
    "deploy/crds/b.yaml": CODE.new("b", {"by": 1}),
    "deploy/crds/c.yaml": CODE.new("c", {"by": 1}, labels={"not a key": "x"}),
}


@pytest.fixture(scope="module")
def project(sandbox, tmp_path_factory):
    sandbox.install_project(folder := write_project(tmp_path_factory.mktemp("once"), WATCHES, FILES, KINDS))
    return folder


@pytest.fixture
def command(sandbox, cluster):
    return ["up", "local", f"--kubeconfig={sandbox.kubeconfig}", f"--namespace={cluster.namespace}", "--once"]


@pytest.fixture
def once(project, command):
    return lambda *arguments: run_command(
        project, *command, *arguments, env={"ANSIBLE_GATHERING": "explicit"}
    )


@pytest.mark.parametrize(
    ("kind", "spelt", "shown"),
    [(ROLE, "play", "Make the map"), (CHART, f"charts.{GROUP}", "Installed")],
    ids=["role", "chart"],
)
def test_it_runs_that_resource_and_touches_no_other(once, cluster, kind, spelt, shown):
    others = [cluster.create(each.new("other")) for each in (ROLE, CHART, CODE)]
    resource = cluster.create(kind.new("one"))
    done = once(f"{spelt}/one")
    assert (done.returncode, shown in done.stderr) == (0, True), done.stderr
    assert condition(cluster.get(resource), "Ready")["status"] == "True"
    assert cluster.get("ConfigMap", "made")["metadata"]["ownerReferences"][0]["name"] == "one"
    assert list(map(cluster.get, others)) == others
    cluster.patch(resource, {"metadata": {"finalizers": None}})


def test_a_failure_exits_with_one(project, command, cluster):
    resource = cluster.create(CODE.new("bad", {"by": 0}))
    line = [*OPERATOR, *command, "Code/bad"]  # `run_command` allows no traceback, not even a handler's.
    done = subprocess.run(line, cwd=project, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (1, "called bad\n")
    assert "ZeroDivisionError" in done.stderr
    assert condition(cluster.get(resource), "Ready")["status"] == "False"


def test_the_run_sees_the_sample_and_not_what_it_replaced(once, cluster):
    cluster.create(CODE.new("a", {"by": 0}))
    done = once("code/a", "--samples")
    assert (done.returncode, done.stdout) == (0, "called a\n"), done.stderr
    assert "status" not in cluster.get(CODE.gvk, "b")


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["loose/x"], f"watches.yaml has no entry for {LOOSE.gvk}; it runs {ROLE.gvk}"),
        (["code/x"], "has paused, plain"),
        (["code/paused"], "is paused"),
        pytest.param(["nothing/x"], "no kind called 'nothing'", marks=pytest.mark.slow),
        pytest.param(["code/c", "--samples"], "the cluster refused its sample", marks=pytest.mark.slow),
        pytest.param(
            ["code/plain", "--leader-elect", "--leader-election-id=a"], "no Lease", marks=pytest.mark.slow
        ),
    ],
)
def test_what_cannot_be_run_is_an_error_that_says_why(once, cluster, arguments, error):
    cluster.create(CODE.new("plain"))
    cluster.create(CODE.new("paused", annotations={"watchkeeper.dev/paused": "true"}))
    done = once(*arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert error in done.stderr.splitlines()[-1]


@pytest.mark.slow
def test_a_resource_that_is_being_deleted_is_finalized(once, cluster):
    resource = cluster.create(ROLE.new("old", finalizers=["example.com/clean-up"]))
    cluster.delete(resource)
    assert once("play/old").returncode == 0
    assert not cluster.find(resource)


@pytest.mark.slow
def test_a_run_that_a_signal_ends_is_no_success(project, command, cluster):
    cluster.create(CODE.new("long", {"by": 1, "wait": 600}))
    line = [*OPERATOR, *command, "code/long", "--graceful-shutdown-timeout=0"]
    with subprocess.Popen(
        line, cwd=project, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        first = process.stdout.readline()
        process.terminate()
        errors = process.communicate(timeout=60)[1]
    assert (first, process.returncode, "interrupted" in errors) == ("called long\n", 1, True)


@pytest.mark.slow
def test_it_works_in_a_sandbox_of_its_own(project):
    done = run_command(project, "up", "local", "--sandbox", "--samples", "--once=code/b")
    assert (done.returncode, done.stdout) == (0, "called b\n")
    assert "add --samples" in run_command(project, "up", "local", "--sandbox", "--once=code/b").stderr


def test_simulated_pods_are_refused_on_a_real_cluster(once):
    done = once("code/a", "--pods=simulated")
    assert (done.returncode, "only a sandbox has simulated pods" in done.stderr) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "code"), [([], 0), (["--pods=none"], 1)])
def test_a_sandbox_has_pods_unless_told_otherwise(tmp_path, flags, code):
    waiting = {
        "wait": True,
        "wait_sleep": 1,
        "wait_timeout": 3 if code else 60,
        "wait_condition": {"type": "Ready"},
    }
    files = {
        "roles/app/tasks/main.yml": [k8s_task("Wait", pod("app"), arguments=waiting)],
        "deploy/crds/a.yaml": ROLE.new("a"),
    }
    write_project(tmp_path, [ROLE.watch(role="app")], files, [ROLE])
    done = run_command(tmp_path, "up", "local", "--sandbox", "--samples", "--once=play/a", *flags)
    assert (done.returncode, "Timed out" in done.stderr) == (code, bool(code)), done.stderr
