"""Makes a project's Dockerfile start from our base image, and lists the lines that expect upstream's."""

import os
import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from watchkeeper.backends.authoring import authoring_of
from watchkeeper.project.backend import Backend, backends
from watchkeeper.project.dockerfile import Dockerfile, Instruction
from watchkeeper.project.pins import Pins
from watchkeeper.project.project import Project
from watchkeeper.tools.migrate.journal import Journal
from watchkeeper.tools.migrate.makefile import variables_of
from watchkeeper.tools.shipping.images import base_image

_RPM_TOOLS = {"dnf", "microdnf", "yum", "rpm", "dnf5"}
_OURS = re.compile(r"(.*/)?watchkeeper([:@].*)?")
_WHOLE_ARGUMENT = re.compile(r"\"?\$\{?(\w+)\}?\"?")
_PYTHON = "python3.12"  # The base image has this, and sees the system's packages for it.
_PYTHON_RPM = re.compile(rf"(?!{re.escape(_PYTHON)}-)python3[\d.]*-(?!devel|pip|setuptools|wheel)[\w.-]+")
_UPSTREAM_PATH = re.compile(r"/usr(/local)?/lib(64)?/python3[\d.]*/site-packages|/usr/local/bin/user_setup")


@dataclass(frozen=True)
class Origin:
    """An image of upstream's that a stage starts from."""

    image: str
    backend: Backend

    @property
    def release(self) -> tuple[int, ...] | None:
        """The release of operator-sdk, if the tag gives it. Red Hat's tags are releases of OpenShift."""
        found = re.search(r":v?([01])\.(\d+)(?:\.(\d+))?", self.image.rpartition("/")[2])
        return tuple(int(part or 0) for part in found.groups()) if found else None


def origin_of(image: str) -> Origin | None:
    name = re.split(r"[:@]", image.partition("@")[0].rpartition("/")[2])[0]
    for backend in backends().values():
        if (upstream := authoring_of(backend).upstream) and re.fullmatch(upstream.image, name):
            return Origin(image, backend)
    return None


class Image:
    """The Dockerfile with its pending edits. It may lie outside the project, as its build's context may."""

    def __init__(self, project: Project, path: str) -> None:
        self.path = path
        self._project = project
        self.context = self._find_context()
        self._from_make = variables_of(project.files)
        self.origin = self._origin(self.first) if self.first else None  # As it was before any edit.

    @property
    def text(self) -> str:
        return self._project.files.read(self.path)

    def parsed(self) -> Dockerfile:
        return Dockerfile(self.text, self.path, self.context)

    @property
    def first(self) -> Instruction | None:
        """The FROM that the finished image goes back to."""
        return next((each for each in self.parsed().image if each.name == "FROM"), None)

    @property
    def is_ours(self) -> bool:
        return bool(self.first and _OURS.fullmatch(self.base_of(self.first)))

    def base_of(self, start: Instruction) -> str:
        """A build argument with no default has the value that the Makefile gives it."""
        scope = self._from_make | {name: value for name, value in start.scope.items() if value}
        return next((word for word in replace(start, scope=scope).words() if not word.startswith("--")), "")

    def upstream_stages(self) -> list[tuple[Instruction, Origin]]:
        starts = (each for each in self.parsed().instructions if each.name == "FROM")
        return [(start, origin) for start in starts if (origin := self._origin(start))]

    def pins(self) -> Pins:
        """Return what it installs, with paths from the project's folder."""
        pins = _Built(self.context, self.parsed()).pins()
        return Pins(
            [replace(each, path=self._in_project(each.path)) for each in pins.packages],
            [replace(each, path=self._in_project(each.path)) for each in pins.collections],
        )

    def _in_project(self, path: str) -> str:
        return path if path == self.path else os.path.relpath(self.context / path, self._project.root)

    def in_context(self, path: str) -> str:
        return Path(os.path.relpath(self._project.root / path, self.context)).as_posix()

    def with_steps(self, steps: str) -> str:
        """Return the text with these steps early in the image, where the user is still the base's."""
        instructions = self.parsed().image
        opening = [instructions[0]]
        for each in instructions[1:]:
            if each.name not in ("ARG", "ENV", "LABEL"):
                break
            opening.append(each)
        lines = self.text.split("\n")
        rest = lines[opening[-1].last_line :]
        gap = [""] if rest and rest[0].strip() else []
        return "\n".join([*lines[: opening[-1].last_line], "", steps, *gap, *rest])

    def _origin(self, start: Instruction) -> Origin | None:
        return origin_of(self.base_of(start))

    def _find_context(self) -> Path:
        """Return the nearest folder from which its COPY lines lead into the project."""
        root = self._project.root
        copies = (
            each for each in Dockerfile(self.text, self.path, root).image if each.name in ("COPY", "ADD")
        )
        sources = [
            word.lstrip("/") for each in copies for word in each.words()[:-1] if not word.startswith("--")
        ]
        for folder in (root, *root.parents):
            if any((folder / each).exists() and (folder / each).is_relative_to(root) for each in sources):
                return folder
        return root


