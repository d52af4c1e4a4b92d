"""What watches.yaml may say of handlers, and what the rest of Watchkeeper knows of them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from watchkeeper.project.backend import Backend
from watchkeeper.project.watches.content import Content, SearchPath
from watchkeeper.project.watches.problems import quote
from watchkeeper.project.watches.section import Section


@dataclass(frozen=True)
class Handler(Content):
    """A Python function, as `package.module:function`, imported from the folder of watches.yaml."""

    key = "handler"

    module: str
    function: str
    project: Path
    location: str = field(compare=False)  # `watches.yaml:LINE`, for errors at import.

    @classmethod
    def find(cls, name: str, section: Section, search: SearchPath) -> Self:
        module, _, function = name.partition(":")
        if module.endswith(".py") or not all(part.isidentifier() for part in [*module.split("."), function]):
            section.error(cls.key, f"{quote(name)} is not a function's name; write package.module:function")
        return cls(module, function, search.project, section.problems.location(section.line_of(cls.key)))

    @property
    def folder(self) -> Path:
        return self.project

    def __str__(self) -> str:
        return f"{self.module}:{self.function}"


BACKEND = Backend(
    provider="watchkeeper.backends.python.provider:PythonProvider",
    authoring="watchkeeper.backends.python.authoring.commands:PythonAuthoring",
    contents=(Handler,),
    runs_per_cpu=8,
    loads_files_once=True,
    plan_caveat="Python handlers do run: only their calls to the cluster through Watchkeeper are dry runs.",
    slim_images=("python", "helm"),
    plugin="python.watchkeeper.dev/v1",
)
