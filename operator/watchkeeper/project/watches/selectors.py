"""The keys of a label selector."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from pydantic import ValidateAs

from watchkeeper.kube.selectors import Operator, Requirement, Selector
from watchkeeper.project.watches.keys import Choice, Keys, TextMap, Texts, list_of, mapping_of, required
from watchkeeper.project.watches.problems import quote
from watchkeeper.project.watches.section import Section

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = re.compile(rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}")
_LABEL_VALUE = re.compile(rf"(?:{_NAME})?")
_RULE = "use up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end"


@dataclass(frozen=True)
class Expression(Keys):
    """What one label must be."""

    key: Annotated[str, required("tier")]
    """The label."""
    operator: Annotated[Operator, Choice(required=True)]
    """How it is compared with `values`."""
    values: Texts = ()
    """For In and NotIn."""

    def checked(self, section: Section) -> Self:
        if self.operator in ("In", "NotIn") and not self.values:
            section.error("operator", f"{self.operator} needs values; add `values: [a, b]`")
        if self.operator in ("Exists", "DoesNotExist") and self.values:
            section.error("values", f"{self.operator} takes no values; remove them, or use In or NotIn")
        if self.key:
            check_label(section, "key", self.key, *self.values)
        return self


@dataclass(frozen=True)
class LabelSelector(Keys):
    """Selects the objects that meet all of it."""

    match_labels: TextMap = field(default_factory=dict)
    """Labels that must have these values."""
    match_expressions: Annotated[tuple[Expression, ...], list_of(Expression)] = ()
    """Further requirements."""

    def checked(self, section: Section) -> Self:
        for label, value in self.match_labels.items():
            check_label(section, "matchLabels", label, value)
        return self

    def matcher(self) -> Selector:
        labels = [Requirement(name, "In", (value,)) for name, value in self.match_labels.items()]
        others = [Requirement(each.key, each.operator, each.values) for each in self.match_expressions]
        return Selector((*labels, *others))

    def manifest(self) -> dict[str, Any]:
        expressions = [
            {"key": each.key, "operator": each.operator}
            | ({"values": list(each.values)} if each.values else {})
            for each in self.match_expressions
        ]
        parts = {"matchLabels": self.match_labels, "matchExpressions": expressions}
        return {name: part for name, part in parts.items() if part}


Matcher = Annotated[Selector, ValidateAs(LabelSelector, LabelSelector.matcher), mapping_of(LabelSelector)]
SelectorManifest = Annotated[
    Mapping[str, Any] | None, ValidateAs(LabelSelector, LabelSelector.manifest), mapping_of(LabelSelector)
]


def check_label(section: Section, key: str, label: str, *values: str) -> None:
    if not _LABEL_KEY.fullmatch(label):
        section.error(key, f"{quote(label)} is not a label's key; after an optional `prefix/`, {_RULE}")
    for value in values:
        if not _LABEL_VALUE.fullmatch(value):
            section.error(key, f"{quote(value)} is not a label's value; {_RULE}")
