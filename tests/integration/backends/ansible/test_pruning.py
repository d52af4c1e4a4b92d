"""Only a whole, clean run of a role prunes."""

import pytest

from helpers import Kind, write_project
from watchkeeper.testing import eventually

TASKS = """
    - meta: end_play
      when: trouble == 'end_play'
    - block:
        - name: Database
          kubernetes.core.k8s:
            template: "{{ 'broken' if trouble in ('rescue', 'ignore_errors') else 'database' }}.j2"
          ignore_errors: "{{ trouble == 'ignore_errors' }}"
          when: trouble not in ('when', 'failed_when', 'continue_on_error')
      rescue:
        - debug: {msg: rescued}
    - k8s: {definition: {apiVersion: v1, kind: ConfigMpa, metadata: {name: database}}}
      failed_when: false
      when: trouble == 'failed_when'
    - k8s: {kind: ConfigMpa, name: database, continue_on_error: true}
      when: trouble == 'continue_on_error'
"""
DATABASE = """
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: database, namespace: "{{ ansible_operator_meta.namespace }}"}
"""


@pytest.fixture(scope="module")
def kind(start_module_operator, tmp_path_factory):
    kind = Kind()
    files = {
        "tasks/main.yml": TASKS,
        "templates/database.j2": DATABASE,
        "templates/broken.j2": "{{ absent }}",
    }
    files = {f"roles/db/{name}": text for name, text in files.items()}
    project = write_project(
        tmp_path_factory.mktemp("prune"), [kind.watch(role="db", prune=True)], files, [kind]
    )
    start_module_operator(project, env={"ANSIBLE_GATHERING": "explicit"})
    return kind


def test_a_run_that_left_work_out_prunes_nothing(kind, cluster):
    resource = cluster.wait_ready(cluster.create(kind.new(spec={"trouble": "none"})))
    uid = cluster.get("ConfigMap", "database")["metadata"]["uid"]

    for trouble in ("rescue", "ignore_errors", "end_play", "failed_when", "continue_on_error", "none"):
        cluster.wait_ready(cluster.patch(resource, {"spec": {"trouble": trouble}}))
        assert cluster.find("ConfigMap", "database"), trouble
    assert cluster.get("ConfigMap", "database")["metadata"]["uid"] == uid

    cluster.wait_ready(cluster.patch(resource, {"spec": {"trouble": "when"}}))
    eventually(lambda: cluster.find("ConfigMap", "database") is None)
