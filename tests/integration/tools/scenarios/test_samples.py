"""Samples as scaffolds and people write them."""

import subprocess
import sys

from commands import json_of, run_command
from helpers import FREE_FORM, Kind, config_map, write_files, write_project
from scaffolding import new, operator
from watchkeeper.testing import eventually

KIND = Kind()
FILES = {
    "handlers.py": "def reconcile(resource, client):\n    pass\n",
    "deploy/crds/crd.yaml": KIND.crd(
        {"type": "object", "properties": {"spec": FREE_FORM, "status": FREE_FORM}}
    ),
    "deploy/crds/sample.yaml": f"""
        apiVersion: {KIND.api_version}
        kind: Widget
        metadata:
          name: sample
        spec:
          # TODO(user): Add fields here
        """,
}
WATCHES = [KIND.watch(handler="handlers:reconcile")]


def test_a_spec_with_only_a_comment_passes_the_checks_and_a_scenario(tmp_path):
    steps = [{"apply": "deploy/crds/sample.yaml"}, {"expect": "Widget/sample", "conditions": {"Ready": True}}]
    write_project(tmp_path, WATCHES, FILES | {"tests/a.yaml": {"steps": steps}})
    results = json_of(run_command(tmp_path, "test", "--output=json"))["results"]
    assert {"runs", "tests/a.yaml"} <= {each["name"] for each in results if each["verdict"] == "passed"}


def test_a_sample_that_the_cluster_refuses_fails(tmp_path):
    write_project(tmp_path, WATCHES, FILES | {"deploy/crds/sample.yaml": KIND.new("Not_A_Name")})
    [result] = json_of(run_command(tmp_path, "test", "--output=json"), status=1)["results"]
    assert (result["name"], result["verdict"]) == ("is accepted", "failed")
    assert "Not_A_Name" in result["message"]
    assert "Mend deploy/crds/sample.yaml, or name other samples with --sample." in result["message"]


def test_up_local_does_not_call_the_samples_ready_if_one_was_refused(tmp_path, sandbox, cluster):
    files = {"deploy/crds/sample.yaml": KIND.new(), "deploy/crds/bad.yaml": config_map("Not_A_Name")}
    sandbox.install_project(write_project(tmp_path, WATCHES, FILES | files))
    flags = ["--samples", f"--kubeconfig={sandbox.kubeconfig}", f"--namespace={cluster.namespace}"]
    command = [sys.executable, "-P", "-m", "watchkeeper", "up", "local", *flags]
    process = subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    try:
        cluster.wait_ready(eventually(lambda: cluster.find(KIND.gvk, "sample")))
    finally:
        process.terminate()
        output = process.communicate(timeout=60)[0]
    assert "Every sample is Ready" not in output
    assert "Not_A_Name" in output


def test_the_api_server_applies_the_defaults_of_argument_specs(tmp_path, sandbox, cluster):
    kind = Kind("App")
    project = new(tmp_path, group=kind.group)
    backup = {"type": "dict", "options": {"keep_days": {"type": "int", "default": "7"}, "path": {}}}
    options = {"tier": {"default": "gold"}, "backup": backup}
    write_files(
        project, {"roles/app/meta/argument_specs.yml": {"argument_specs": {"main": {"options": options}}}}
    )
    operator(project, "generate manifests")
    sandbox.install_project(project)

    given = cluster.create(kind.new("given", {"backup": {"path": "/a"}}))
    empty = cluster.create(kind.new("empty") | {"spec": None})

    assert given["spec"] == {"tier": "gold", "backup": {"path": "/a", "keepDays": 7}}
    assert empty["spec"] == {"tier": "gold"}
