"""What runs leave behind: objects and their owners, status, Events, metrics, logs and files."""

import os
import stat
from pathlib import Path

import pytest

from ansible_tasks import COPY, NOTHING
from watchkeeper.testing import condition, consistently, eventually


def owners(obj):
    return [owner["name"] for owner in obj["metadata"].get("ownerReferences", ())]


# Triggers and ownership


def test_one_spec_edit_is_one_run_even_if_the_role_writes_something_new_each_time(stage, cluster):
    tasks = COPY % '{size: "is {{ size }}", noise: "is {{ 999999999 | random }}"}'
    resource = cluster.wait_ready(cluster.create(stage.resource(tasks, spec={"size": 1})))
    cluster.wait_ready(cluster.patch(resource, {"spec": {"size": 2}}))

    consistently(lambda: len(stage.outputs(resource)) == 2)
    assert cluster.get("ConfigMap", "copy")["data"]["size"] == "is 2"


def test_every_way_of_creating_with_the_k8s_module_is_owned(stage, cluster):
    tasks = """
        - k8s:
            definition:
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: "{{ item.name }}", namespace: HOME}
              data: {size: "is {{ size }}"}
            apply: "{{ item.apply | default(omit) }}"
            force: "{{ item.force | default(omit) }}"
            server_side_apply: "{{ item.server | default(omit) }}"
          loop:
            - {name: applied, apply: true}
            - {name: forced, force: true}
            - {name: served, apply: true, server: {field_manager: test}}
            - {name: older, apply: true, server: {field_manager: test}}
    """
    cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "older"}})
    resource = cluster.wait_ready(cluster.create(stage.resource(tasks, spec={"size": 1})))
    cluster.wait_ready(cluster.patch(resource, {"spec": {"size": 2}}))

    for name in ("applied", "forced", "served", "older"):
        child = cluster.get("ConfigMap", name)
        assert (child["data"], owners(child)) == ({"size": "is 2"}, [] if name == "older" else ["sample"])


def test_shared_objects_go_with_their_last_owner_and_kept_ones_stay(stage, cluster):
    tasks = """
        - k8s:
            definition:
              apiVersion: v1
              kind: ServiceAccount
              metadata:
                name: "{{ item }}"
                namespace: HOME
                annotations: {watchkeeper.dev/ownership: "{{ item }}"}
          loop: [shared, keep]
    """
    first, second = (cluster.wait_ready(cluster.create(stage.resource(tasks, name=name))) for name in "ab")
    assert owners(cluster.get("ServiceAccount", "shared")) == ["a", "b"]
    cluster.delete(first)
    eventually(lambda: owners(cluster.get("ServiceAccount", "shared")) == ["b"])
    cluster.delete(second)
    cluster.wait_gone("ServiceAccount", "shared")
    assert owners(cluster.get("ServiceAccount", "keep")) == []


def test_kubectl_rollout_status_follows_a_deployment(stage, cluster):
    pod = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "none"}]}}
    spec = {"replicas": 1, "selector": {"matchLabels": {"a": "b"}}, "template": pod}
    web = cluster.create(
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}
    )
    tasks = """
        - shell: >-
            "$KUBECTL" --cache-dir=cache rollout status deployment/web
            -n {{ ansible_operator_meta.namespace }} > rollout
    """
    resource = cluster.create(stage.resource(tasks))
    progress = stage.home(resource) / "project/rollout"
    eventually(lambda: "Waiting for" in progress.read_text())
    assert condition(cluster.get(resource), "Running")["message"] == "Running reconciliation"

    cluster.patch(web, {"spec": {"replicas": 0}})
    cluster.wait_ready(resource)
    assert "successfully rolled out" in progress.read_text()


# operator_sdk.util and old names


