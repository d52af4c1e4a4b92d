"""A backend that does nothing but register gets runs, webhooks, `validate`, `plan`, `rbac` and a schema."""

import json
from pathlib import Path

import pytest

from commands import json_of, run_command
from helpers import Kind, write_files, write_project
from watchkeeper.kube.errors import ApiError
from watchkeeper.testing import eventually

TOY = {"PYTHONPATH": str(Path(__file__).with_name("toy"))}
KIND = Kind()
ENTRY = KIND.watch(note="hello.txt", upperCase=True, webhooks=[{"type": "validating", "note": "taken.txt"}])


@pytest.fixture
def project(tmp_path):
    files = {"hello.txt": "hello", "taken.txt": "root", "deploy/crds/sample.yaml": KIND.new()}
    return write_project(tmp_path, [ENTRY], files, [KIND])


def test_runs_repairs_and_webhooks(project, cluster, start_operator):
    operator = start_operator(project, command=("up", "local"), env=TOY)
    resource = cluster.wait_ready(cluster.create(KIND.new()))
    child = cluster.get("ConfigMap", "sample")
    assert child["data"] == {"text": "HELLO"}
    assert child["metadata"]["ownerReferences"][0]["uid"] == resource["metadata"]["uid"]

    cluster.patch(child, {"data": {"text": "changed"}})
    eventually(lambda: cluster.get(child)["data"] == {"text": "HELLO"})
    write_files(project, {"hello.txt": "edited"})
    eventually(lambda: cluster.get(child)["data"] == {"text": "EDITED"})

    with pytest.raises(ApiError, match="that name is taken"):
        cluster.create(KIND.new("root"))
    assert operator.stop() == 0


def test_validate(project):
    assert run_command(project, "validate", "--strict", env=TOY).returncode == 0
    assert "unknown key 'note'" in run_command(project, "validate").stderr

    write_files(project, {"taken.txt": ""})
    assert "taken.txt is empty" in run_command(project, "validate", env=TOY).stderr

    other = Kind("Other").watch(handler="a:b", upperCase=True)
    write_files(project, {"watches.yaml": [KIND.watch(note="helo.txt", upperCase="very"), other]})
    errors = run_command(project, "validate", env=TOY).stderr
    assert "watches.yaml:4: note: 'helo.txt' was not found" in errors
    assert "watches.yaml:5: upperCase: 'very' is not allowed" in errors
    assert "upperCase is ignored: it applies to notes" in errors


def test_plan(project, sandbox, cluster):
    sandbox.install_project(project)
    options = [f"--kubeconfig={sandbox.kubeconfig}", f"--namespace={cluster.namespace}", "--output=json"]
    plan = json_of(run_command(project, "plan", "-f", "deploy/crds/sample.yaml", *options, env=TOY))
    assert ("create", "ConfigMap") in [(change["action"], change["kind"]) for change in plan["changes"]]
    assert "Notes are harmless." in plan["notes"]
    assert cluster.find("ConfigMap", "sample") is None


@pytest.mark.slow
def test_rbac(project):
    found = json_of(run_command(project, "rbac", "--output=json", env=TOY))
    rules = [rule for role in found["roles"] for rule in role["rules"]]
    verbs = {resource: set(rule["verbs"]) for rule in rules for resource in rule["resources"]}
    assert found["proved"]
    assert (verbs["configmaps"], verbs["limitranges"]) == (
        {"create", "patch", "get", "list", "watch"},
        {"get"},
    )


def test_schema(project):
    assert run_command(project, "generate", "schema", env=TOY).returncode == 0
    definitions = json.loads((project / ".watches.schema.json").read_text())["$defs"]
    assert definitions["Watch"]["properties"]["upperCase"]["description"] == "Write the text in capitals."
    assert definitions["Webhook"]["properties"]["note"]["description"] == "A text file."
