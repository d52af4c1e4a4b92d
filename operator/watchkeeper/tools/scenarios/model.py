"""A scenario and its steps, as the loader has validated them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from watchkeeper.kube.objects import Obj


@dataclass(frozen=True)
class Subject:
    kind: str
    name: str
    api_version: str | None = None

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


@dataclass(frozen=True, kw_only=True)
class Step:
    location: str  # `tests/NAME.yaml:LINE`
    title: str
    namespace: str | None = None
    timeout: float | None = None
    refused: str | None = None  # A part of the refusal's message; empty for any refusal.


@dataclass(frozen=True, kw_only=True)
class Apply(Step):
    objects: Sequence[Obj]


@dataclass(frozen=True, kw_only=True)
class Edit(Step):
    subject: Subject
    patch: Obj


@dataclass(frozen=True, kw_only=True)
class Delete(Step):
    subject: Subject


@dataclass(frozen=True, kw_only=True)
class Expect(Step):
    subject: Subject
    has: Obj = field(default_factory=dict)
    conditions: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # By type.
    absent: bool = False


@dataclass(frozen=True)
class Scenario:
    name: str  # Its path from the project's folder.
    steps: Sequence[Step]
