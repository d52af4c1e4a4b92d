"""Keeps a schema's `file://./...` references relative to the project's folder.

helm-operator's Helm reads them from its working folder. Today's takes `.` for a host, and reads from `/`.
"""

import re
from pathlib import Path

_SCHEMA = "values.schema.json"
_RELATIVE = re.compile(rb'("\$ref"\s*:\s*")file://(?!/|localhost/)')


def has_relative_references(name: str, data: bytes) -> bool:
    return name.rpartition("/")[2] == _SCHEMA and bool(_RELATIVE.search(data))


def link_tree(source: Path, view: Path, project: Path) -> None:
    """Make a view of a chart out of links, in which the schemas' references are absolute."""
    base = f"{project.resolve().as_uri()}/".encode()
    view.mkdir()
    for path in source.iterdir():
        if path.name == _SCHEMA:
            (view / path.name).write_bytes(_RELATIVE.sub(lambda found: found[1] + base, path.read_bytes()))
        elif path.is_dir() and (path.name == "charts" or (path / "Chart.yaml").exists()):
            link_tree(path, view / path.name, project)
        else:
            (view / path.name).symlink_to(path)
