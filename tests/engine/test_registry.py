"""The registry lists every change to upstream code, and fits the installed releases."""

import ast
import re

import pytest

from engines import ENGINE, installed, replaced_in_a_run
from helpers import REPOSITORY, write_files
from watchkeeper.backends.ansible.engine.server.internals import fingerprints
from watchkeeper.backends.ansible.engine.server.internals.registry import PATCHES, expand

UPSTREAM = ("ansible", "ansible_collections", "ansible_runner", "jinja2", "kubernetes")
MUTATORS = {"append", "clear", "extend", "insert", "pop", "remove", "setdefault", "update", "__setattr__"}


def dotted(target):
    return target.removesuffix("()").replace(":", ".")


def test_the_registry_fits_the_installed_releases(fast):
    """If this fails after an upgrade, see "Supporting a new release" in docs/explanation/engine.md."""
    assert fast.warning == ""


def test_a_run_has_exactly_the_replacements_that_the_registry_lists(fast, tmp_path):
    found = replaced_in_a_run(fast, tmp_path)
    patches = [patch for patch in PATCHES.values() if patch.name != "dry-run"]
    listed = {dotted(target) for patch in patches for target in patch.replaces if exists(target)}
    assigned = {dotted(target) for patch in patches for target in expand(patch.sets)}
    assert len(listed) > 40
    assert listed - found.keys() == set()
    # A function that is imported by name is found in several modules.
    known = {found[name] for name in (listed | assigned) & found.keys()}
    assert [name for name, replacement in found.items() if replacement not in known] == []


def exists(target):
    (package,) = fingerprints.by_package([target])
    return fingerprints.Source(package, installed(package)).find(target)


def writes_to_upstream(source):
    """The upstream names that the source assigns, deletes or changes in place."""
    tree, names = ast.parse(source), {}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and not node.level:
            names |= {each.asname or each.name: f"{node.module}.{each.name}" for each in node.names}
        elif isinstance(node, ast.Import):
            names |= {each.asname or each.name: each.name for each in node.names}

    def resolve(node):
        match node:
            case ast.Name(name):
                return names.get(name, "")
            case ast.Attribute(owner, name):
                return f"{resolve(owner)}.{name}"
            case ast.Subscript(ast.Attribute(ast.Name("sys"), "modules"), ast.Constant(module)):
                return module
            case ast.Subscript(owner) | ast.Call(ast.Name("vars"), [owner]):
                return resolve(owner)
            case ast.Call(ast.Attribute(owner, "get")):
                return resolve(owner)
        return ""

    for node in ast.walk(tree):
        match node:
            case ast.Assign([ast.Name(name)], value):
                names.setdefault(name, resolve(value))
    written = set()
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                written.add(resolve(node))
            case ast.Call(ast.Name("setattr" | "delattr"), [owner, name, *_]):
                written.add(f"{resolve(owner)}.{getattr(name, 'value', '?')}")
            case ast.Call(ast.Attribute(owner, method)) if method in MUTATORS:
                written.add(resolve(owner))
    return {name for name in written if name.partition(".")[0] in UPSTREAM}


@pytest.mark.parametrize(
    "statement",
    [
        "a.B.c = 1",
        "del a.B.c",
        "a.B.c['key'] = 1",
        "a.B.c.clear()",
        "setattr(a.B, 'c', 1)",
        "vars(a.B.c).update(d=1)",
        "alias = a.B; alias.c += 1",
        "sys.modules['ansible.a'].B.c = 1",
    ],
)
def test_each_kind_of_write_is_detected(statement):
    assert writes_to_upstream(f"from ansible import a\n{statement}") == {"ansible.a.B.c"}


def test_no_code_assigns_to_upstream_names_that_the_registry_does_not_list():
    listed = [dotted(target) for patch in PATCHES.values() for target in expand(patch.sets)]
    unlisted = [
        f"{path.name} changes {name}"
        for path in ENGINE.parent.rglob("*.py")
        for name in writes_to_upstream(path.read_text())
        if not any(f"{name}.".startswith(f"{target}.") for target in listed)
    ]
    assert unlisted == []


def test_the_manual_lists_every_patch():
    section = (REPOSITORY / "docs/explanation/engine.md").read_text().partition("\n## Patches")[2]
    assert set(re.findall(r"^\| `([a-z0-9-]+)` \|", section, re.MULTILINE)) == PATCHES.keys()


CODE = 'class A:\n    def f(self, x=1):\n        return g(x, f"{x:>{x}}!")\n'


@pytest.mark.parametrize(
    ("old", "new", "changes_code", "changes_signature"),
    [
        ("return", "# A comment.\n        return", False, False),
        ("return", '"""A docstring."""\n        return', False, False),
        ("g(x, ", "g(\n(x),\n", False, False),
        ('"', "'", False, False),
        ("x=1)", "x: int = 1) -> str", False, False),
        ("class A:", "class A:\n    def other(self): pass", False, False),
        ("class A:", "class A:\n    def other(self):\n        return (\n1)", False, False),
        ("return", "def inner(): pass\n        return", True, False),
        ("g(x", "h(x", True, False),
        ("!", "?", True, False),
        ("    def f", "    @cache\n    def f", True, False),
        ("x=1", "x=0", True, True),
        ("x=1", "x=True", True, True),
        ("x=1", "x=1, y=None", True, True),
        ("def f", "def renamed", True, True),
    ],
)
def test_a_fingerprint_follows_only_what_the_code_does(tmp_path, old, new, changes_code, changes_signature):
    write_files(tmp_path, {"old/m.py": CODE, "new/m.py": CODE.replace(old, new)})
    before, after = (fingerprints.Source("p", tmp_path / name) for name in ("old", "new"))
    changes = [before.fingerprint(target) != after.fingerprint(target) for target in ("p.m:A.f", "p.m:A.f()")]
    assert changes == [changes_code, changes_signature]
