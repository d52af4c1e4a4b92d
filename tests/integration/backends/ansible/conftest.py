"""One operator for a module. Most of its kinds run whichever tasks a test has written."""

import secrets
from dataclasses import dataclass
from pathlib import Path

import pytest

from helpers import Kind, write_files, write_project
from watchkeeper.support import programs
from watchkeeper.testing import Operator, condition, eventually

MAIN = """
    - ansible.builtin.include_tasks: "{{ script }}{{ stage | default('') }}.yml"
"""
SCRIPTED = {
    "Script": {},
    "Finalized": {"finalizer": {"name": "example.com/end", "vars": {"stage": "-end"}}},
    "Hasty": {"timeout": "3s"},
    "Once": {"runOnce": True},
    "Trusted": {"markUnsafe": False, "snakeCaseParameters": False, "vars": {"size": "{{ 1 + 1 }}"}},
}
NOTE = """
    - k8s:
        definition:
          apiVersion: v1
          kind: ConfigMap
          metadata: {name: "%s", namespace: "{{ %s.namespace }}"}
          data: {said: "%s"}
"""
FILES = {
    "roles/script/tasks/main.yml": MAIN,
    "roles/broken/tasks/main.yml": "- name: Fine\n  debug:\n- name: Not: fine\n  debug:\n",
    "roles/old/meta/main.yml": "collections: [community.kubernetes]",
    "roles/old/tasks/main.yml": NOTE % ("{{ meta.name }}", "meta", "old"),
    "playbooks/site.yml": "[{hosts: localhost, gather_facts: false, roles: [old]}]",
    "playbooks/end.yml": """
        - hosts: localhost
          gather_facts: false
          tasks:
            - k8s:
                definition:
                  apiVersion: v1
                  kind: ConfigMap
                  metadata:
                    name: end
                    namespace: "{{ ansible_operator_meta.namespace }}"
                    annotations: {watchkeeper.dev/ownership: keep}
    """,
    "galaxy/ansible_collections/acme/tools/plugins/filter/shout.py": """
        class FilterModule:
            def filters(self):
                return {"shout": str.upper}
    """,
    "galaxy/ansible_collections/acme/tools/roles/note/tasks/main.yml": NOTE
    % ("note", "ansible_operator_meta", "{{ 'hi' | acme.tools.shout }} {{ from_flag }}"),
    # Ours must win over this one.
    "galaxy/ansible_collections/operator_sdk/util/plugins/modules/k8s_status.py": "raise SystemExit(1)",
}
OTHERS = {
    "Broken": {"role": "broken"},
    "Collected": {"role": "acme.tools.note"},
    "Played": {
        "playbook": "playbooks/site.yml",
        "finalizer": {"name": "example.com/end", "playbook": "playbooks/end.yml"},
    },
}


@dataclass
class Stage:
    operator: Operator
    kinds: dict[str, Kind]

    @property
    def tasks_folder(self) -> Path:
        return self.operator.project / "roles/script/tasks"

    def resource(self, tasks, *, kind="Script", name="sample", spec=None, end=None, **metadata):
        """A resource whose run is `tasks`. In those, HOME stands for its namespace."""
        script = f"s{secrets.token_hex(4)}"
        files = {f"{script}.yml": tasks, f"{script}-end.yml": end or "[]"}
        home = '"{{ ansible_operator_meta.namespace }}"'
        write_files(self.tasks_folder, {file: text.replace("HOME", home) for file, text in files.items()})
        return self.kinds[kind].new(name, {"script": script, **(spec or {})}, **metadata)

    def home(self, resource) -> Path:
        meta = resource["metadata"]
        parts = (*resource["apiVersion"].split("/"), resource["kind"], meta["namespace"], meta["name"])
        return self.operator.temp_folder.joinpath("ansible-operator/runner", *parts)

    def outputs(self, resource) -> list[str]:
        """One for each finished run that is still kept."""
        return [file.read_text() for file in self.home(resource).glob("artifacts/[0-9]*/stdout")]

    def wait_runs(self, resource, count):
        eventually(lambda: len(self.outputs(resource)) >= count)

    @staticmethod
    def wait_failure(cluster, resource) -> str:
        """Return Failure's message, then pause the resource, whose retries would only cost time."""
        failed = cluster.wait_condition(resource, "Failure")
        cluster.patch(resource, {"metadata": {"annotations": {"watchkeeper.dev/paused": "true"}}})
        return condition(failed, "Failure")["message"]


@pytest.fixture(scope="module")
def stage(start_module_operator, tmp_path_factory):
    entries = {name: {"role": "script", **keys} for name, keys in SCRIPTED.items()} | OTHERS
    group = Kind().group
    kinds = {name: Kind(name, group) for name in entries}
    watches = [kinds[name].watch(**keys) for name, keys in entries.items()]
    project = write_project(tmp_path_factory.mktemp("ansible"), watches, FILES, kinds.values())
    operator = start_module_operator(
        project,
        args=["--ansible-collections-path=galaxy", "--ansible-args='-e from_flag=there'"],
        env={"ANSIBLE_GATHERING": "explicit", "KUBECTL": str(programs.find("kubectl"))},
    )
    return Stage(operator, kinds)
