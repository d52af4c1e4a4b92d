"""Finds the task files that content may include at run time, which Ansible's syntax check never opens."""

import glob
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from watchkeeper.backends.ansible.declaration import Playbook, Role
from watchkeeper.kube.yaml.rules import PARSER

_JINJA = re.compile(r"\{\{.*?\}\}|\{%.*%\}")
_SUFFIXES = ("", ".yml", ".yaml", ".json")


@dataclass(frozen=True)
class Place:
    """A file of tasks or plays, and how it was reached."""

    file: Path
    folders: tuple[Path, ...]  # Where a relative name is looked for.
    role: Role | None = None
    collections: tuple[str, ...] = ()  # Those of the play.


class Includes:
    """A name with Jinja in it stands for every file that it could match. Bad YAML is Ansible's to report."""

    def __init__(self, content: Role | Playbook, roles_path: Sequence[Path]) -> None:
        self.found: list[Place] = []
        self.roles: list[Path] = []
        self.errors: list[str] = []
        self.files: set[Path] = set()  # Playbooks, task files, and the meta files of roles.
        self._roles_path = roles_path
        if isinstance(content, Playbook):
            self._playbook(content.path)
        else:
            self._role(content, "main", Place(content.path, ()))

    def _playbook(self, file: Path) -> None:
        for play in map(fields_of, items_of(self._read(file))):
            collections = tuple(map(text_of, items_of(play.get("collections"))))
            place = Place(file, (file.parent, file.parent / "tasks"), None, collections)
            for other in _matches(text_of(play.get("import_playbook")), [file.parent]):
                self._playbook(other)
            for entry in items_of(play.get("roles")):
                self._named_role(entry, place)
            for section in ("pre_tasks", "tasks", "post_tasks", "handlers"):
                self._tasks(play.get(section), place)

    def _tasks(self, tasks: yaml.Node | None, place: Place) -> None:
        for task in items_of(tasks):
            for key, value in fields_of(task).items():
                if key in ("block", "rescue", "always"):
                    self._tasks(value, place)
                elif key in ("include_tasks", "import_tasks"):
                    self._named_file(value, place)
                elif key in ("include_role", "import_role"):
                    self._named_role(value, place)

    def _named_file(self, node: yaml.Node, place: Place) -> None:
        name = text_of(node) or text_of(fields_of(node).get("file"))
        files = [file for file in _matches(name, place.folders) if file.is_file()]
        if not files and _is_plain(name):
            self._error(node, place, f"{name} was not found; create it, or correct the name")
        for file in files:
            self._task_file(file, place)

    def _named_role(self, node: yaml.Node, place: Place) -> None:
        fields = fields_of(node)
        name = text_of(node) or text_of(fields.get("role") or fields.get("name"))
        beside = [place.role.path.parent] if place.role else []
        nearby = (folder / "roles" for folder in place.folders)
        paths = list(
            filter(Path.is_dir, _matches(name, [*nearby, *self._roles_path, *beside, *place.folders]))
        )
        may_be_in_collection = "." in name or place.collections or (place.role and place.role.collection_name)
        if not paths and _is_plain(name) and not may_be_in_collection and not beside:
            self._error(node, place, f"the role {name} was not found; put it in roles/")
        for path in paths:
            own = place.role if place.role and place.role.path == path else Role(path)
            self._role(own, text_of(fields.get("tasks_from")) or "main", place)

    def _role(self, role: Role, entry_point: str, parent: Place) -> None:
        tasks = role.path / "tasks"
        place = replace(parent, role=role, folders=(tasks, role.path, *parent.folders))
        for file in (file for suffix in _SUFFIXES for file in _matches(entry_point + suffix, [tasks])):
            self._task_file(file, place)
        if role.path not in self.roles:
            self.roles.append(role.path)
            for file in role.path.glob("meta/main.y*ml"):
                for entry in items_of(fields_of(self._read(file)).get("dependencies")):
                    self._named_role(entry, replace(place, file=file))

    def _task_file(self, file: Path, parent: Place) -> None:
        if file.is_file() and file not in self.files:
            place = replace(parent, file=file, folders=(file.parent, *parent.folders))
            self.found.append(place)
            self._tasks(self._read(file), place)

    def _error(self, node: yaml.Node, place: Place, message: str) -> None:
        self.errors.append(f"{place.file}:{node.start_mark.line + 1}: {message}")

    def _read(self, file: Path) -> yaml.Node | None:
        if file in self.files:
            return None
        self.files.add(file)
        return compose(file)


def compose(file: Path) -> yaml.Node | None:
    """Return None for a file that can't be read, which Ansible reports if it comes to it."""
    try:
        node: yaml.Node | None = yaml.compose(file.read_bytes(), PARSER)
    except (OSError, yaml.YAMLError):
        return None
    return node


def _matches(name: str, folders: Sequence[Path]) -> Iterator[Path]:
    pattern = "*".join(map(glob.escape, _JINJA.split(name)))
    if Path(pattern).stem.strip("*") == "" and not Path(pattern).suffix:
        return  # A name that is all Jinja would match every file.
    if pattern.startswith("*/") and "_path" in name:  # As in `{{ role_path }}/tasks/x.yml`.
        pattern = pattern[2:]
    for folder in folders:
        if found := sorted(glob.glob(pattern, root_dir=folder)):  # noqa: PTH207
            paths = (Path(folder, each).resolve() for each in found)
            yield from (path for path in paths if _is_plain(name) or path.is_dir() or _holds_tasks(path))
            return


def _holds_tasks(file: Path) -> bool:
    """Tell whether a file holds tasks, since a pattern also matches variables, manifests and playbooks."""
    try:
        content = yaml.load(file.read_bytes(), yaml.BaseLoader)
    except (OSError, yaml.YAMLError):
        return "tasks" in file.parts
    not_in_tasks = {"hosts", "import_playbook", "apiVersion"}
    return isinstance(content, list) and all(
        isinstance(item, dict) and not_in_tasks.isdisjoint(item) for item in content
    )


def _is_plain(name: str) -> bool:
    return bool(name) and "{" not in name and "=" not in name


def items_of(node: yaml.Node | None) -> list[yaml.Node]:
    return list(node.value) if isinstance(node, yaml.SequenceNode) else []


def fields_of(node: yaml.Node | None) -> dict[str, yaml.Node]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return {re.sub(r"^ansible\.(builtin|legacy)\.", "", text_of(key)): value for key, value in pairs}


def text_of(node: yaml.Node | None) -> str:
    return str(node.value).strip() if isinstance(node, yaml.ScalarNode) else ""
