"""Which collections `validate` says that requirements.yml lacks."""

import re

import pytest

from helpers import REPOSITORY, Kind, write_project
from watchkeeper.backends.ansible.authoring.requirements import IN_BASE_IMAGE, missing
from watchkeeper.project.project import Project

TASKS = "roles/app/tasks/main.yml"
USES = {TASKS: "- acme.tools.thing: {}"}


@pytest.fixture
def warnings(tmp_path, monkeypatch):
    def find(files, **content):
        watch = Kind().watch(**content or {"playbook": "site.yml"})
        defaults = {"site.yml": "- {hosts: localhost, roles: [app]}", TASKS: "[]"}
        monkeypatch.chdir(write_project(tmp_path, [watch], defaults | files))
        project = Project.beside(tmp_path / "watches.yaml", collections_path=str(tmp_path.parent / "outside"))
        return missing(project, project.watches())

    return find


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (TASKS, "- acme.tools.thing: {}"),
        (TASKS, "- block: [{rescue: [{acme.tools.sub.thing: {}}]}]"),
        (TASKS, "- action: acme.tools.thing a=1"),
        (TASKS, "- local_action: {module: acme.tools.thing}"),
        (TASKS, "- {debug: {}, with_acme.tools.items: []}"),
        (TASKS, "- ansible.builtin.include_role: {name: acme.tools.setup}"),
        (TASKS, "- {debug: {}, when: [a is acme.tools.odd]}"),
        (TASKS, "- debug: {msg: \"{{ lookup('acme.tools.vault', 'a') }}\"}"),
        (TASKS, "- debug: {msg: \"{{ a | selectattr('b', 'acme.tools.odd') }}\"}"),
        ("roles/app/handlers/main.yml", "- acme.tools.thing: {}"),
        ("roles/app/defaults/main.yml", "a: '{{ b | acme.tools.shout }}'"),
        ("roles/app/templates/a.yaml.j2", "{% if a %}{{ a | map('acme.tools.shout') }}{% endif %}"),
        ("roles/app/meta/main.yml", "collections: [acme.tools]"),
        ("roles/app/meta/main.yml", "dependencies: [{role: acme.tools.setup}]"),
        ("site.yml", "- {hosts: localhost, collections: [acme.tools]}"),
        ("site.yml", "- {hosts: localhost, roles: [acme.tools.setup]}"),
        ("site.yml", "- import_playbook: acme.tools.site"),
    ],
)
def test_a_use_is_named_with_its_file_and_line(warnings, path, text):
    assert warnings({path: f"# A comment.\n{text}"}) == [
        f"{path}:2: the base image lacks the collection acme.tools; add it to requirements.yml"
    ]


def test_a_role_from_a_collection_is_a_use_but_its_own_tasks_are_not(warnings):
    files = {"../outside/ansible_collections/acme/tools/roles/app/tasks/main.yml": "- acme.base.thing: {}"}
    [warning] = warnings(files, role="acme.tools.app")
    assert "watches.yaml:1: the base image lacks the collection acme.tools;" in warning


@pytest.mark.parametrize(
    "files",
    [
        {TASKS: "- ansible.builtin.debug: {}\n- community.general.ini_file: {}"},
        {TASKS: "- operator_sdk.util.k8s_status: {}\n- community.kubernetes.k8s: {}"},
        {TASKS: "- k8s: {definition: {data: {app.kubernetes.io: '{{ a.b.c | default(d.e.f) }}'}}}"},
        {TASKS: "- shell: cat a | acme.tools.shout\n- debug: {msg: !unsafe '{{ a | acme.tools.shout }}'}"},
        {"roles/app/handlers/main.yml": "- &loop {block: [*loop]}"},
        {TASKS: "- include_role: {name: acme.tools.app}", "roles/acme.tools.app/tasks/main.yml": "[]"},
        {"roles/app/defaults/main.yml": "acme.tools.port: 1"},
        {"roles/unused/tasks/main.yml": USES[TASKS]},
        {"site.yml": "- import_playbook: other.site.yml"},
        USES | {"requirements.yml": "collections: [acme.tools]"},
        USES | {"collections/requirements.yaml": "collections: [{name: acme.tools, version: '>=1'}]"},
        USES | {"requirements.yml": "collections: [{name: 'https://example.com/x.git', type: git}]"},
        USES | {"collections/ansible_collections/acme/tools/galaxy.yml": ""},
        USES | {"Dockerfile": "RUN ansible-galaxy collection install acme.tools"},
    ],
)
def test_what_is_provided_or_only_looks_like_a_use_is_not_named(warnings, files):
    assert warnings(files) == []


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.yml": "collections: ['acme.other:>=1.0']"},
        {"requirements.yml": "roles: [acme.tools]"},
        {"env/pyvenv.cfg": "", "env/lib/ansible_collections/acme/tools/galaxy.yml": ""},
        {"Dockerfile": "# RUN ansible-galaxy collection install acme.tools"},
    ],
)
def test_what_does_not_reach_the_image_provides_nothing(warnings, files):
    assert len(warnings(USES | files)) == 1


def test_the_collections_of_the_base_image_are_those_of_its_dockerfile():
    [listed] = re.findall(r'ARG COLLECTIONS="([^"]*)"', (REPOSITORY / "build/Dockerfile").read_text())
    assert set(listed.replace("\\", "").split()) == set(IN_BASE_IMAGE)
