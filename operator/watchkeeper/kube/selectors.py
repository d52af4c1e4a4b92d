"""Label selectors, and the field selectors of lists."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

Operator = Literal["In", "NotIn", "Exists", "DoesNotExist"]

_LABEL_TERM = re.compile(r"(!?)\s*([^\s,=!<>()]+)\s*(?:(==?|!=)([^,]*)|(in|notin)\s*\(([^)]*)\)|[<>][^,]*)?")
_WORD = r"[^\s,=!<>()]"
_WHOLE_TERM = re.compile(
    rf"\s*(!\s*{_WORD}+|{_WORD}+(\s*(==?|!=)\s*{_WORD}*|\s+(in|notin)\s*\([^=!<>()]*\))?)\s*"
)
_FIELD_TERM = re.compile(r"([^,=!]+)(==?|!=)((?:\\.|[^,])*)")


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

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a selector in the text form that lists take. `<` and `>` match any value."""
        found = []
        for negated, key, sign, value, word, listed in _LABEL_TERM.findall(text):
            if sign or word:
                values = tuple(each.strip() for each in (value if sign else listed).split(","))
                found.append(Requirement(key, "NotIn" if (sign or word) in ("!=", "notin") else "In", values))
            else:
                found.append(Requirement(key, "DoesNotExist" if negated else "Exists"))
        return cls(tuple(found))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.matches(labels) for requirement in self.requirements)

    def __str__(self) -> str:
        return ",".join(map(str, self.requirements))


def is_well_formed(selector: str) -> bool:
    """Tell whether `Selector.parse` understands all of a text that no API server has checked."""
    return all(map(_WHOLE_TERM.fullmatch, re.split(r",(?![^(]*\))", selector)))


def may_match_fields(selector: str, obj: Mapping[str, Any]) -> bool:
    """Tell whether a `fieldSelector` may choose the object. Only a field that is there as text rules it out.

    The API server fills in absent fields, and has names of its own for some.
    """
    for path, sign, wanted in _FIELD_TERM.findall(selector):
        value: Any = obj
        for key in path.strip().split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, str) and (value == re.sub(r"\\(.)", r"\1", wanted)) == (sign == "!="):
            return False
    return True
