"""`up local` takes saved files into use, and survives broken ones."""

import os
import pty
import re
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from helpers import Kind, write_files, write_project
from watchkeeper.testing import condition, eventually

GROUP = Kind().group
ROLE, CHART, CODE, LATER = KINDS = [Kind(name, GROUP) for name in ("Role1", "Chart1", "Code1", "Later1")]
WATCHES = [ROLE.watch(role="outer"), CHART.watch(chart="chart"), CODE.watch(handler="code1:reconcile")]


def config_map_yaml(name, word, namespace="null"):
    metadata = f"{{name: {name}, namespace: {namespace}}}"
    return f"{{apiVersion: v1, kind: ConfigMap, metadata: {metadata}, data: {{word: {word}}}}}"


def content(word):
    in_role = config_map_yaml("role", word, '"{{ ansible_operator_meta.namespace }}"')
    made = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "code"}, "data": {"word": word}}
    return {
        "role": {"roles/inner/tasks/main.yml": f"- k8s:\n    definition: {in_role}\n"},
        "chart": {
            "chart/templates/a.yaml": "---\n"
            + config_map_yaml("chart", word).replace(", namespace: null", "")
        },
        "code": {"code1.py": f"def reconcile(resource, client):\n    client.apply({made})\n"},
    }


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    files = {
        "roles/outer/tasks/main.yml": "- include_role: {name: inner}\n",
        "chart/Chart.yaml": {"apiVersion": "v2", "name": "chart", "version": "1.0.0"},
    }
    for more in content("first").values():
        files |= more
    return write_project(tmp_path_factory.mktemp("project"), WATCHES, files, KINDS)


@pytest.fixture(scope="module")
def operator(start_module_operator, project, module_cluster):
    env = {"ANSIBLE_GATHERING": "explicit"}
    started = start_module_operator(
        project, command=("up", "local"), namespace=module_cluster.namespace, env=env
    )
    for kind in (ROLE, CHART, CODE):
        module_cluster.wait_ready(module_cluster.create(kind.new()))
    eventually(lambda: "Saved files are reloaded" in started.logs)
    return started


def word(cluster, name):
    return cluster.get("ConfigMap", name)["data"]["word"]


@pytest.mark.parametrize("name", ["role", "chart", "code"])
def test_a_saved_file_runs_its_own_kind_again_and_no_other(operator, project, module_cluster, name):
    before = len(operator.logs)
    write_files(project, content("second")[name])
    eventually(lambda: word(module_cluster, name) == "second")
    eventually(lambda: "Run succeeded cause=reloaded" in operator.logs[before:])
    if name == "chart":  # This line comes after the status is written, and must not fall into the next case.
        eventually(lambda: "Created Secret" in operator.logs[before:])
    assert [kind.kind for kind in KINDS if kind.kind in operator.logs[before:]] == [f"{name.title()}1"]


@pytest.mark.parametrize(
    ("broken", "cause"),
    [({"watches.yaml": "- kind: [\n"}, "watches.yaml:"), ({"code1.py": "def reconcile(:\n"}, "SyntaxError")],
)
def test_a_broken_edit_is_reported_and_the_operator_goes_on(operator, project, module_cluster, broken, cause):
    good, before = {name: (project / name).read_bytes() for name in broken}, len(operator.logs)
    write_files(project, broken)
    eventually(lambda: "goes on as it was" in operator.logs[before:] and cause in operator.logs[before:])
    module_cluster.delete("ConfigMap", "code")
    module_cluster.wait_for("ConfigMap", "code")
    write_files(project, good)
    assert "Traceback" not in operator.logs


def test_an_entry_can_be_added_and_removed(operator, project, module_cluster):
    resource = module_cluster.create(LATER.new())
    write_files(project, {"later1.py": "def reconcile(resource, client): pass\n"})
    write_files(project, {"watches.yaml": [*WATCHES, LATER.watch(handler="later1:reconcile")]})
    assert condition(module_cluster.wait_ready(resource), "Ready")
    write_files(project, {"watches.yaml": WATCHES})
    eventually(lambda: not operator.metric("resource_created_at_seconds", kind="Later1"))
    assert "\x1b" not in operator.logs


def test_outside_a_sandbox_no_crd_is_written_and_no_sample_is_applied_unasked(
    operator, project, module_cluster
):
    changed, new = LATER.crd(status_subresource=False), Kind("New1", GROUP).crd()
    files = {f"deploy/crds/{GROUP}_later1s_crd.yaml": changed, "deploy/crds/new.yaml": new}
    write_files(project, files | {"deploy/crds/sample.yaml": CODE.new("unasked")})
    for name in (crd["metadata"]["name"] for crd in (changed, new)):
        eventually(lambda: re.search(f"{name} changed.*`operator install`", operator.logs))  # noqa: B023
    assert module_cluster.get(changed)["metadata"]["generation"] == 1
    assert not module_cluster.find(new)
    (project / "deploy/crds/new.yaml").unlink()
    eventually(lambda: "is no longer in the project" in operator.logs)  # So the first reload has ended.
    assert not module_cluster.find(CODE.gvk, "unasked")


def test_a_terminal_gets_a_live_table(sandbox, cluster, tmp_path):
    files = {"table.py": "def reconcile(resource, client):\n    1 / resource.spec['by']\n"}
    sandbox.install_project(write_project(tmp_path, [CODE.watch(handler="table:reconcile")], files, [CODE]))
    cluster.create(CODE.new("good", {"by": 1}))
    cluster.create(CODE.new("bad", {"by": 0}))
    command = [sys.executable, "-P", "-m", "watchkeeper", "up", "local", "-n", cluster.namespace]
    env = os.environ | {
        "KUBECONFIG": str(sandbox.kubeconfig),
        "TERM": "xterm",
        "NO_COLOR": "1",
        "COLUMNS": "160",
    }
    screen, (ours, theirs) = [], pty.openpty()

    def read():
        with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):
            screen.extend(iter(lambda: terminal.read(4096), b""))

    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        threading.Thread(target=read, daemon=True).start()
        try:
            for row in (r"/good +Ready +[\d.]+s +created", r"/bad +Failed +[\d.]+s .*ZeroDivisionError"):
                eventually(lambda: re.search(row, b"".join(screen).decode(errors="replace")))  # noqa: B023
        finally:
            process.terminate()
    assert process.returncode == 0
