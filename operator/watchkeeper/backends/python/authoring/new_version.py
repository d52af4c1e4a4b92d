"""Adds a version to a kind whose CRD comes from a Python class, by editing the class's source."""

import ast
import inspect
from pathlib import Path

from watchkeeper.backends.python.program import load_program
from watchkeeper.kube.objects import GVK
from watchkeeper.project.project import Project
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError

_KEYWORD = "other_versions"


def add_model_version(project: Project, watch: Watch, gvk: GVK) -> bool:
    """Add a class with the same models. Return False if the kind's CRD doesn't come from a class."""
    main = load_program(watch).reconcile.resource_class
    if not main.__definition__.generate_crd:
        return False
    name, root = f"{gvk.kind}{gvk.version.capitalize()}", project.files.root.resolve()
    file = Path(inspect.getfile(main))
    path = str(file.relative_to(root)) if file.is_relative_to(root) else None
    source = project.files.read(path) if path else ""
    classes = {node.name: node for node in ast.parse(source).body if isinstance(node, ast.ClassDef)}
    node = classes.get(main.__name__)
    listed = next((each.value for each in node.keywords if each.arg == _KEYWORD), None) if node else None
    if not path or not node or name in classes or not isinstance(listed, ast.List | None):
        raise UserError(
            f"{main.__name__} can't be edited for you; write a class with api_version='{gvk.api_version}', "
            f"add it to the {_KEYWORD} of {main.__name__}, and run `operator generate manifests`"
        )

    lines = source.encode().split(b"\n")  # The parser counts columns in bytes.
    if listed is None:
        arguments: list[ast.expr | ast.keyword] = [*node.bases, *node.keywords]
        last = max(arguments, key=lambda each: (each.lineno, each.col_offset))
        gap = " " if last.lineno == node.lineno else "\n" + " " * last.col_offset
        row, column, text = last.end_lineno or 0, last.end_col_offset, f",{gap}{_KEYWORD}=[{name}]"
    else:
        row, column, text = listed.lineno, listed.col_offset + 1, name + (", " if listed.elts else "")
    lines[row - 1] = lines[row - 1][:column] + text.encode() + lines[row - 1][column:]
    bases = ", ".join(ast.unparse(base) for base in node.bases)
    added = (
        f'class {name}({bases}, api_version="{gvk.api_version}", kind="{gvk.kind}"):\n'
        f'    """{gvk.kind} as {gvk.version}."""\n\n'
    )
    start = min([node.lineno, *(each.lineno for each in node.decorator_list)]) - 1
    while start and lines[start - 1].startswith(b"#"):
        start -= 1
    lines.insert(start, added.encode())
    project.files.write(path, b"\n".join(lines).decode())
    return True
