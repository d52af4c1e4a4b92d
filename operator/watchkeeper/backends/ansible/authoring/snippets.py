"""Collects each piece of Jinja in roles and playbooks, with what Ansible does with its result."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import yaml

from watchkeeper.backends.ansible.authoring.includes import Includes, fields_of, items_of, text_of
from watchkeeper.backends.ansible.declaration import Playbook, Role
from watchkeeper.kube.yaml.rules import PARSER

Use = Literal["condition", "variable", "fact", "loop", "argument", "file"]

_NESTED = ("pre_tasks", "tasks", "post_tasks", "handlers", "block", "rescue", "always")
_CONDITIONS = ("when", "until", "failed_when", "changed_when")
_TESTED = re.compile(r"(\w+)[\w.]*\s+is\s+(?:not\s+)?(?:un)?defined\b")


@dataclass(frozen=True)
class Snippet:
    file: Path
    line: int
    source: str
    use: Use
    name: str = ""  # The variable or fact that gets the result.
    guarded: frozenset[str] = frozenset()  # Variables that a `when` above it tests with `defined`.


class Snippets:
    def __init__(self) -> None:
        self.found: list[Snippet] = []
        self.defined: set[str] = {"item"}  # Each variable that the content sets anywhere.
        self.unread: list[tuple[Path, int]] = []  # Files that are not YAML, with the line of the fault.
        self._files: set[Path] = set()
        self._nodes: set[yaml.Node] = set()

    def read(self, content: Role | Playbook, roles_path: Sequence[Path]) -> None:
        includes = Includes(content, roles_path)
        homes = [*includes.roles, *([content.path.parent] if isinstance(content, Playbook) else [])]
        for file in self._new([*includes.files, *_under(includes.roles, "handlers")]):
            self._tasks(file, self._compose(file), frozenset())
        for file in self._new(_under(homes, "defaults", "vars", "group_vars")):
            self._variables(file, self._compose(file), "variable", frozenset())
        for file in self._new(_under(homes, "templates")):
            with suppress(OSError):
                self.found.append(Snippet(file, 1, file.read_text("utf-8-sig", "replace"), "file"))

    def _compose(self, file: Path) -> yaml.Node | None:
        try:
            node: yaml.Node | None = yaml.compose(file.read_bytes(), PARSER)
        except (OSError, yaml.YAMLError) as error:
            if file.suffix in (".yml", ".yaml"):
                mark = error.problem_mark if isinstance(error, yaml.MarkedYAMLError) else None
                self.unread.append((file, mark.line + 1 if mark else 1))
            return None
        return node

    def _new(self, files: Iterable[Path]) -> list[Path]:
        """A collection's files are left out, since they are not the project's to change."""
        new = {file.resolve() for file in files if "ansible_collections" not in file.parts} - self._files
        self._files |= new
        return sorted(new)

    def _is_new(self, node: yaml.Node) -> bool:
        """An alias leads to a node again, and can make a loop."""
        is_new = node not in self._nodes
        self._nodes.add(node)
        return is_new

    def _tasks(self, file: Path, tasks: yaml.Node | None, outer: frozenset[str]) -> None:
        for task in filter(self._is_new, items_of(tasks)):
            fields = fields_of(task)
            asserted = _listed(fields_of(fields.get("assert")).get("that"))
            tests = (text_of(node) for node in (*_listed(fields.get("when")), *asserted))
            guarded = outer.union(*map(_TESTED.findall, tests))
            for node in (*asserted, *(each for key in _CONDITIONS for each in _listed(fields.get(key)))):
                if self._is_new(node) and text_of(node):
                    self.found.append(Snippet(file, _line(node), text_of(node), "condition", "", guarded))
            loop = fields_of(fields.get("loop_control"))
            self.defined |= set(
                map(text_of, (fields.get("register"), *map(loop.get, ("loop_var", "index_var"))))
            )
            for key, value in fields.items():
                if key in _NESTED:
                    self._tasks(file, value, guarded)
                elif key in ("vars", "set_fact"):
                    self._variables(file, value, "variable" if key == "vars" else "fact", guarded)
                elif key != "name":
                    self._value(
                        file, value, "loop" if key in ("loop", "with_items") else "argument", "", guarded
                    )

    def _variables(self, file: Path, mapping: yaml.Node | None, use: Use, guarded: frozenset[str]) -> None:
        for name, value in fields_of(mapping).items():
            self.defined.add(name)
            self._value(file, value, use, name, guarded)

    def _value(self, file: Path, node: yaml.Node, use: Use, name: str, guarded: frozenset[str]) -> None:
        if node.tag == "!unsafe" or not self._is_new(node):
            return
        if isinstance(node, yaml.ScalarNode):
            is_quoted_fact = use == "fact" and node.style in ("'", '"')
            if re.search(r"\{[{%]", node.value) or is_quoted_fact:
                self.found.append(Snippet(file, _line(node), node.value, use, name, guarded))
        for part in (*items_of(node), *fields_of(node).values()):
            self._value(file, part, "argument", "", guarded)


def _under(homes: Iterable[Path], *parts: str) -> Iterator[Path]:
    return (file for home in homes for part in parts for file in (home / part).rglob("*") if file.is_file())


def _listed(node: yaml.Node | None) -> list[yaml.Node]:
    return items_of(node) or ([node] if isinstance(node, yaml.ScalarNode) else [])


def _line(node: yaml.Node) -> int:
    """The text of a block starts on the line after its `|` or `>`."""
    return int(node.start_mark.line) + 1 + (isinstance(node, yaml.ScalarNode) and node.style in ("|", ">"))
