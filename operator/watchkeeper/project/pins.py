"""The Python packages and Ansible collections that a project's image installs over the base.

They are what the Dockerfile installs. With no Dockerfile, they are requirements.txt and requirements.yml.
"""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import yaml
from packaging.requirements import InvalidRequirement, Requirement

from watchkeeper.kube.yaml.documents import explaining_errors
from watchkeeper.project.dockerfile import Dockerfile, Instruction
from watchkeeper.support.errors import UserError

if TYPE_CHECKING:
    from watchkeeper.project.project import Project

PACKAGES_FILE = "requirements.txt"
COLLECTIONS_FILE = "requirements.yml"

_PIP = re.compile(r"pip[\d.]*")
_PIP_FILES = ("-r", "--requirement", "-c", "--constraint")
_PIP_LINKS = ("-f", "--find-links")
_PIP_SOURCES = ("-i", "--index-url", "--extra-index-url", *_PIP_LINKS)
_PIP_OTHERS = (  # The other options that take a value.
    *("-t", "--target", "--prefix", "--root", "--src", "--trusted-host", "--proxy", "--cert", "--cache-dir"),
    *("--no-binary", "--only-binary", "--upgrade-strategy", "--timeout", "--default-timeout", "--retries"),
    *("--root-user-action", "--progress-bar", "-C", "--config-settings", "--platform", "--python", "--log"),
)
_GALAXY_FILES = ("-r", "--requirements-file", "--role-file")
_GALAXY_OTHERS = ("-p", "--collections-path", "-s", "--server", "--token", "--api-key", "--timeout")
_INSTALLERS = ("pip", "setuptools", "wheel")  # An image upgrades these for its build, and not for its runs.
_NAMED_COLLECTION = re.compile(r"(\w+\.\w+)(?::(.+)|([<>=!].+))?")


@dataclass(frozen=True)
class Package:
    text: str  # A line of a requirements file: a requirement, a path, or an option such as `--index-url`.
    path: str
    line: int

    @cached_property
    def requirement(self) -> Requirement | None:
        try:
            return Requirement(self.text.partition(" --")[0])
        except InvalidRequirement:
            return None


def is_option(line: str) -> bool:
    return line.startswith("-") and not line.startswith(("-e", "--editable"))


@dataclass(frozen=True)
class Collection:
    entry: dict[str, Any]  # As in requirements.yml, with every value as text.
    path: str
    line: int

    @property
    def name(self) -> str:
        """Its name on Galaxy, or else its address or path."""
        return str(self.entry.get("name") or self.entry.get("source") or "")

    @property
    def version(self) -> str:
        return str(self.entry.get("version") or "*")

    @property
    def is_from_galaxy(self) -> bool:
        return self.entry.get("type", "galaxy") == "galaxy" and bool(re.fullmatch(r"\w+\.\w+", self.name))


@dataclass(frozen=True)
class Pins:
    packages: Sequence[Package]
    collections: Sequence[Collection]


def read_pins(project: "Project") -> Pins:
    if (dockerfile := project.image()) is None:
        return Pins(list(_packages_in(project, PACKAGES_FILE)), _collections_in(project, COLLECTIONS_FILE))
    packages: list[Package] = []
    collections: list[Collection] = []
    for instruction, command in dockerfile.commands():
        if "install" not in command:
            continue
        split = command.index("install")
        head, arguments = [posixpath.basename(word) for word in command[:split]], command[split + 1 :]
        if any(map(_PIP.fullmatch, head)):
            packages += _installed_by_pip(project, dockerfile, instruction, arguments)
        elif "ansible-galaxy" in head:
            collections += _installed_by_galaxy(project, dockerfile, instruction, head, arguments)
    return Pins(packages, collections)


