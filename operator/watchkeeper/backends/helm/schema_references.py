"""Keeps a schema's `file://./...` references relative to the project's folder.

helm-operator's Helm reads them from its working folder. Today's takes `.` for a host, and reads from `/`.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_SCHEMA = "values.schema.json"
_RELATIVE = re.compile(rb'("\$ref"\s*:\s*")file://(?!/|localhost/)')


def has_relative_references(name: str, data: bytes) -> bool:
    return name.rpartition("/")[2] == _SCHEMA and bool(_RELATIVE.search(data))


@contextmanager
def with_absolute_references(chart: Path, project: Path, scratch: Path) -> Iterator[Path]:
    """Yield a view of the chart, made of links. It lasts one command, so no cleaner can thin it out."""
    with TemporaryDirectory(dir=scratch) as folder:
        view = Path(folder, chart.name)
        _mirror(chart.absolute(), view, f"{project.resolve().as_uri()}/".encode())
        yield view


def _mirror(source: Path, view: Path, base: bytes) -> None:
    view.mkdir()
    for path in source.iterdir():
        if path.name == _SCHEMA:
            (view / path.name).write_bytes(_RELATIVE.sub(lambda found: found[1] + base, path.read_bytes()))
        elif path.is_dir() and (path.name == "charts" or (path / "Chart.yaml").exists()):
            _mirror(path, view / path.name, base)
        else:
            (view / path.name).symlink_to(path)
