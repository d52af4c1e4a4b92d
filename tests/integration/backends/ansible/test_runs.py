"""Roles and playbooks from resource to status, on a real control plane with real Ansible."""

import base64
import json
import re

import psutil
import pytest

from ansible_tasks import COPY, NOTHING
from watchkeeper.testing import condition, eventually

OWN = "lookup('vars', '_' ~ group | replace('.', '_') ~ '_script')"  # The whole resource.


def run_now(cluster, resource, token="now"):
    cluster.patch(resource, {"metadata": {"annotations": {"watchkeeper.dev/reconcile-at": token}}})


def brief(resource, type_):
    found = condition(resource, type_)
    return found["status"], found["reason"], found["message"]


# Variables


def test_text_anywhere_in_a_resource_arrives_as_typed(stage, cluster):
    jinja, group = "{{ 6 * 7 }}", stage.kinds["Script"].group
    sources = {
        "top": "text",
        "deep": "deep_down.items_here[0].text",
        "key": "by_key | list | first",
        "spec": f"{OWN}.spec.deepDown.itemsHere[0].text",
        "annotation": f"{OWN}.metadata.annotations.note",
        "status": f"{OWN}.status.note | default('')",
    }
    tasks = COPY % json.dumps({key: f"{{{{ {source} }}}}" for key, source in sources.items()})
    spec = {"text": jinja, "deepDown": {"itemsHere": [{"text": jinja}]}, "byKey": {"{{6*7}}": 1}}
    resource = cluster.create(
        stage.resource(tasks, spec=spec | {"group": group}, annotations={"note": jinja})
    )
    cluster.wait_ready(resource)
    cluster.set_status(resource, {"note": jinja})
    run_now(cluster, resource)

    expected = dict.fromkeys(sources, jinja) | {"key": "{{6*7}}"}
    eventually(lambda: cluster.get("ConfigMap", "copy")["data"] == expected)


def test_mark_unsafe_false_evaluates_and_watch_vars_win(stage, cluster):
    tasks = COPY % '{text: "is {{ someText }}", size: "is {{ size }}"}'
    resource = stage.resource(tasks, kind="Trusted", spec={"someText": "{{ 6 * 7 }}", "size": 9})
    cluster.wait_ready(cluster.create(resource))
    assert cluster.get("ConfigMap", "copy")["data"] == {"text": "is 42", "size": "is 2"}


def test_a_role_finds_its_kind_in_the_inventorys_path(stage, cluster):
    tasks = COPY % json.dumps(
        {"found": "{{ hostvars.localhost.inventory_file.split('/')[4:9] | join(' ') }}"}
    )
    resource = cluster.wait_ready(cluster.create(stage.resource(tasks)))
    expected = [*stage.kinds["Script"].gvk, cluster.namespace, resource["metadata"]["name"]]
    assert cluster.get("ConfigMap", "copy")["data"]["found"].split() == expected


def test_a_spec_cannot_steer_ansible(stage, cluster):
    tasks = "\n    - command: 'true'" + COPY % '{kept: "{{ ansible_colour }}"}'
    spec = {"ansiblePythonInterpreter": "/bin/false", "ansibleConnection": "none", "ansibleColour": "red"}
    resource = cluster.wait_ready(cluster.create(stage.resource(tasks, spec=spec)))

    assert cluster.get("ConfigMap", "copy")["data"] == {"kept": "red"}
    [event] = eventually(lambda: [e for e in cluster.events(resource) if e["reason"] == "SpecKeyIgnored"])
    assert "ansible_connection, ansible_python_interpreter" in event["message"]
    assert event["message"] in stage.operator.logs


def test_an_awkward_spec_reaches_the_run(stage, cluster):
    deep = "bottom"
    for _ in range(60):
        deep = {"down": deep}
    odd = {"": "empty", "a b": "spaced", "1st": "first", "__ansible_vault": "plain", "none": [None]}
    spec = odd | {"odd": odd, "deep": deep, "large": "x" * 900_000, "number": 2**53 + 1}
    found = {
        "odd": f"[{OWN}.spec[''], a_b, lookup('vars', '1st'), "
        "odd.__ansible_vault, odd[''], odd.none[0] is none]",
        "deep": "[deep" + ".down" * 60 + "]",
        "sizes": "[large | length, number]",
    }
    tasks = COPY % json.dumps({key: f"is {{{{ {source} | join(' ') }}}}" for key, source in found.items()})
    resource = stage.resource(tasks, spec=spec | {"group": stage.kinds["Script"].group})
    cluster.wait_ready(cluster.create(resource))

    assert cluster.get("ConfigMap", "copy")["data"] == {
        "odd": "is empty spaced first plain empty True",
        "deep": "is bottom",
        "sizes": f"is 900000 {2**53 + 1}",
    }


# Kinds of content


def test_a_playbook_finds_the_projects_roles_gets_meta_and_has_its_own_finalizer(stage, cluster):
    resource = cluster.wait_ready(cluster.create(stage.kinds["Played"].new("legacy", {"meta": "mine"})))
    assert cluster.get("ConfigMap", "legacy")["data"] == {"said": "old"}
    assert not cluster.find("ConfigMap", "end")
    cluster.delete(resource)
    cluster.wait_gone(resource)
    assert cluster.find("ConfigMap", "end")


def test_a_collections_role_runs_with_the_flags(stage, cluster):
    cluster.wait_ready(cluster.create(stage.kinds["Collected"].new()))
    assert cluster.get("ConfigMap", "note")["data"] == {"said": "HI there"}


# Verdicts and conditions


