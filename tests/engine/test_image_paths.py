"""Outside the image, its paths lead to the project, which no task can change through them."""

import os
import sys

from engines import Launch
from helpers import write_files
from watchkeeper.backends.ansible.engine.wire import PROJECT_VARIABLE

FILES = {
    "data/vars.yml": "colour: red",
    "data/note.j2": "{{ colour }} note",
    "scripts/which.py": "import sys; print(sys.executable)",
    "bin/only-on-path": "#!/bin/sh\necho found",
}
TASKS = """
    - include_vars: /opt/ansible/data/vars.yml
    - set_fact: {path: /opt/ansible/data, note: "{{ lookup('template', '/opt/ansible/data/note.j2') }}"}
    - {command: /usr/local/bin/python3 /opt/ansible/scripts/which.py, register: python}
    - {shell: "print(6 * 7)", args: {executable: /usr/local/bin/python3}, register: inline}
    - {shell: "true && /usr/local/bin/only-on-path /usr/local/bin/python3 /opt/ansible2", register: program}
    - copy: {content: written, dest: /opt/ansible/new.txt}
    - {shell: "rm data/vars.yml && ls data", args: {chdir: /opt/ansible}, register: listing}
    - assert:
        that:
          - note == "red note" and path == "/opt/ansible/data"
          - python.stdout == executable and inline.stdout == "42"
          - program.stdout == "found" and program.cmd.endswith(" /usr/local/bin/python3 /opt/ansible2")
          - lookup("file", "/opt/ansible/new.txt") == "written" and listing.stdout == "note.j2"
    """


def run(runner, folder, tasks, env):
    play = {"hosts": "localhost", "gather_facts": False, "tasks": [{"import_tasks": "tasks.yml"}]}
    write_files(folder, {"play.yml": [play], "tasks.yml": tasks})
    variables, events = {"executable": sys.executable}, []
    launch = Launch(playbook=folder / "play.yml", folder=folder, unsafe_vars=variables, env=env)
    code = runner.loop.run(runner.engine.run(launch, events.append)).code
    return code, "\n".join(event.get("stdout", "") for event in events)


def test_tasks_find_the_project_and_leave_it_as_it_is(either, tmp_path):
    write_files(project := tmp_path / "project", FILES)
    (project / "bin/only-on-path").chmod(0o755)
    before = sorted(project.rglob("*"))
    env = {PROJECT_VARIABLE: str(project), "PATH": f"{project / 'bin'}:{os.environ['PATH']}"}
    code, output = run(either, tmp_path, TASKS, env)
    assert code == 0, output
    assert sorted(project.rglob("*")) == before


def test_in_the_image_a_path_stays_as_it_is(fast, tmp_path):
    code, output = run(fast, tmp_path, "- command: test -e /opt/ansible/tasks.yml", {})
    assert code == 2
    assert '"/opt/ansible/tasks.yml"' in output
