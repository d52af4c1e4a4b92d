from datetime import UTC, datetime
from pathlib import Path

import pytest

from helpers import Kind, write_files
from watchkeeper.backends.ansible.declaration import AnsibleOptions, Playbook, Role
from watchkeeper.backends.ansible.variables import resource_variable, variables_for
from watchkeeper.controller.executor import Run
from watchkeeper.controller.queue.causes import Cause, Reason
from watchkeeper.kube.objects import SECRET
from watchkeeper.project.watches.model import Finalizer, Watch

KIND = Kind("MemCached", "my-cache.example.com")
WHOLE = "_my_cache_example_com_memcached"
NO_ROLE = Role(Path("/nowhere/role"))


def test_the_variables_are_upstreams():
    resource = KIND.new("one", {"maxSize": {"inMB": 1}, "ansibleOperatorMeta": "forged"}, namespace="home")
    variables = variables_for(Watch(KIND.gvk, NO_ROLE, vars={"keepMe": "{{ x }}"}), resource)
    assert variables.data == {
        "max_size": {"in_mb": 1},
        "ansible_operator_meta": {"name": "one", "namespace": "home"},
        WHOLE: resource,
        f"{WHOLE}_spec": {"maxSize": {"inMB": 1}, "ansibleOperatorMeta": "forged"},
        "watchkeeper_run": {
            "causes": [],
            "attempt": 1,
            "previous_spec": None,
            "scheduled_at": None,
            "outputs": {},
        },
    }
    assert variables.templated == {"keepMe": "{{ x }}"}


@pytest.mark.parametrize("mark_unsafe", [True, False])
def test_what_is_known_of_the_run_is_data_that_no_spec_replaces(mark_unsafe):
    resource, at_three = KIND.new(spec={"watchkeeperRun": "forged"}), datetime(2027, 1, 1, 3, tzinfo=UTC)
    known = {"attempt": 2, "previous_spec": {"maxSize": 1}}
    run = Run(resource, (Cause(Reason.SCHEDULE),), None, None, None, scheduled_at=at_three, **known)
    watch = Watch(KIND.gvk, NO_ROLE, options=(AnsibleOptions(mark_unsafe=mark_unsafe),))
    variables = variables_for(watch, resource, run)
    wanted = known | {"causes": ["schedule"], "scheduled_at": "2027-01-01T03:00:00Z", "outputs": {}}
    assert variables.data["watchkeeper_run"] == variables.merged["watchkeeper_run"] == wanted
    assert variables.overridden == ["watchkeeper_run"]


@pytest.mark.parametrize("spec", [{}, {"spec": None}, {"spec": "text"}])
def test_a_missing_spec_is_empty(spec):
    variables = variables_for(Watch(SECRET, NO_ROLE), {"metadata": {"name": "one"}, **spec}).merged
    assert resource_variable(SECRET) == "__secret"
    assert variables["__secret_spec"] == {}
    assert variables["ansible_operator_meta"] == {"name": "one", "namespace": ""}


def test_watch_vars_beat_the_spec_and_finalizer_vars_beat_both_on_deletion():
    watch = Watch(KIND.gvk, NO_ROLE, vars={"state": "watch"}, finalizer=Finalizer("f", vars={"state": "end"}))
    deleting = KIND.new(spec={"state": "spec"}, deletionTimestamp="2030-01-01T00:00:00Z")
    assert variables_for(watch, KIND.new(spec={"state": "spec"})).merged["state"] == "watch"
    assert variables_for(watch, deleting).merged["state"] == "end"


@pytest.mark.parametrize("mark_unsafe", [True, False])
def test_reserved_names_are_dropped_from_the_spec_alone(mark_unsafe):
    spec = {
        "ansibleRubyInterpreter": "x",
        "AnsibleDebug": 1,
        "ansibleUser": "x",
        "hosts": [],
        "ansibleJob": 1,
    }
    watch = Watch(
        KIND.gvk, NO_ROLE, options=(AnsibleOptions(mark_unsafe=mark_unsafe),), vars={"ansible_user": "ours"}
    )
    variables = variables_for(watch, KIND.new(spec=spec))
    assert variables.ignored == ["ansible_ruby_interpreter", "_ansible_debug", "ansible_user"]
    assert "ansible_ruby_interpreter" not in variables.merged
    assert variables.merged.items() >= {"ansible_user": "ours", "ansible_job": 1, "hosts": []}.items()
    assert variables.merged[f"{WHOLE}_spec"] == spec


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        ({"roles/app/tasks/main.yml": "- debug: {msg: '{{ meta.name }}'}"}, True),
        ({"roles/app/templates/a.j2": "{{meta['namespace']}}"}, True),
        (
            {
                "roles/app/meta/main.yml": "dependencies: [base]",
                "roles/base/vars/main.yml": "a: '{{ meta.name }}'",
            },
            True,
        ),
        ({"playbooks/more.yml": "- debug: {var: meta.namespace}"}, True),
        (
            {"roles/app/tasks/main.yml": "ansible_operator_meta.name x.meta.name meta.names"},
            False,
        ),
        ({"roles/app/tasks/main.yml": "# Was {{ meta.name }}", "roles/app/README.md": "meta.name"}, False),
        ({"roles/unrelated/tasks/main.yml": "{{ meta.name }}"}, False),
    ],
)
def test_meta_is_supplied_to_content_that_mentions_it(tmp_path, files, wanted):
    site = "[{hosts: localhost, roles: [app], tasks: [{include_tasks: more.yml}]}]"
    write_files(tmp_path, {"playbooks/site.yml": site, "roles/app/tasks/main.yml": "[]", **files})
    playbook, resource = Playbook(tmp_path / "playbooks/site.yml"), KIND.new("one", {"meta": "own"})

    def meta(**keys):
        return variables_for(Watch(KIND.gvk, playbook, options=(AnsibleOptions(**keys),)), resource).merged[
            "meta"
        ]

    supplied = {"name": "one", "namespace": ""}
    assert meta() == (supplied if wanted else "own")
    assert (meta(legacy_meta=True), meta(legacy_meta=False)) == (supplied, "own")