def _options(arguments: list[str], with_value: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each option that has a value, and each operand with an empty name."""
    words = iter(arguments)
    for word in words:
        name, equals, value = word.partition("=")
        if name in with_value:
            yield name, value if equals else next(words, "")
        elif word[:2] in with_value:
            yield word[:2], word[2:]
        elif not word.startswith("-"):
            yield "", word


def _installed_by_pip(
    project: "Project", dockerfile: Dockerfile, run: Instruction, arguments: list[str]
) -> Iterator[Package]:
    for option, value in _options(arguments, (*_PIP_FILES, *_PIP_SOURCES, *_PIP_OTHERS, "-e", "--editable")):
        source = dockerfile.source_of(value, run.folder)
        local = (project.root / source).absolute() if source else None
        package = Package(value, dockerfile.path, run.line)
        if option in _PIP_FILES:
            yield from _included(project, option, source, package) if source else ()
        elif option in _PIP_SOURCES:
            yield Package(f"{option} {local.as_uri() if local else value}", dockerfile.path, run.line)
        elif option in _PIP_OTHERS:
            continue
        elif local and ("/" in value or value == "." or value.endswith(".whl")):
            yield Package(f"-e {local}" if local.is_dir() else str(local), dockerfile.path, run.line)
        elif "://" in value or (package.requirement and package.requirement.name not in _INSTALLERS):
            yield package


def _included(
    project: "Project", option: str, path: str, at: Package, seen: Sequence[str] = ()
) -> Iterator[Package]:
    if option in ("-c", "--constraint"):
        yield Package(f"-c {(project.root / path).absolute()}", at.path, at.line)
    elif path not in seen:
        yield from _packages_in(project, path, seen)


def _packages_in(project: "Project", path: str, seen: Sequence[str] = ()) -> Iterator[Package]:
    text = project.files.read(path) if seen or project.files.exists(path) else ""
    for found in re.finditer(r"^(?:.*\\\n)*.+", text, re.M):
        line = re.sub(r"(^|\s)#.*", "", found[0]).replace("\\\n", " ").strip()
        package = Package(line, path, text.count("\n", 0, found.start()) + 1)
        option, value = next(_options(line.split(maxsplit=1), (*_PIP_FILES, *_PIP_LINKS)), ("", ""))
        other = os.path.normpath(posixpath.join(posixpath.dirname(path), value))
        if option in _PIP_LINKS and "://" not in value:
            yield Package(f"{option} {(project.root / other).absolute().as_uri()}", path, package.line)
        elif option and "://" not in value:
            yield from _included(project, option, other, package, [*seen, path])
        elif line:
            yield package


def _installed_by_galaxy(
    project: "Project", dockerfile: Dockerfile, run: Instruction, head: list[str], arguments: list[str]
) -> Iterator[Collection]:
    for option, value in _options(arguments, (*_GALAXY_FILES, *_GALAXY_OTHERS)):
        source = dockerfile.source_of(value, run.folder)
        if option in _GALAXY_FILES and source and "role" not in head:
            yield from _collections_in(project, source)
        elif not option and "collection" in head and (source or not value.startswith(("/", "."))):
            yield Collection(_entry(source or value), dockerfile.path, run.line)


def _collections_in(project: "Project", path: str) -> list[Collection]:
    text = project.files.read(path) if project.files.exists(path) else ""
    with explaining_errors(text, path):
        loader = yaml.BaseLoader(text)  # With this one, the version 2.10 stays 2.10.
        top = loader.get_single_node()
    # A file that is a list has only roles.
    listed = {key.value: value for key, value in top.value} if isinstance(top, yaml.MappingNode) else {}
    nodes = listed.get("collections")
    if nodes is None or nodes.value in ("", "~", "null"):
        return []
    if not isinstance(nodes, yaml.SequenceNode):
        raise UserError(
            f"{path}:{nodes.start_mark.line + 1}: `collections` must be a list; start each with `- `"
        )
    found = [
        Collection(_entry(loader.construct_object(node, deep=True)), path, node.start_mark.line + 1)
        for node in nodes.value
    ]
    if nameless := [each for each in found if not each.name]:
        raise UserError(f"{path}:{nameless[0].line}: this collection has no name; add `name: NAMESPACE.NAME`")
    return found


def _entry(written: Any) -> dict[str, Any]:
    if isinstance(written, dict):
        return written
    if not isinstance(written, str):
        return {}
    named = _NAMED_COLLECTION.fullmatch(written)
    return {"name": named[1], "version": named[2] or named[3] or "*"} if named else {"name": written}
