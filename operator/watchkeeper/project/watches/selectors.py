"""Reads label selectors."""

import re
from typing import Any, get_args

from watchkeeper.kube.selectors import Operator, Requirement, Selector
from watchkeeper.project.watches.problems import quote
from watchkeeper.project.watches.section import Section

_OPERATORS: dict[str, Operator] = {name: name for name in get_args(Operator)}
_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = re.compile(rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}")
_LABEL_VALUE = re.compile(rf"(?:{_NAME})?")
_RULE = "use up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end"


def read_selector(parent: Section, key: str) -> Selector:
    labels, expressions = _read(parent, key)
    return Selector((*(Requirement(name, "In", (value,)) for name, value in labels.items()), *expressions))


def read_selector_manifest(parent: Section, key: str) -> dict[str, Any] | None:
    """Return the selector in the API's own form."""
    if key not in parent:
        return None
    labels, requirements = _read(parent, key)
    expressions = [
        {"key": each.key, "operator": each.operator} | ({"values": list(each.values)} if each.values else {})
        for each in requirements
    ]
    return {name: part for name, part in (("matchLabels", labels), ("matchExpressions", expressions)) if part}


def check_label(section: Section, key: str, label: str, *values: str) -> None:
    if not _LABEL_KEY.fullmatch(label):
        section.error(key, f"{quote(label)} is not a label's key; after an optional `prefix/`, {_RULE}")
    for value in values:
        if not _LABEL_VALUE.fullmatch(value):
            section.error(key, f"{quote(value)} is not a label's value; {_RULE}")


def _read(parent: Section, key: str) -> tuple[dict[str, str], list[Requirement]]:
    section = parent.section(key, ("matchLabels", "matchExpressions"))
    if section is None:
        return {}, []
    labels = section.text_map("matchLabels")
    for label, value in labels.items():
        check_label(section, "matchLabels", label, value)
    expressions = section.sections("matchExpressions", ("key", "operator", "values"))
    return labels, [_requirement(expression) for expression in expressions]


def _requirement(section: Section) -> Requirement:
    label, values = section.required("key", "tier"), tuple(section.texts("values"))
    section.required("operator", "In")
    operator: Operator = section.choice("operator", _OPERATORS, "In" if values else "Exists")
    if operator in ("In", "NotIn") and not values:
        section.error("operator", f"{operator} needs values; add `values: [a, b]`")
    if operator in ("Exists", "DoesNotExist") and values:
        section.error("values", f"{operator} takes no values; remove them, or use In or NotIn")
    if label:
        check_label(section, "key", label, *values)
    return Requirement(label, operator, values)
