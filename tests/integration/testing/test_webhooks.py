"""`Operator` registers a project's webhooks. Nothing here waits, since they must be in force on return."""

import subprocess
import sys

import pytest

from helpers import Kind, write_project
from watchkeeper.kube.objects import CRD
from watchkeeper.testing import Operator
from webhook_helpers import refusal

HOOKS = """
import os
from watchkeeper import Denied

def check(admission):
    if admission.object["metadata"]["name"] == "bad":
        raise Denied("not that one")

def mark(admission):
    admission.object["spec"].setdefault("markedBy", []).append(os.getpid())

def convert(conversion):
    return conversion.object | {"apiVersion": conversion.desired_api_version, "convertedBy": os.getpid()}

def reconcile(resource, client):
    pass
"""
WEBHOOKS = [
    {"type": "validating", "handler": "hooks:check", "operations": ["CREATE", "DELETE"]},
    {"type": "mutating", "handler": "hooks:mark"},
    {"type": "conversion", "handler": "hooks:convert"},
]
KIND = Kind()
SECOND = Kind(group=KIND.group, version="v2")


def write(folder, files=None, more=()):
    crd = KIND.crd()
    crd["spec"]["versions"].append(crd["spec"]["versions"][0] | {"name": "v2", "storage": False})
    crd["spec"]["conversion"] = {"strategy": "None"}  # Installing this again must not undo a registration.
    files = {"hooks.py": HOOKS, "deploy/crds/widgets_crd.yaml": crd, **(files or {})}
    return write_project(folder, [KIND.watch(handler="hooks:reconcile", webhooks=WEBHOOKS), *more], files)


def callees(cluster):
    """Return the processes that mutate a new resource, and the one that converts it."""
    created = cluster.create(SECOND.new(), dry_run=True)
    return created["spec"].get("markedBy"), created.get("convertedBy")


def test_webhooks_judge_the_operators_namespace_until_its_exit(sandbox, cluster, tmp_path):
    elsewhere = cluster.new_namespace()
    watches = write(tmp_path) / "watches.yaml"
    watches.write_text(watches.read_text(), "utf-16")  # PowerShell saves it so.
    with Operator(watches.parent, sandbox, namespace=cluster.namespace) as operator:
        assert callees(cluster) == ([operator.pid], operator.pid)
        assert "not that one" in refusal(cluster.create, KIND.new("bad"))
        assert callees(elsewhere) == (None, operator.pid)

        operator.kill()
        assert "failed calling webhook" in refusal(cluster.create, KIND.new())
        operator.start()
        assert callees(cluster) == ([operator.pid], operator.pid)

    assert callees(cluster) == (None, None)
    assert cluster.get(CRD, f"widgets.{KIND.group}")["spec"]["conversion"] == {"strategy": "None"}


@pytest.mark.slow
def test_of_two_replicas_one_that_runs_is_called(sandbox, cluster, start_operator, tmp_path):
    project = write(tmp_path)
    with Operator(project, sandbox, namespace=cluster.namespace) as first:
        second = start_operator(project)
        assert callees(cluster) == ([first.pid], first.pid)
        first.kill()
        assert callees(cluster) == ([second.pid], second.pid)
    assert callees(cluster) == ([second.pid], second.pid)


@pytest.mark.slow
def test_an_edited_watches_file_counts_from_the_next_start(cluster, start_operator, tmp_path):
    # While the operator is down, this one refuses the dry run with which a registration is confirmed.
    namespaces = {"group": "", "version": "v1", "kind": "Namespace", "webhooks": [WEBHOOKS[1]]}
    operator = start_operator(write(tmp_path, more=[namespaces]), namespace="")
    write(tmp_path, more=[Kind("Missing").watch(webhooks=[WEBHOOKS[0]])])
    with pytest.warns(UserWarning, match="The webhooks of Missing are not registered"):
        operator.restart()
    assert callees(cluster.new_namespace()) == ([operator.pid], operator.pid)


AUTHORS_TESTS = {
    "tests/test_on.py": f"""
        left = []

        def test_fails_while_it_is_down(running_operator, cluster):
            left.append(cluster.create({SECOND.new()}))
            running_operator.kill()
            raise AssertionError

        def test_the_next_has_it_back(running_operator, cluster):
            assert cluster.find(left[0]) is None
            assert cluster.create({KIND.new()})["spec"]["markedBy"] == [running_operator.pid]
    """,
    "tests/test_without.py": f"""
        import pytest

        pytestmark = pytest.mark.running_operator(webhooks=False)

        def test_has_none(running_operator, cluster):
            cluster.wait_ready(cluster.create({KIND.new("bad")}))

        @pytest.mark.running_operator(webhooks=True)
        def test_a_mark_on_one_test(running_operator):
            pass
    """,
}


@pytest.mark.slow
def test_running_operator_has_them_unless_the_module_says_no(tmp_path):
    command = [sys.executable, "-m", "pytest", "--strict-markers"]
    run = subprocess.run(command, cwd=write(tmp_path, AUTHORS_TESTS), capture_output=True, text=True)
    assert "1 failed, 2 passed, 1 error in" in run.stdout, run.stdout
    assert "FAILED tests/test_on.py::test_fails_while_it_is_down" in run.stdout
    assert "its mark belongs in the module's `pytestmark`" in run.stdout


@pytest.mark.slow
def test_clean_up_with_no_conversion_spoils_no_object_that_a_finalizer_holds(sandbox, cluster):
    old = Kind()
    new = Kind(group=old.group, version="v2")
    crd = old.crd()
    crd["spec"]["versions"].append(new.crd({"type": "object"})["spec"]["versions"][0] | {"storage": False})
    sandbox.install_crds([crd])

    with cluster.isolated() as view:
        view.create(new.new(finalizers=["example.com/hold"]))
        # The second version has no such field, as if a conversion had renamed it.
        stored = view.patch(old.new(), {"spec": {"size": 1}})

    left = cluster.get(stored)
    assert left["metadata"]["deletionTimestamp"]
    assert left["spec"] == {"size": 1}
