"""`operator explain`."""

import json

import pytest
from click.testing import CliRunner

from helpers import Kind, write_project
from scripted_operator import grant, secret
from watchkeeper.cli.main import main
from watchkeeper.testing import eventually

SITE = Kind("Explained")
TASKS = """
- name: Read the login
  k8s_info: {kind: Secret, name: login, namespace: "{{ ansible_operator_meta.namespace }}"}
- name: Keep the page
  k8s:
    definition:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: page, namespace: "{{ ansible_operator_meta.namespace }}"}
      data: {text: "{{ page_text }}"}
- name: Refuse an empty page
  assert: {that: page_text != 'empty'}
"""


@pytest.fixture(scope="module")
def project(start_module_operator, module_cluster, tmp_path_factory):
    watches = [SITE.watch(role="site", vars={"region": "north"})]
    folder = write_project(
        tmp_path_factory.mktemp("project"), watches, {"roles/site/tasks/main.yml": TASKS}, [SITE]
    )
    operator = start_module_operator(folder, env={"ANSIBLE_GATHERING": "explicit"})
    module_cluster.create(secret("login", password="a-long-password"))
    spec = {"pageText": "hello", "copy": "a-long-password"}
    resource = module_cluster.wait_ready(module_cluster.create(SITE.new(spec=spec)))
    module_cluster.patch(module_cluster.get("ConfigMap", "page"), {"data": {"text": "defaced"}})
    eventually(lambda: len(module_cluster.get(resource)["status"]["watchkeeper"]["runs"]) == 2)
    module_cluster.wait_condition(
        module_cluster.patch(resource, {"spec": {"pageText": "empty"}}), "Ready", "False"
    )
    operator.stop()  # It needs no operator.
    return folder


@pytest.fixture
def explain(project, sandbox, module_cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def explain(*args, kubeconfig=sandbox.kubeconfig, subject="explained/sample"):
        return CliRunner().invoke(
            main, ["explain", subject, "-n", module_cluster.namespace, f"--kubeconfig={kubeconfig}", *args]
        )

    return explain


def test_it_tells_why_each_run_started_and_how_it_ended(explain, module_cluster):
    found, namespace = json.loads(explain("-ojson").stdout), module_cluster.namespace
    failed, repaired, first = found["runs"][-3:]
    assert first["causes"] == ["created"]
    assert repaired["causes"] == [f"child-changed: ConfigMap {namespace}/page (data.text) by test"]
    assert failed["causes"] == [f"updated: Explained {namespace}/sample (spec.pageText) by test"]
    assert (first["result"], failed["result"]) == ("succeeded", "failed")
    assert "Refuse an empty page" in failed["message"]
    assert any("Keep the page" in step for step in first["slowest"])
    assert [[each["name"] for each in found[part]] for part in ("owns", "reads")] == [["page"], ["login"]]


def test_variables_are_as_the_role_sees_them_with_secret_values_masked(explain, project):
    variables = json.loads(explain("-ojson").stdout)["variables"]
    assert (variables["page_text"], variables["copy"], "region" in variables) == ("empty", "********", False)
    text = explain(f"--watches-file={project / 'watches.yaml'}").stdout
    assert "  region: north" in text and "|   `-- ConfigMap" in text and "a-long-password" not in text


def test_it_shows_only_what_the_caller_may_read(explain, sandbox, module_cluster):
    refused = explain(kubeconfig=sandbox.user_kubeconfig("stranger"))
    assert (refused.exit_code, refused.stdout) == (1, "") and "forbidden" in refused.stderr
    grant(module_cluster, "reader", (SITE.group, SITE.plural, "get"))
    found = json.loads(explain("-ojson", kubeconfig=sandbox.user_kubeconfig("reader")).stdout)
    assert found["runs"] and found["reads"][0]["state"] == "not yours to read"


@pytest.mark.parametrize(
    ("subject", "fix"),
    [
        ("explained", "write KIND/NAME"),
        ("nonsense/a", "check the spelling"),
        ("explained/a", "check the name"),
    ],
)
def test_a_bad_subject_is_told_with_the_fix(explain, subject, fix):
    result = explain(subject=subject)
    assert result.exit_code == 1 and fix in result.stderr
