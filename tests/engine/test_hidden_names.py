"""No key of a spec is hidden in silence."""

from engines import show, write_playbook
from helpers import Kind, write_files
from watchkeeper.backends.ansible.declaration import AnsibleOptions, Role
from watchkeeper.backends.ansible.variables import variables_for
from watchkeeper.project.watches.model import Watch


def test_every_name_that_ansible_overrides_is_warned_of(fast, tmp_path):
    def in_a_roles_loop_and_template(text, **options):
        task = show("lookup('template', 'probe.j2')") | {"loop": [1]}
        write_files(tmp_path / "roles/r", {"tasks/main.yml": [task], "templates/probe.j2": text})
        played = fast.play(write_playbook(tmp_path, roles=["r"]), **options)
        return played.results[0]["res"]["results"][0]["msg"].split()

    names = in_a_roles_loop_and_template("{{ q('varnames', '.') | join(' ') }}")
    names += ["none", "self", "size", "template_path"]  # Before 2.19, `varnames` leaves out a template's own.
    watch = Watch(Kind().gvk, Role(tmp_path / "roles/r"), options=(AnsibleOptions(snake_case="none"),))
    variables = variables_for(watch, Kind().new(spec=dict.fromkeys(names, "mine")))
    passed = [name for name in names if name not in variables.ignored]
    probes = "".join(f"{{% if {name} != 'mine' %}}{name} {{% endif %}}" for name in passed)
    hidden = in_a_roles_loop_and_template(probes, unsafe_vars=variables.data)
    assert {"groups", "environment", "item", "template_path"} <= set(hidden) <= set(variables.overridden)
    assert "size" not in variables.overridden
