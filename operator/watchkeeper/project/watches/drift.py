"""The key `driftDetection`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from pydantic import WithJsonSchema

from watchkeeper.kube.helm_marks import is_release_record
from watchkeeper.kube.objects import Obj, is_secret
from watchkeeper.kube.patches import pointers
from watchkeeper.kube.patches.pointers import Fields, Pointer
from watchkeeper.project.watches.document import ListNode, Scalar, is_null
from watchkeeper.project.watches.keys import Keys, list_of, read_by
from watchkeeper.project.watches.problems import quote
from watchkeeper.project.watches.section import Section
from watchkeeper.project.watches.targets import OptionalTarget

_METADATA = ("labels", "annotations", "finalizers")


def _read_paths(section: Section, key: str) -> list[Pointer]:
    node, found = section.node(key), []
    if section.is_empty(key):
        section.problems.error(
            section.line_of(key), f"{key} is missing; add it, as in `{key}: [/spec/replicas]`"
        )
    elif not isinstance(node, ListNode):
        section.error(key, "must be a list, such as [/spec/replicas]")
    for item in node.items if isinstance(node, ListNode) else ():
        # An item that was left blank must not pass for "", which is the whole object.
        if not isinstance(item, Scalar) or is_null(item):
            section.problems.error(
                item.line, f"{key}: an item must be a JSON pointer, such as /spec/replicas"
            )
            continue
        try:
            found.append(_checked(pointers.parse(section.expand(item.text))))
        except ValueError as error:
            section.problems.error(item.line, f"{key}: {quote(item.text)} is not allowed; {error}")
    return found


def _checked(pointer: Pointer) -> Pointer:
    if "" in pointer:
        raise ValueError('remove the extra `/`, or write "" for the whole object')
    if "*" in pointer or "-" in pointer:
        raise ValueError("give an item's position, from 0, or end the path at its list")
    if pointer[:1] in (("apiVersion",), ("kind",)):
        raise ValueError("that says which object it is, so put it in `target`")
    if pointer[:1] == ("metadata",) and not any(key in _METADATA for key in pointer[1:2]):
        raise ValueError(f"of the metadata, name one of {', '.join(_METADATA)}")
    return pointer


@dataclass(frozen=True)
class IgnoreRule(Keys):
    """Fields that others may change."""

    paths: Annotated[
        tuple[Pointer, ...],
        read_by(_read_paths),
        WithJsonSchema({"type": "array", "items": {"type": "string", "pattern": r"^([/$]|$)"}}),
    ]
    """JSON pointers, such as /spec/replicas. "" is the whole object."""
    target: OptionalTarget = None
    """Which objects. The default is all that the resource owns."""

    def paths_in(self, obj: Obj) -> Iterator[Pointer]:
        if self.target is None or self.target.matches(obj, obj["metadata"].get("namespace") or ""):
            for path in self.paths:
                # The API server moves a Secret's texts into its data.
                yield ("data", *path[1:]) if path[:1] == ("stringData",) and is_secret(obj) else path


@dataclass(frozen=True)
class DriftDetection(Keys):
    """Which changes to owned objects are left as they are."""

    ignore: Annotated[tuple[IgnoreRule, ...], list_of(IgnoreRule)] = ()
    """A change there starts no run. A chart's repairs, upgrades and rollbacks leave it."""

    def ignored_in(self, *versions: Obj) -> Fields:
        """Return the ignored fields of one object. A rule applies if it chooses any of these versions."""
        objects = [obj for obj in versions if not is_release_record(obj)]
        return pointers.fields_of(
            path for rule in self.ignore for obj in objects for path in rule.paths_in(obj)
        )