def test_k8s_status_merges_and_writes_only_changes(stage, cluster):
    tasks = """
        - module_defaults:
            operator_sdk.util.k8s_status:
              {api_version: "{{ api }}", kind: scripts, name: sample, namespace: HOME}
          block:
            - operator_sdk.util.k8s_status:
                status: {nodes: [a, b], gone: soon, nested: {a: 1}}
                conditions: [{type: Mine, status: true, reason: Because}]
              register: first
            - operator_sdk.util.k8s_status:
                status: {nodes: [a]}
                conditions: [{type: Mine, status: "True", lastTransitionTime: "2030-01-02T03:04:05Z"}]
              register: subset
            - operator_sdk.util.k8s_status:
                status: {nodes: [b], gone: null, nested: {b: 2}}
                replace_lists: true
            - operator_sdk.util.k8s_status: {conditions: [{type: Mine, status: "True", reason: two words}]}
              register: refused
              ignore_errors: true
        - assert:
            that:
              - first is changed and first.result.status.gone == 'soon'
              - subset is not changed
              - refused is failed and 'CamelCase' in refused.msg
        - k8s_status: {api_version: "{{ api }}", kind: Script, name: other, namespace: HOME, force: true,
                       status: {only: this}}
    """
    other = cluster.create(stage.resource(NOTHING, name="other"))
    cluster.wait_ready(other)
    resource = cluster.create(stage.resource(tasks, spec={"api": other["apiVersion"]}))
    status = cluster.wait_ready(resource)["status"]

    assert (status["nodes"], status["nested"], "gone" in status) == (["b"], {"a": 1, "b": 2}, False)
    assert {"type": "Mine", "status": "True", "reason": "Because"} in status["conditions"]
    assert cluster.get(other)["status"] == {"only": "this"}


def test_k8s_event_counts_repeats(stage, cluster):
    tasks = """
        - k8s_event:
            name: news
            namespace: HOME
            reason: Happened
            type: Normal
            message: "number {{ item }}"
            appendTimestamp: "{{ item == 3 }}"
            involvedObject: {apiVersion: "{{ api }}", kind: Script, name: sample, namespace: HOME}
          loop: [1, 2, 3]
    """
    resource = cluster.create(stage.resource(tasks, spec={"api": stage.kinds["Script"].api_version}))
    cluster.wait_ready(resource)
    ours = [(e["message"], e["count"]) for e in cluster.events(resource) if e["reason"] == "Happened"]
    assert sorted(ours) == [("number 2", 2), ("number 3", 1)]


def test_requeue_after_lets_the_run_finish_and_runs_again(stage, cluster):
    resource = cluster.create(stage.resource("\n    - requeue_after: {time: 1s}" + COPY % "{a: b}"))
    cluster.wait_ready(resource)
    assert cluster.find("ConfigMap", "copy")
    stage.wait_runs(resource, 2)


def test_metrics_of_the_role_the_runs_and_the_tasks(stage, cluster):
    tasks = """
        - operator_sdk.util.osdk_metric: {name: backups, description: Made., counter: {add: 2}}
        - osdk_metric: {name: backups, description: Made., gauge: {set: 1}}
          register: refused
          failed_when: refused.status_code != 400
    """
    resource = cluster.wait_ready(cluster.create(stage.resource(tasks)))
    metric, kind = stage.operator.metric, f"{resource['apiVersion']}, Kind=Script"

    assert "\nbackups 2.0\n" in stage.operator.metrics_text()
    assert metric("ansible_operator_reconcile_result", GVK=kind, result="succeeded") >= 1
    assert metric("ansible_operator_reconciles_sum", GVK=kind) > 0
    assert metric("watchkeeper_ansible_tasks_total", GVK=kind, path="fast") >= 2
    assert metric("watchkeeper_ansible_task_duration_seconds_count", action="osdk_metric") == 2