def test_conditions_follow_the_runs(stage, cluster):
    tasks = """
        - {fail: {msg: ignored}, ignore_errors: true}
        - block: [{fail: {msg: rescued}}]
          rescue: [{debug: {msg: fine}}]
        - {fail: {msg: out of order}, when: broken}
    """
    resource = cluster.wait_ready(cluster.create(stage.resource(tasks, spec={"broken": False})))
    types = [each["type"] for each in resource["status"]["conditions"]]
    assert types[:4] == ["Running", "Successful", "Failure", "Ready"]
    assert brief(resource, "Running") == ("True", "Successful", "Awaiting next reconciliation")
    assert brief(resource, "Successful") == ("True", "Successful", "Last reconciliation succeeded")
    assert brief(resource, "Failure") == ("False", "", "")
    recap = condition(resource, "Running")["ansibleResult"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?\+00:00", recap.pop("completion"))
    assert recap == {"ok": 3, "changed": 0, "skipped": 1, "failures": 0}

    cluster.patch(resource, {"spec": {"broken": True}})
    failed = cluster.wait_condition(resource, "Failure")
    assert brief(failed, "Failure") == ("True", "Failed", "out of order")
    assert condition(failed, "Failure")["ansibleResult"]["failures"] == 1
    assert brief(failed, "Successful") == ("False", "", "")
    assert re.search(r"\.yml:4\) failed: out of order", condition(failed, "Ready")["message"])

    mended = cluster.wait_ready(cluster.patch(resource, {"spec": {"broken": False}}))
    assert brief(mended, "Failure") == ("False", "", "")


def test_a_recheck_that_changes_nothing_writes_no_status(stage, cluster):
    period = {"ansible.operator-sdk/reconcile-period": "300ms"}
    resource = cluster.create(stage.resource(COPY % "{a: b}", annotations=period))
    settled = cluster.wait_ready(resource)
    stage.wait_runs(resource, len(stage.outputs(resource)) + 2)
    assert cluster.get(resource) == settled


def test_a_rescued_finalizer_lets_the_resource_go(stage, cluster):
    end = "[{block: [{fail: {msg: oops}}], rescue: [{debug: {msg: rescued in the end}}]}]"
    resource = cluster.wait_ready(cluster.create(stage.resource(NOTHING, kind="Finalized", end=end)))
    cluster.delete(resource)
    cluster.wait_gone(resource)
    assert "rescued in the end" in stage.operator.logs


def test_broken_yaml_fails_with_file_and_line(stage, cluster):
    static = cluster.create(stage.kinds["Broken"].new())
    included = cluster.create(stage.resource("- debug:\n- name: Not: fine\n"))
    assert "roles/broken/tasks/main.yml:3: " in stage.wait_failure(cluster, static)
    assert f"tasks/{included['spec']['script']}.yml:2: " in stage.wait_failure(cluster, included)


@pytest.mark.parametrize(
    ("keywords", "is_named"), [({}, True), ({"loop": [1]}, True), ({"loop": [1], "no_log": True}, False)]
)
def test_a_missing_program_is_named_unless_the_task_hides_it(stage, cluster, keywords, is_named):
    resource = cluster.create(
        stage.resource(json.dumps([{"name": "Call", "command": "/no/such"} | keywords]))
    )
    stage.wait_failure(cluster, resource)
    assert ("/no/such" in condition(cluster.get(resource), "Ready")["message"]) == is_named


def test_an_unreachable_host_fails_the_run(stage, cluster):
    tasks = "- {ping: {}, vars: {ansible_connection: ssh, ansible_ssh_executable: ./no-ssh}}"
    resource = stage.resource(tasks.replace("./no-ssh", "'{{ role_path }}/refuse'"))
    refuse = stage.tasks_folder.parent / "refuse"
    refuse.write_text("#!/bin/sh\necho nobody is home >&2\nexit 255\n")
    refuse.chmod(0o700)
    assert "nobody is home" in stage.wait_failure(cluster, cluster.create(resource))


def test_a_timeout_ends_every_process_and_frees_the_slot(stage, cluster, tmp_path):
    tasks = f"- {{shell: 'sleep 600 & echo $$ $! >> {tmp_path}/pids; wait', when: hang}}"
    resource = cluster.create(stage.resource(tasks, kind="Hasty", spec={"hang": True}))
    eventually(lambda: (tmp_path / "pids").read_text())
    first = [int(pid) for pid in (tmp_path / "pids").read_text().split()[:2]]

    eventually(lambda: not any(map(psutil.pid_exists, first)))
    assert (
        "timed out after 3s" in condition(cluster.wait_condition(resource, "Failure"), "Failure")["message"]
    )
    assert any("TASK [script : shell]" in output for output in stage.outputs(resource))
    cluster.wait_ready(cluster.patch(resource, {"spec": {"hang": False}}))


def test_a_secret_is_masked_everywhere(stage, cluster):
    value = "correct-horse-battery"
    encoded = base64.b64encode(value.encode()).decode()
    cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "data": {"p": encoded}})
    tasks = """
        - {k8s_info: {kind: Secret, name: db, namespace: HOME}, register: found}
        - debug: {var: found}
        - fail: {msg: "cannot log in with {{ found.resources[0].data.p | b64decode }} today"}
    """
    resource = cluster.create(stage.resource(tasks))
    assert stage.wait_failure(cluster, resource) == "cannot log in with ******** today"

    events = eventually(lambda: cluster.events(resource))
    written = (stage.operator.logs, "".join(stage.outputs(resource)), str(events), str(cluster.get(resource)))
    for text in written:
        assert "cannot log in with ******** today" in text
        assert value not in text and encoded not in text
