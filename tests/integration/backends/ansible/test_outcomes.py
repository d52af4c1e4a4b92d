"""watchkeeper.core and `watchkeeper_run` under a real operator. tests/engine has their edge cases."""

import pytest
import yaml

from commands import run_command
from helpers import Kind, config_map, write_project
from watchkeeper.testing import condition
from webhook_helpers import Server

KIND = Kind()
JINJA = "{{ 6 * 7 }}"
TASKS = """
    - {name: Only a step's output must be JSON, set_fact: {step_output: [.nan]}}
    - watchkeeper.core.refuse: {msg: "no way back from {{ watchkeeper_run.previous_spec.theText }}"}
      when: watchkeeper_run.previous_spec and version < watchkeeper_run.previous_spec.version
    - watchkeeper.core.status:
        status: {run: "{{ watchkeeper_run }}"}
        conditions: [{type: Seen, status: "True"}]
    - watchkeeper.core.wait: {msg: "for {{ needs }}"}
      when:
        - needs is defined
        - not query('kubernetes.core.k8s', kind='ConfigMap', namespace=home, resource_name=needs)
      vars: {home: "{{ ansible_operator_meta.namespace }}"}
    - {name: Soon, requeue_after: {time: 1h}, when: pause is defined}
    - {meta: end_play, when: pause is defined}
    - {fail: {msg: it broke}, when: broken is defined}
    - watchkeeper.core.status: {conditions: [{type: Ready, status: "True", reason: Serving}]}
      when: serving is defined
"""
HOOK = """
    - {name: Stop, watchkeeper.core.wait: {msg: never}, ignore_errors: true}
"""


@pytest.fixture(scope="module")
def server():
    return Server()


@pytest.fixture(scope="module", autouse=True)
def operator(server, start_module_operator, tmp_path_factory):
    hook = {"type": "validating", "path": "/hook", "role": "hook", "timeoutSeconds": 30}
    watch = KIND.watch(role="app", keepPreviousSpec=True, markUnsafe=False, webhooks=[hook])
    files = {"roles/app/tasks/main.yml": TASKS, "roles/hook/tasks/main.yml": HOOK}
    project = write_project(tmp_path_factory.mktemp("outcomes"), [watch], files, [KIND])
    server.write_certificate(project / "certs")
    flags = [*server.flags, "--webhook-cert-path=certs"]
    return start_module_operator(project, args=flags, env={"ANSIBLE_GATHERING": "explicit"})


def not_ready(cluster, resource):
    found = cluster.wait_condition(resource, "Ready", "False")
    assert (condition(found, "Successful") or {}).get("status") != "True"
    return found, condition(found, "Ready")["reason"], condition(found, "Ready")["message"]


def test_a_role_waits_for_what_it_read_and_is_no_failure(cluster):
    waiting, *why = not_ready(cluster, cluster.create(KIND.new(spec={"needs": "settings"})))
    assert why == ["Waiting", "for settings"]
    assert (condition(waiting, "Failure") or {}).get("status") != "True"
    assert condition(waiting, "Seen")["observedGeneration"] == 1

    cluster.create(config_map("settings"))
    cluster.wait_ready(waiting)


def test_requeue_after_and_end_play_is_waiting(cluster):
    _, *why = not_ready(cluster, cluster.create(KIND.new(spec={"pause": True})))
    assert why == ["Waiting", 'Task "Soon" asked for another run in 1h, and the play ended']


def test_a_roles_own_ready_stands_only_until_a_run_fails(cluster):
    resource = cluster.wait_condition(
        cluster.create(KIND.new(spec={"serving": True, "version": 1})), "Successful"
    )
    assert (condition(resource, "Ready")["reason"], condition(resource, "Reconciling")) == ("Serving", None)
    _, reason, message = not_ready(cluster, cluster.patch(resource, {"spec": {"broken": True}}))
    assert reason == "RunFailed"
    assert "it broke" in message
    mended = cluster.wait_ready(cluster.patch(resource, {"spec": {"broken": None}}))
    assert condition(mended, "Ready")["reason"] == "Serving"


def test_a_role_knows_the_previous_spec_as_text_and_refuses(cluster):
    spec = {"version": 2, "theText": JINJA, "watchkeeperRun": "forged"}
    first = cluster.wait_ready(cluster.create(KIND.new(spec=spec)))
    assert first["status"]["run"] == {"causes": ["created"], "attempt": 1, "outputs": {}}

    refused, *why = not_ready(cluster, cluster.patch(first, {"spec": {"version": 1}}))
    assert why == ["RunRefused", f"no way back from {JINJA}"]
    assert condition(refused, "Stalled")["status"] == "True"

    upgraded = cluster.wait_ready(cluster.patch(first, {"spec": {"version": 3}}))
    assert upgraded["status"]["run"]["previous_spec"] == spec


def test_a_webhook_cannot_wait(server):
    response = server.ask("/hook", KIND.new())
    assert (response["allowed"], response["status"]["code"]) == (False, 500)
    assert "main.yml:1) failed: a webhook can neither wait nor refuse" in response["status"]["message"]


@pytest.mark.slow
def test_a_plan_sets_the_status_and_waits_as_a_dry_run(operator, sandbox, cluster):
    flags = ["--kubeconfig", sandbox.kubeconfig, "-n", cluster.namespace, "-f", "-"]
    resource = KIND.new(spec={"needs": "settings"})
    done = run_command(operator.project, "plan", *flags, stdin=yaml.safe_dump(resource))
    assert "for settings" in done.stdout
    assert cluster.list(KIND.gvk) == []
