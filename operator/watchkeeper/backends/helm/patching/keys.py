"""The keys of one patch."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from pydantic import WithJsonSchema

from watchkeeper.kube.objects import GVK, Obj
from watchkeeper.kube.patches import pointers
from watchkeeper.kube.yaml.documents import load_documents
from watchkeeper.project.watches.document import ListNode, Scalar
from watchkeeper.project.watches.keys import Keys, Location, list_of, read_by
from watchkeeper.project.watches.problems import either, quote
from watchkeeper.project.watches.section import Section
from watchkeeper.project.watches.targets import OptionalTarget, Target
from watchkeeper.project.watches.values import to_data, unexpanded
from watchkeeper.support.errors import UserError

# Each operation of a JSON patch, with what it takes besides `path`.
_OPERATIONS = {"add": "value", "remove": "path", "replace": "value", "move": "from", "copy": "from"}
_OPERATIONS |= {"test": "value"}
_DIRECTIVES = ("delete", "replace", "merge")
_FORMS = "a mapping to merge, or a list of operations such as `{op: remove, path: /spec/replicas}`"


def _read_documents(section: Section, key: str) -> list[str]:
    node = section.node(key)
    if node is None:
        section.problems.error(section.line_of(key), f"{key} is missing; add {_FORMS}")
        return []
    try:
        is_text = isinstance(node, Scalar)
        found = load_documents(node.text, "") if isinstance(node, Scalar) else [to_data(node, unexpanded)]
    except UserError as error:
        section.error(key, re.sub(r"^:(\d+):", r"in line \1 of its text:", str(error).partition("\n")[0]))
        return []
    documents = [each for each in found if each is not None]
    if not documents or not all(each and isinstance(each, dict | list) for each in documents):
        files = "; a patch can't be read from a file" if is_text and documents else ""
        section.error(key, f"must be {_FORMS}{files}")
        return []
    for document in documents:
        for position, problem in _problems(document):
            line = node.items[position].line if isinstance(node, ListNode) else section.line_of(key)
            section.problems.error(line, f"{key}: {problem}")
    return [json.dumps(each) for each in documents]


def _problems(document: Any) -> Iterator[tuple[int, str]]:
    if isinstance(document, dict):
        if not isinstance(document.get("metadata", {}), dict):
            yield 0, "`metadata` must be a mapping"
        if "op" in document and "path" in document:
            yield 0, "a JSON patch is a list; start each operation with `- `"
        for directive in _directives_in(document):
            if directive not in _DIRECTIVES:
                yield 0, f"`$patch` can't be {quote(str(directive))}; use {either(_DIRECTIVES)}"
        return
    for position, operation in enumerate(document):
        if problem := _operation_problem(operation):
            yield position, f"operation {position + 1} {problem}"


def _operation_problem(operation: Any) -> str | None:
    if not isinstance(operation, dict) or str(operation.get("op")) not in _OPERATIONS:
        return f"needs an `op`; use {either(list(_OPERATIONS))}"
    for key in ("path", _OPERATIONS[operation["op"]]):
        if key not in operation:
            return f"has no `{key}`; add it"
        try:
            if key != "value":
                pointers.parse(str(operation[key]))
        except ValueError as error:
            return f"has the `{key}` {quote(str(operation[key]))}, which is not a JSON pointer; {error}"
    return None


def _directives_in(value: Any) -> Iterator[Any]:
    if isinstance(value, dict) and "$patch" in value:
        yield value["$patch"]
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _directives_in(item)


@dataclass(frozen=True)
class Patch(Keys):
    """A change to some of the objects that the chart renders."""

    # Each document is kept as JSON, so that no use of it can change it.
    patch: Annotated[
        tuple[str, ...], read_by(_read_documents), WithJsonSchema({"type": ["object", "array", "string"]})
    ]
    """A strategic merge patch or a JSON patch, as YAML or as a block of text. It is not a template."""
    target: OptionalTarget = None
    """Which objects. The default is the one that a strategic merge patch names."""
    location: Location = field(default="", compare=False)

    def checked(self, section: Section) -> Self:
        documents = [json.loads(text) for text in self.patch]
        if "target" in section:
            if len(documents) > 1:
                section.error("patch", "has several documents and one `target`; make each a patch of its own")
        elif any(isinstance(each, list) for each in documents):
            section.error("patch", "a JSON patch needs a `target`; add one, as in `target: {kind: Service}`")
        elif not all(map(_names_an_object, documents)):
            section.error("patch", "names no object; add a `target`, or give it `kind` and `metadata.name`")
        return self

    def parts(self) -> Iterator[tuple[Target, str]]:
        """Yield each document with its target."""
        for text in self.patch:
            yield self.target or _own_target(json.loads(text)), text


def _names_an_object(document: Obj) -> bool:
    metadata = document.get("metadata")
    return bool(document.get("kind") and isinstance(metadata, dict) and metadata.get("name"))


def _own_target(document: Obj) -> Target:
    def exactly(text: object) -> str | None:
        return re.escape(str(text)) if text else None

    gvk, metadata = GVK.parse(str(document.get("apiVersion") or ""), document["kind"]), document["metadata"]
    group = (exactly(gvk.group) or "^$") if gvk.version else None
    return Target(group, *map(exactly, (gvk.version, gvk.kind, metadata["name"], metadata.get("namespace"))))


Patches = Annotated[tuple[Patch, ...], list_of(Patch)]
