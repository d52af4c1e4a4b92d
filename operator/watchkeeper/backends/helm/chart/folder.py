"""A chart's folder, read again only when a file in it has changed."""

import hashlib
import io
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory

from watchkeeper.backends.helm.chart import dependencies
from watchkeeper.backends.helm.chart.capabilities import Mentions
from watchkeeper.support.errors import UserError

_CRD_FILE = re.compile(r"(charts/[^/]+/)*crds/.+")
_SUBCHART = re.compile(r"charts/[^/_.][^/]*/Chart\.yaml")
_SCHEMA = "values.schema.json"
_RELATIVE = re.compile(rb'("\$ref"\s*:\s*")file://(?!/|localhost/)')


@dataclass(frozen=True)
class ChartFacts:
    name: str
    digest: str
    has_crds: bool
    has_relative_references: bool
    mentions: Mentions
    missing_dependencies: frozenset[str]


class ChartFolder:
    def __init__(self, path: Path, project: Path) -> None:
        self.path = path
        self._project = project
        self._stamps = self._stamp()
        self._checked_at = time.monotonic()
        self.facts = self._read()

    def refresh(self, max_age: float = 0.0) -> ChartFacts:
        if time.monotonic() - self._checked_at >= max_age:
            if (stamps := self._stamp()) != self._stamps:
                self.facts, self._stamps = self._read(), stamps
            self._checked_at = time.monotonic()
        return self.facts

    def files(self) -> Iterator[tuple[str, bytes]]:
        """Yield what Helm would load. A packed subchart comes as a folder named like its archive."""
        ignore = self.path / ".helmignore"
        rules = _ignore_rules(ignore.read_text("utf-8-sig", "replace") if ignore.exists() else "")
        for name, entry in _walk(self.path, "", rules):
            yield from _unpacked(name, Path(entry.path).read_bytes())

    @contextmanager
    def for_helm(self, scratch: Path) -> Iterator[Path]:
        """Yield the folder or a patched view. A view lasts one command, so no temp cleaner can damage it."""
        if not self.facts.has_relative_references and not self.facts.missing_dependencies:
            yield self.path
            return
        with TemporaryDirectory(dir=scratch) as folder:
            view = Path(folder, self.path.name)
            _link_tree(self.path.absolute(), view, self._project)
            dependencies.add_placeholders(view, self.facts.missing_dependencies)
            yield view

    def _stamp(self) -> list[tuple[str, int, int, int]]:
        stats = ((name, entry.stat()) for name, entry in _walk(self.path, "", []))
        return [(name, stat.st_ino, stat.st_size, stat.st_ctime_ns) for name, stat in stats]

    def _read(self) -> ChartFacts:
        digest, has_crds, has_references, texts = hashlib.sha256(), False, False, []
        metadata = {}
        for name, data in self.files():
            if name in dependencies.LISTS or _SUBCHART.fullmatch(name):
                metadata[name] = data
            digest.update(b"%b\0%d\0%b" % (os.fsencode(name), len(data), data))
            has_references = has_references or _has_relative_references(name, data)
            if is_crd_file(name):
                has_crds = True
            elif not name.endswith(".md"):
                texts.append(data)
        mentions = Mentions.of(b"\n".join(texts))
        name, missing = self._name(), dependencies.missing(metadata)
        return ChartFacts(name, digest.hexdigest(), has_crds, has_references, mentions, missing)

    def _name(self) -> str:
        path = self.path / "Chart.yaml"
        if name := dependencies.first_mapping(str(path), path.read_bytes()).get("name"):
            return str(name)
        raise UserError(f"{path} names no chart; add `name:`")


def is_crd_file(name: str) -> bool:
    return bool(_CRD_FILE.fullmatch(name))


def _walk(folder: Path | str, prefix: str, rules: list[str]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    with os.scandir(folder) as found:
        entries = sorted(found, key=lambda entry: entry.name)
    for entry in entries:
        name, is_folder = prefix + entry.name, entry.is_dir()
        if any(_ignores(rule, name, is_folder) for rule in rules):
            continue
        if is_folder:
            yield from _walk(entry.path, f"{name}/", rules)
        elif entry.is_file():
            yield name, entry


def _ignore_rules(text: str) -> list[str]:
    rules = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
    # Ignoring less than Helm costs a comparison; ignoring more would miss an edit.
    return [] if any(rule.startswith("!") for rule in rules) else rules


def _ignores(rule: str, name: str, is_folder: bool) -> bool:
    if rule.endswith("/") and not is_folder:
        return False
    rule = rule.removesuffix("/")
    patterns = rule.removeprefix("/").split("/")
    parts = name.split("/") if "/" in rule else name.split("/")[-1:]
    return len(parts) == len(patterns) and all(map(fnmatchcase, parts, patterns))


def _unpacked(name: str, data: bytes) -> Iterator[tuple[str, bytes]]:
    if not re.fullmatch(r"(charts/[^/]+/)*charts/[^/]+\.tgz", name):
        yield name, data
        return
    import tarfile

    try:
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            for member in archive:
                inner = member.name.partition("/")[2]
                if member.isfile() and ".." not in inner.split("/") and (file := archive.extractfile(member)):
                    yield from _unpacked(f"{name.removesuffix('.tgz')}/{inner}", file.read())
    except (tarfile.TarError, EOFError) as error:
        raise UserError(f"the subchart {name} is damaged; run `helm dependency build`") from error


def _has_relative_references(name: str, data: bytes) -> bool:
    return name.rpartition("/")[2] == _SCHEMA and bool(_RELATIVE.search(data))


def _link_tree(source: Path, view: Path, project: Path) -> None:
    """Copy a chart as links, making its schemas' `file://./...` references absolute.

    helm-operator's Helm reads them from the project's folder. Newer ones take `.` for a host.
    """
    base = f"{project.resolve().as_uri()}/".encode()
    view.mkdir()
    for path in source.iterdir():
        if path.name == _SCHEMA:
            (view / path.name).write_bytes(_RELATIVE.sub(lambda found: found[1] + base, path.read_bytes()))
        elif path.is_dir() and (path.name == "charts" or (path / "Chart.yaml").exists()):
            _link_tree(path, view / path.name, project)
        else:
            (view / path.name).symlink_to(path)
