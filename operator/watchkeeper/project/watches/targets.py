"""The key `target`, which chooses objects as it does in kustomize."""

import functools
import re
from dataclasses import dataclass
from typing import Annotated, Self

from watchkeeper.kube.objects import GVK, Obj, annotations, labels
from watchkeeper.kube.selectors import Selector, is_well_formed
from watchkeeper.project.watches.document import MapNode
from watchkeeper.project.watches.keys import Keys, Text, read_by
from watchkeeper.project.watches.problems import quote
from watchkeeper.project.watches.section import Section
from watchkeeper.support.errors import correction

_PATTERNS = ("group", "version", "kind", "name", "namespace")


@dataclass(frozen=True)
class Target(Keys):
    """Chooses the objects that meet all of it."""

    group: Text = None
    """A regular expression for the whole API group."""
    version: Text = None
    """A regular expression for the whole API version, without the group."""
    kind: Text = None
    """A regular expression for the whole kind."""
    name: Text = None
    """A regular expression for the whole name."""
    namespace: Text = None
    """A regular expression for the whole namespace. It chooses no object that has none."""
    label_selector: Text = None
    """Labels, as for `kubectl get -l`."""
    annotation_selector: Text = None
    """Annotations, in the same form."""

    def checked(self, section: Section) -> Self:
        for key in _PATTERNS:
            try:
                re.compile(pattern := getattr(self, key) or "")
            except (re.error, OverflowError) as error:
                fix = "`.*` stands for any text"
                section.error(key, f"{quote(pattern)} is not a regular expression ({error}); {fix}")
        if self.version and "/" in self.version:
            group, _, version = self.version.rpartition("/")
            section.error("version", f"has a group in it; write `group: {group}` and `version: {version}`")
        if self.kind and self.kind[0].islower():
            section.warn("kind", f"letter case counts in a kind; check {quote(self.kind)}")
        selectors = {"labelSelector": self.label_selector, "annotationSelector": self.annotation_selector}
        for key, text in selectors.items():
            if text and not is_well_formed(text):
                section.error(key, f"{quote(text)} is not a selector; write one like `app=db,tier in (a,b)`")
        return self

    def matches(self, obj: Obj, namespace: str) -> bool:
        """`namespace` is where the object is or will be. It is empty for a cluster-scoped one."""
        if self.namespace and not namespace:
            return False
        texts = (*GVK.of(obj), str(obj["metadata"].get("name") or ""), namespace)
        if not all(pattern.fullmatch(texts[position]) for position, pattern in self._patterns):
            return False
        by_label, by_annotation = self._selectors
        return by_label.matches(labels(obj)) and by_annotation.matches(annotations(obj))

    @functools.cached_property
    def _patterns(self) -> list[tuple[int, re.Pattern[str]]]:
        given = (getattr(self, key) for key in _PATTERNS)
        return [(position, re.compile(pattern)) for position, pattern in enumerate(given) if pattern]

    @functools.cached_property
    def _selectors(self) -> tuple[Selector, Selector]:
        return Selector.parse(self.label_selector or ""), Selector.parse(self.annotation_selector or "")


def _read_target(section: Section, key: str) -> Section | None:
    """An unknown key is an error here, since a target without it would choose more than was meant."""
    known, node = Target.names(), section.node(key)
    if not isinstance(node, MapNode):
        return section.section(key, known)
    pairs = []
    for name, value in node.pairs:
        if name.text.lower() in map(str.lower, known):
            pairs.append((name, value))
        else:
            fix = "write `group` and `version`" if name.text == "apiVersion" else correction(name.text, known)
            fix = fix or f"use {', '.join(known)}"
            section.problems.error(name.line, f"{key}: unknown key {quote(name.text)}; {fix}")
    return Section(MapNode(node.line, tuple(pairs), node.merged), known, section.problems, section.expand)


OptionalTarget = Annotated[Target | None, read_by(_read_target)]
