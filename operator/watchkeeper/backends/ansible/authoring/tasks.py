"""Finds the Ansible tasks that no test ran, since what they need can't be in the role."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from watchkeeper.backends.ansible.authoring.includes import Includes, compose, fields_of, items_of, text_of
from watchkeeper.backends.ansible.declaration import Playbook
from watchkeeper.backends.ansible.executor import AnsibleOutcome
from watchkeeper.backends.ansible.reachable import contents_of
from watchkeeper.backends.ansible.search_paths import roles_path
from watchkeeper.project.project import Project
from watchkeeper.project.watches.model import Watch

_TASK_LISTS = ("pre_tasks", "tasks", "post_tasks", "handlers", "block", "rescue", "always")
# These call no cluster themselves, and most report no result.
_NOT_LISTED = {"hosts", "fail", "meta", "import_tasks", "include_tasks", "import_role", "include_role"}


def tasks_not_run(project: Project, watches: Sequence[Watch], outcomes: Sequence[object]) -> list[str]:
    """Return each task as `file:line: name`."""
    ours = (outcome for outcome in outcomes if isinstance(outcome, AnsibleOutcome))
    locations = {location.rpartition(":") for outcome in ours for location in outcome.task_locations}
    ran = {(Path(file).resolve(), line) for file, _, line in locations}
    files: list[Path] = []
    for content in (content for watch in watches for content in contents_of(watch)):
        includes = Includes(content, roles_path(content, project.roles_path))
        files += [content.path] if isinstance(content, Playbook) else []
        files += [each.file for each in includes.found]
        files += [file for role in includes.roles for file in role.glob("handlers/main.y*ml")]
    tasks = {task for file in map(Path.resolve, files) for task in _tasks_in(compose(file), file, ())}
    return [
        f"{os.path.relpath(file, project.root.resolve())}:{line}: {name}".removesuffix(": ")
        for file, line, name in sorted(tasks)
        if (file, str(line)) not in ran
    ]


def _tasks_in(node: yaml.Node | None, file: Path, seen: tuple[Path, ...]) -> Iterator[tuple[Path, int, str]]:
    for item in items_of(node):
        fields = fields_of(item)
        if name := text_of(fields.get("import_playbook")):
            if (other := (file.parent / name).resolve()) not in (*seen, file):
                yield from _tasks_in(compose(other), other, (*seen, file))
        elif lists := [fields[key] for key in _TASK_LISTS if key in fields]:
            yield from (task for listed in lists for task in _tasks_in(listed, file, seen))
        elif fields and _NOT_LISTED.isdisjoint(fields):
            yield file, item.start_mark.line + 1, text_of(fields.get("name"))
