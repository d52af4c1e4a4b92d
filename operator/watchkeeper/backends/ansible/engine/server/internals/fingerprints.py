"""Fingerprints of upstream code, taken from its source without importing it.

A target names a definition, as in `ansible.utils.display:Display.debug`. Its fingerprint ignores comments,
docstrings, annotations, formatting and the version of Python.
"""

import ast
import hashlib
import re
from collections.abc import Iterable, Iterator
from importlib.resources.abc import Traversable
from pathlib import Path

FILE = Path(__file__).with_suffix(".txt")
COLLECTION = "ansible_collections.kubernetes.core"
ABSENT = "-"  # The fingerprint of a target that the release doesn't have.

_IGNORED_FIELDS = frozenset({"ctx", "kind", "annotation", "returns", "type_comment"})


def recorded() -> dict[tuple[str, str], dict[str, list[str]]]:
    """By patch and package: each release that changed the targets, with their fingerprints in order."""
    rows: dict[tuple[str, str], dict[str, list[str]]] = {}
    for patch, package, release, *row in map(str.split, FILE.read_text().splitlines()[1:]):
        rows.setdefault((patch, package), {})[release] = row
    return rows


def by_package(targets: Iterable[str]) -> dict[str, list[str]]:
    grouped: dict[str, list[str]] = {}
    for target in targets:
        package = COLLECTION if target.startswith(COLLECTION) else target.partition(".")[0]
        grouped.setdefault(package, []).append(target)
    return grouped


class Source:
    """One release of a package, in a folder or a wheel."""

    def __init__(self, package: str, root: Traversable) -> None:
        self._package, self._root = package, root

    def changed(self, targets: list[str], known: Iterable[list[str]]) -> list[str]:
        """The targets that differ from the nearest known release."""
        row = list(map(self.fingerprint, targets))
        differences = (
            [target for target, ours, theirs in zip(targets, row, other, strict=True) if ours != theirs]
            for other in known
            if len(other) == len(row)
        )
        return min(differences, key=len, default=targets)

    def fingerprint(self, target: str) -> str:
        nodes = self.find(target)
        return hashlib.sha256(repr(_normalized(nodes)).encode()).hexdigest()[:8] if nodes else ABSENT

    def find(self, target: str) -> list[ast.AST]:
        module, _, name = target.removesuffix("()").partition(":")
        path = module.removeprefix(f"{self._package}.").replace(".", "/")
        files = (self._root / f"{path}.py", self._root / f"{path}/__init__.py")
        text = next((file.read_text(encoding="utf-8") for file in files if file.is_file()), "")
        nodes: list[ast.AST] = [_parse_for(name, text)]
        for part in name.split("."):
            nodes = [found for node in nodes for found in _bindings(node, part)]
        return [getattr(node, "args", node) for node in nodes] if target.endswith("()") else nodes


def _parse_for(name: str, text: str) -> ast.Module:
    """Parse a module with its other definitions emptied, which takes a fraction of the time."""
    short = text
    for indent, part in zip(("", "    "), name.split("."), strict=False):
        other = rf"\n{indent}(?:def|class) (?!{part}\b).*(?:\n(?:{indent}[ )].*| *#.*|(?=\n)))*"
        short = re.sub(other, f"\n{indent}def _(): ...", short)
    try:
        return ast.parse(short)
    except SyntaxError:  # Indentation did not show where a definition ends.
        return ast.parse(text)


def _bindings(scope: ast.AST, name: str) -> Iterator[ast.AST]:
    """The definitions, assignments and imports of a name, including those under an `if` or a `try`."""
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.alias):
            if name == (getattr(node, "asname", None) or node.name):
                yield node
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            if name in map(ast.unparse, node.targets if isinstance(node, ast.Assign) else [node.target]):
                yield node
        else:
            yield from _bindings(node, name)


def _normalized(node: object) -> object:
    if isinstance(node, list):
        return [_normalized(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = {name: value for name, value in ast.iter_fields(node) if name not in _IGNORED_FIELDS}
    if isinstance(node, ast.JoinedStr):  # Some releases of Python put empty text between the parts.
        fields["values"] = [part for part in node.values if getattr(part, "value", None) != ""]
    # Newer releases of Python add fields, which are empty in code that older ones can read.
    return type(node).__name__, {k: _normalized(v) for k, v in fields.items() if v not in (None, [])}


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
