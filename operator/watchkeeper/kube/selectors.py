"""Label selectors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

Operator = Literal["In", "NotIn", "Exists", "DoesNotExist"]


@dataclass(frozen=True)
class Requirement:
    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        found = labels.get(self.key) in self.values if self.values else self.key in labels
        return found == (self.operator in ("In", "Exists"))

    def __str__(self) -> str:
        if self.values:
            return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"
        return self.key if self.operator == "Exists" else f"!{self.key}"


@dataclass(frozen=True)
class Selector:
    """Matches labels that meet every requirement, so an empty one matches all."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, selector: Mapping[str, Any]) -> Self:
        """Read a LabelSelector that the API server has accepted."""
        exact, expressions = selector.get("matchLabels") or {}, selector.get("matchExpressions") or ()
        labels = [Requirement(key, "In", (value,)) for key, value in exact.items()]
        others = [Requirement(e["key"], e["operator"], tuple(e.get("values") or ())) for e in expressions]
        return cls((*labels, *others))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.matches(labels) for requirement in self.requirements)

    def __str__(self) -> str:
        return ",".join(map(str, self.requirements))
