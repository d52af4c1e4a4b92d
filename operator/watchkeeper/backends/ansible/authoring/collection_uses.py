"""Finds the collections that a role or playbook names, in its tasks, its keywords and its Jinja."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import jinja2
import yaml
from jinja2 import nodes

from watchkeeper.backends.ansible.authoring.includes import Includes, compose, fields_of, items_of, text_of
from watchkeeper.backends.ansible.declaration import Playbook, Role

_FULL_NAME = re.compile(r"([a-z_]\w*\.[a-z_]\w*)(\.[\w-]+)+", re.ASCII)
_COLLECTION = re.compile(r"[a-z_]\w*\.[a-z_]\w*", re.ASCII)
_NESTED = ("pre_tasks", "tasks", "post_tasks", "handlers", "block", "rescue", "always")
_EXPRESSIONS = ("when", "until", "failed_when", "changed_when", "that")  # These are Jinja with no braces.
_LOOKUPS = ("lookup", "query", "q")
# These filters take the name of a filter or a test, as the argument at this index.
_NAMES_A_PLUGIN = {"map": 0, "select": 0, "reject": 0, "selectattr": 1, "rejectattr": 1}
_JINJA = jinja2.Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"])

_Found = Iterator[tuple[int, str]]  # A line, and a collection.


class Use(NamedTuple):
    file: Path
    line: int
    collection: str


def uses_in(content: Role | Playbook, roles_path: Sequence[Path]) -> Iterator[Use]:
    """A collection's own files are left out, since ansible-galaxy installs what it depends on."""
    includes = Includes(content, roles_path)
    local_roles = {role.name for role in includes.roles}
    beside = [content.path.parent] if isinstance(content, Playbook) else []
    handlers = {file for role in includes.roles for file in role.glob("handlers/*.y*ml")}
    variables = {
        file for role in includes.roles for part in ("defaults", "vars") for file in _under(role / part)
    }
    templates = {file for home in (*beside, *includes.roles) for file in _under(home / "templates")}
    for file in sorted(includes.files | handlers | variables | templates):
        if "ansible_collections" in file.parts:
            continue
        if file in templates:
            found = _in_template(file)
        elif file in variables:
            found = _in_values(compose(file), set())
        else:
            found = _in_task_file(compose(file), local_roles)
        yield from (Use(file, line, collection) for line, collection in sorted(found))


def _under(folder: Path) -> Iterator[Path]:
    return filter(Path.is_file, folder.rglob("*"))


def _in_task_file(root: yaml.Node | None, local_roles: set[str]) -> _Found:
    """The file may also be a playbook, or a role's meta/main.yml, which is one mapping."""
    waiting, seen = items_of(root) or ([root] if root else []), set()
    while waiting:
        if (entry := waiting.pop()) in seen:  # An alias can make a loop.
            continue
        seen.add(entry)
        fields = fields_of(entry)
        waiting += [task for key in _NESTED for task in items_of(fields.get(key))]
        for node in items_of(fields.get("collections")):
            if _COLLECTION.fullmatch(text_of(node)):
                yield _line(node), text_of(node)
        for node, name in _names_in(entry):
            if name not in local_roles and (full := _FULL_NAME.fullmatch(name)):
                yield _line(node), full[1]
    yield from _in_values(root, set())


def _names_in(entry: yaml.Node) -> Iterator[tuple[yaml.Node, str]]:
    """Yield what a task or a play may mean as a module, a lookup, a role or a playbook."""
    fields = fields_of(entry)
    for key, _ in entry.value if isinstance(entry, yaml.MappingNode) else ():
        yield key, text_of(key).removeprefix("with_")
    for node in filter(None, map(fields.get, ("action", "local_action"))):
        yield node, (text_of(node) or text_of(fields_of(node).get("module"))).partition(" ")[0]
    roles = [*items_of(fields.get("roles")), *items_of(fields.get("dependencies"))]
    for node in (*roles, *filter(None, map(fields.get, ("include_role", "import_role")))):
        yield node, text_of(node) or text_of(fields_of(node).get("role") or fields_of(node).get("name"))
    if (playbook := fields.get("import_playbook")) and not text_of(playbook).endswith((".yml", ".yaml")):
        yield playbook, text_of(playbook)


def _in_values(node: yaml.Node | None, seen: set[yaml.Node], key: str = "") -> _Found:
    if node is None or node in seen or node.tag == "!unsafe":
        return
    seen.add(node)
    if text := text_of(node):
        source = f"{{{{ {text} }}}}" if key in _EXPRESSIONS and "{{" not in text else text
        yield from ((_line(node), collection) for _, collection in _in_jinja(source))
    for item in items_of(node):
        yield from _in_values(item, seen, key)
    for name, value in fields_of(node).items():
        yield from _in_values(value, seen, name)


def _in_template(file: Path) -> _Found:
    with suppress(OSError):
        yield from _in_jinja(file.read_text(encoding="utf-8", errors="replace"))


def _in_jinja(source: str) -> _Found:
    if "{" not in source:
        return
    try:
        tree = _JINJA.parse(source)
    except jinja2.TemplateSyntaxError:  # The syntax check, or the run, reports it.
        return
    for node in tree.find_all((nodes.Filter, nodes.Test, nodes.Call)):
        yield from ((node.lineno, full[1]) for full in map(_FULL_NAME.fullmatch, _plugins_of(node)) if full)


def _plugins_of(node: nodes.Node) -> list[str]:
    names: list[str] = []
    arguments: list[nodes.Expr] = []
    if isinstance(node, nodes.Filter | nodes.Test):
        names.append(node.name)
        if (index := _NAMES_A_PLUGIN.get(node.name)) is not None:
            arguments = node.args[index : index + 1]
    elif isinstance(node, nodes.Call) and isinstance(node.node, nodes.Name) and node.node.name in _LOOKUPS:
        arguments = node.args[:1]
    return names + [str(each.value) for each in arguments if isinstance(each, nodes.Const)]


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1