class _Built(Project):
    """A build's context, read as a project that has this Dockerfile."""

    def __init__(self, context: Path, dockerfile: Dockerfile) -> None:
        super().__init__(context)
        self._dockerfile = dockerfile

    def image(self) -> Dockerfile:
        return self._dockerfile


def rebase(journal: Journal, image: Image, used: Collection[Backend]) -> None:
    if image.origin is None:
        if not image.is_ours:
            advice = (
                "The image starts from neither ansible-operator nor helm-operator. Make it start from "
                f"{base_image(used)}, directly or through the image named here, and run this again."
            )
            start = image.first
            journal.by_hand(image.path, start.line if start else 1, advice, start.value if start else "")
        return
    programs = {
        posixpath.basename(word) for each in _runs(image) for command in each.commands() for word in command
    }
    if tools := sorted(_RPM_TOOLS & programs):
        why = f", on UBI since the Dockerfile calls {tools[0]}"
    else:
        why = ", on UBI like Red Hat's" if re.search(r"redhat\.(io|com)/", image.origin.image) else ""
    base = base_image(used, ubi=bool(why))
    for start, _ in reversed(image.upstream_stages()):
        journal.edit(image.path, _with_base(image, start, base), f"Start from Watchkeeper's base image{why}.")
    upstream = authoring_of(image.origin.backend).upstream
    if upstream and upstream.program and not image.parsed().last("ENTRYPOINT"):
        steps = f'ENTRYPOINT ["/tini", "--", "{upstream.program}", "run"]'
        reason = f"Keep {upstream.program}'s default ports, on which the probes and monitors rely."
        journal.edit(image.path, image.with_steps(steps), reason)


def _runs(image: Image) -> list[Instruction]:
    """Return the RUN lines of the stages that start from upstream's image or from ours."""
    runs, stages, is_concerned = [], set[str](), False
    for each in image.parsed().instructions:
        if each.name == "FROM":
            base = image.base_of(each)
            is_concerned = bool(origin_of(base) or _OURS.fullmatch(base) or base.lower() in stages)
            stages |= {each.words()[-1].lower()} if is_concerned else set()
        elif each.name == "RUN" and is_concerned:
            runs.append(each)
    return runs


def _with_base(image: Image, start: Instruction, base: str) -> str:
    """Where one build argument names the whole image, its default changes, so that it can still be given."""
    written = next(word for word in start.value.split() if not word.startswith("--"))
    place, pattern = start, rf"(?<!\S){re.escape(written)}(?![^\s\\])"
    if (argument := _WHOLE_ARGUMENT.fullmatch(written)) and (default := start.scope.get(argument[1])):
        named = rf"(?<=\s{argument[1]}=)\S+"
        arguments = (each for each in image.parsed().instructions if each.name == "ARG")
        declared = next((each for each in arguments if re.search(named, f" {each.value}")), None)
        if declared and origin_of(default):
            place, pattern = declared, named
    lines = image.text.split("\n")
    span = slice(place.line - 1, place.last_line)
    lines[span] = re.sub(pattern, base, "\n".join(lines[span]), count=1).split("\n")
    return "\n".join(lines)


def check_steps(journal: Journal, image: Image) -> None:
    parsed = image.parsed()
    for each in parsed.instructions:
        words = each.words() if each.name in ("COPY", "ADD") else []
        for word in (word for word in words if word.startswith(("--from=", "/usr/local/bin/"))):
            if "/" in word and origin_of(word):
                advice = (
                    "This brings in upstream's program or its files. Remove it: the base has the operator."
                )
                journal.by_hand(image.path, each.line, advice, word)
                break
    if not image.is_ours:
        return
    for each in _runs(image):
        if (found := _UPSTREAM_PATH.search(each.value)) and not parsed.source_of(found[0]):
            advice = "Only upstream's image has this path. `pip3 show NAME` says where a Python package is."
            journal.by_hand(image.path, each.line, advice, found[0])
    for each, command in parsed.commands():
        if "install" in command and _RPM_TOOLS & set(map(posixpath.basename, command)):
            for package in filter(_PYTHON_RPM.fullmatch, command):
                advice = (
                    "This RPM is for another Python than the operator's. If your content imports it, install "
                    f"{_PYTHON}-NAME, or use `pip3 install`."
                )
                journal.by_hand(image.path, each.line, advice, package)


def report_missing(journal: Journal, root: Path, used: Collection[Backend]) -> None:
    """A repository that holds several programs often keeps their Dockerfiles in one folder."""
    advice = "The project has no Dockerfile. To edit one that is elsewhere, give it with --dockerfile."
    found = list(_upstream_dockerfiles(root))
    for file, line, image in found:
        journal.by_hand(journal.path_of(file), line, advice, image)
    if not found:
        journal.by_hand(
            "",
            0,
            f"{advice} It must start from {base_image(used)}, and install requirements.txt if there is one.",
        )


def _upstream_dockerfiles(root: Path) -> Iterator[tuple[Path, int, str]]:
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    for file in sorted(file for depth in range(3) for file in top.glob("*/" * depth + "*[DC]o*erfile*")):
        if file.is_file():
            for each in Dockerfile(file.read_text("utf-8-sig", "replace"), "", top).instructions:
                if each.name == "FROM":
                    yield from ((file, each.line, word) for word in each.words() if origin_of(word))
