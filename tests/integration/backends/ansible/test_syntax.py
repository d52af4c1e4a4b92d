"""`operator validate` on roles and playbooks, with real Ansible."""

from click.testing import CliRunner

from helpers import REPOSITORY, Kind, write_project
from watchkeeper.cli import validate

FILES = {
    "roles/good/meta/main.yml": "collections: [kubernetes.core]",
    "roles/good/library/own.py": "",
    "roles/good/tasks/main.yml": """
        - include_tasks: "{{ role_path }}/tasks/more.yml"
        - include_tasks: "{{ anything }}"
        - include_tasks: "{{ mode }}.yml"
        - k8s_status: {}
    """,
    "roles/good/tasks/more.yml": "[{own: {}}, {k8s_exec: {}}]",
    "roles/good/tasks/settings.yml": "not: tasks",
    "roles/by_spec/tasks/main.yml": "- import_tasks: '{{ mode }}.yml'",
    "roles/bad/tasks/main.yml": """
        - block:
            - ansible.builtin.include_tasks: {file: yaml.yml}
          always:
            - include_tasks: "on-{{ platform }}.yml"
        - include_tasks: missing.yml
    """,
    "roles/bad/tasks/yaml.yml": "- debug:\n- name: Not: fine\n",
    "roles/bad/tasks/on-cloud.yml": "- debug:\n\n- debgu:\n",
    "roles/bad/templates/page.j2": "fine\n{% if %}\n",
    "roles/helper/tasks/other.yml": "- debug:\n  whenn: true\n",
    "playbooks/site.yml": """
        - hosts: localhost
          tasks:
            - include_role: {name: helper, tasks_from: other}
            - include_role: {name: nobody}
    """,
    "playbooks/end.yml": "- hosts: localhost\n  tasks:\n    - nonsense: {}\n",
}


def test_every_error_is_reported_with_its_file_and_line(tmp_path, monkeypatch):
    watches = [Kind().watch(role=name) for name in ("good", "by_spec", "bad")]
    finalizer = {"name": "example.com/end", "playbook": "playbooks/end.yml"}
    watches.append(Kind().watch(playbook="playbooks/site.yml", finalizer=finalizer))
    monkeypatch.chdir(write_project(tmp_path, watches, FILES))

    errors = dict(
        line.split(": ", 1) for line in str(CliRunner().invoke(validate.command).exception).splitlines()
    )

    expected = {
        "roles/bad/tasks/main.yml:5": "missing.yml was not found",
        "roles/bad/tasks/yaml.yml:2": "",
        "roles/bad/tasks/on-cloud.yml:3": "debgu",
        "roles/bad/templates/page.j2:2": "Expected an expression",
        "roles/helper/tasks/other.yml:1": "whenn",
        "playbooks/site.yml:4": "nobody was not found",
        "playbooks/end.yml:3": "nonsense",
    }
    assert errors.keys() == expected.keys(), errors
    assert all(cause in errors[place] for place, cause in expected.items()), errors


def test_the_examples_are_valid(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    result = CliRunner().invoke(validate.command, ["--strict"], catch_exceptions=False)
    assert "Gitea (git.example.com/v1alpha1) is valid" in result.output