def test_old_module_names_work(stage, cluster):
    tasks = """
        - community.kubernetes.k8s: {template: old.j2, namespace: HOME}
        - {community.kubernetes.k8s_facts: {kind: ConfigMap, name: old, namespace: HOME}, register: one}
        - {k8s_facts: {kind: ConfigMap, name: old, namespace: HOME}, register: two}
        - {k8s_info: {kind: ConfigMap, name: old, namespace: HOME}, register: three}
        - {k8s_facts: {kind: ConfigMap, label_selectors: [a=b], namespace: HOME}, register: zero}
        - assert:
            that:
              - zero.resources == []
              - one.resources[0].data.a == 'b'
              - one.resources == two.resources == three.resources
              - query('community.kubernetes.k8s', kind='ConfigMap', namespace=HOME) | length > 0
    """.replace("namespace=HOME", "namespace=ansible_operator_meta.namespace")
    (stage.tasks_folder / "old.j2").write_text(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: old}, data: {a: b}}"
    )
    cluster.wait_ready(cluster.create(stage.resource(tasks)))


# Logs, files and processes


def test_logs_name_each_task_as_upstream_does(stage, cluster):
    tasks = "[{name: Look, assert: {that: true}}, {debug: {msg: plain words}}]"
    cluster.wait_ready(cluster.create(stage.resource(tasks)))
    records = [record for record in stage.operator.records if record.get("namespace") == cluster.namespace]
    [start] = [record for record in records if record.get("EventData.Name") == "script : Look"]
    assert (start["msg"], start["logger"], start["name"]) == (
        "[playbook task start]",
        "logging_event_handler",
        "sample",
    )
    assert start["job"].isdecimal()
    assert '"msg": "plain words"' in stage.operator.logs


def test_artifacts_are_private_rotated_and_go_with_the_resource(stage, cluster):
    notes = {
        "ansible.operator-sdk/max-runner-artifacts": "2",
        "ansible.sdk.operatorframework.io/verbosity": "0",
    }
    resource = cluster.create(
        stage.resource("- debug: {msg: 'size {{ size }}'}", spec={"size": 0}, annotations=notes)
    )
    for size in (1, 2, 3):
        cluster.wait_ready(cluster.patch(resource, {"spec": {"size": size}}))

    latest = stage.home(resource) / "artifacts/latest/stdout"
    assert len(stage.outputs(resource)) == 2
    assert "size 3" in latest.read_text() and "task path" not in latest.read_text()
    assert stat.S_IMODE(latest.stat().st_mode) == 0o600
    cluster.delete(resource)
    eventually(lambda: not stage.home(resource).parent.exists())


@pytest.mark.parametrize("count", [10, pytest.param(150, marks=pytest.mark.slow)])
def test_deleted_resources_leave_nothing_in_the_temp_folder(stage, cluster, count):
    def files():
        return {
            Path(top, name)
            for top, dirs, names in os.walk(stage.operator.temp_folder)
            for name in dirs + names
        }

    model = stage.resource(NOTHING)
    warm_up = cluster.wait_ready(cluster.create(model))
    before = files()
    resources = [cluster.create(model | {"metadata": {"name": f"n{number}"}}) for number in range(count)]
    for resource in resources:
        cluster.wait_ready(resource, timeout=200)
    assert len(files() - before) >= count
    for resource in (*resources, warm_up):
        cluster.delete(resource)
    eventually(lambda: not files() - before)


def test_run_once_makes_no_second_job_even_after_a_restart(stage, cluster):
    tasks = """
        - k8s:
            definition:
              apiVersion: batch/v1
              kind: Job
              metadata: {name: once, namespace: HOME}
              spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: none}]}}}
    """
    cluster.wait_ready(cluster.create(stage.resource(tasks, kind="Once")))
    assert cluster.delete("Job", "once")
    cluster.wait_gone("Job", "once")
    stage.operator.restart()

    cluster.wait_ready(cluster.create(stage.resource(NOTHING, kind="Once", name="witness")))
    consistently(lambda: cluster.find("Job", "once") is None)
