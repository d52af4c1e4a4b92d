"""What an entry, a finalizer or a webhook names to run, and how that is found on disk."""

import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, make_dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import Field

from watchkeeper.project.backend import FULL_IMAGE, IMAGE_VARIANT, Backend, backends
from watchkeeper.project.watches.keys import Inline, Keys, Text
from watchkeeper.project.watches.problems import quote
from watchkeeper.project.watches.section import Section
from watchkeeper.support.errors import correction

_IMAGE_HOMES = (Path("/opt/ansible"), Path("/opt/helm"))


@dataclass(frozen=True)
class SearchPath:
    project: Path  # The folder of watches.yaml.
    roles: str | None = None  # These two are the flags of the same names.
    collections: str | None = None

    @property
    def roots(self) -> list[Path]:
        return list(dict.fromkeys([self.project, Path.cwd()]))

    def places(self, name: str) -> list[Path]:
        """Return where a path may lead. One that is written for an image also leads into the project."""
        # Path.expanduser would raise for a UID that has no home, as in a pod.
        path = Path(os.path.expanduser(name) if name.startswith("~/") else name)  # noqa: PTH111
        if not path.is_absolute():
            return unique(root / path for root in self.roots)
        inside = [path.relative_to(home) for home in _IMAGE_HOMES if path.is_relative_to(home)]
        return unique([path, *(root / rest for rest in inside for root in self.roots)])


class Content(ABC):
    """A backend has a frozen dataclass for each of its keys. Its docstring describes the key in editors."""

    key: ClassVar[str]
    wins_over: ClassVar[str | None] = None  # A key that may stand beside this one, and is then ignored.

    @classmethod
    @abstractmethod
    def find(cls, name: str, section: Section, search: SearchPath) -> Self:
        """Record an error in `section` if there is no such thing, and return it as it was named."""

    @property
    @abstractmethod
    def folder(self) -> Path:
        """The folder that holds its files."""

    @abstractmethod
    def __str__(self) -> str:
        """Return a short name for messages."""

    @property
    def stem(self) -> str:
        """What a step that has no name is called."""
        return str(self).rpartition(":")[2].removesuffix(".yml").removesuffix(".yaml")

    @classmethod
    def backend(cls) -> Backend:
        return next(backend for backend in backends().values() if cls in backend.contents)


@dataclass(frozen=True)
class PathContent(Content):
    """Content that is a file or a folder."""

    path: Path

    @property
    def folder(self) -> Path:
        return self.path.parent if self.path.is_file() else self.path

    def __str__(self) -> str:
        return self.path.name


class ContentKeys:
    """The keys of those backends that suit one place in the file. At most one of them may be given."""

    def __init__(self, suits: Callable[[Backend], bool]) -> None:
        self._suits = suits
        self.inline = Inline(self.find, lambda: [_declared(content) for content in self.types()])

    def types(self) -> list[type[Content]]:
        return [content for each in backends().values() if self._suits(each) for content in each.contents]

    def names(self) -> list[str]:
        return [content.key for content in self.types()]

    def chosen(self, section: Section) -> type[Content] | None:
        given = [content for content in self.types() if section.text(content.key)]
        if others := [content.key for content in given[1:]]:
            if others == [given[0].wins_over]:
                section.ignore(others, f"the {given[0].key} runs instead")
            else:
                section.error(others[0], f"can't be used together with {given[0].key}; keep one")
        return given[0] if given else None

    def find(self, section: Section, search: SearchPath) -> Content | None:
        content = self.chosen(section)
        if content and not content.backend().runs_in(variant := os.environ.get(IMAGE_VARIANT) or FULL_IMAGE):
            fix = f"take -{variant} out of its name in the Dockerfile, and build again"
            section.error(content.key, f"can't run on this slim base image; {fix}")
        return content.find(section.text(content.key) or "", section, search) if content else None


@functools.cache
def _declared(content: type[Content]) -> type[Keys]:
    key = content.key, Annotated[Text, Field(description=content.__doc__)], None
    return make_dataclass(content.__name__, [key], bases=(Keys,), frozen=True)


def unique(paths: Iterable[Path]) -> list[Path]:
    return list(dict.fromkeys(Path(os.path.normpath(path)) for path in paths))


def not_found(name: str, places: Sequence[Path], *, if_variable: str = "set the variable in it") -> str:
    if "${" in name:
        fix = if_variable
    elif "\\" in name:
        fix = "write paths with `/`"
    else:
        fix = correction(places[0].name, _neighbours(places)) or "create it, or correct the path"
    looked = ", ".join(str(place)[:200] for place in places)
    return f"{quote(name)} was not found (looked for {looked}); {fix}"


def _neighbours(places: Sequence[Path]) -> Iterator[str]:
    for place in places:
        try:
            yield from (path.name for path in place.parent.iterdir())
        except (OSError, ValueError):
            continue
