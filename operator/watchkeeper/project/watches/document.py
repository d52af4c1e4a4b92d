"""Reads a YAML file into a tree that remembers lines and leaves every scalar as it was written."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml

from watchkeeper.kube.yaml.rules import NO_BREAK_SPACE, NULLS, PARSER, TYPED_TAGS, causes, has_misplaced_space
from watchkeeper.project.watches.problems import Problems, quote
from watchkeeper.support.errors import UserError

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 64
# These two count an alias as a copy of what it names.
MAX_VALUES = 100_000
MAX_CHARACTERS = 8 * MAX_BYTES

_MAKE_SMALLER = "move large values into the role, chart or handler"
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep; {_MAKE_SMALLER}"

# Variables are expanded after parsing, so the braces of `${NAME}` are hidden from the parser,
# which would refuse them inside `{...}` and `[...]`.
_BRACED_VARIABLE = re.compile(r"\$\{(\w+)\}")
_OPEN, _CLOSE = "\ue000", "\ue001"
_HIDDEN_VARIABLE = re.compile(rf"\${_OPEN}(\w+){_CLOSE}")


@dataclass(frozen=True)
class Scalar:
    line: int
    text: str
    plain: bool  # Not quoted, so it may stand for null, a boolean or a number.


@dataclass(frozen=True)
class ListNode:
    line: int
    items: tuple["Node", ...]


@dataclass(frozen=True)
class MapNode:
    line: int
    pairs: tuple[tuple[Scalar, "Node"], ...]  # No key twice.
    merged: int = 0  # How many of the pairs, from the first, came through `<<`.


Node = Scalar | ListNode | MapNode


def is_null(node: Node) -> bool:
    return isinstance(node, Scalar) and node.plain and node.text in NULLS


def read_text(path: Path, problems: Problems) -> str:
    return _decode(_read(path), problems)


def read_documents(path: Path, problems: Problems) -> list[Node]:
    text = read_text(path, problems)
    hidden = _BRACED_VARIABLE.sub(rf"${_OPEN}\1{_CLOSE}", text)
    try:
        return _Builder(yaml.parse(hidden, PARSER), problems).documents()
    except yaml.MarkedYAMLError as error:
        for line, cause in causes(error, text.split("\n")):
            # The scanner looks ahead, and may meet its own limit first.
            problems.error(line, _TOO_DEEP if "nesting depth" in cause else cause)
        raise problems.report() from None


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise UserError(
            f"{path} does not exist; run this in the project's folder, name the file with --watches-file, "
            "or start a project with `operator new`"
        ) from None
    except OSError as error:
        raise UserError(f"{path} can't be read: {error.strerror}; give a readable YAML file") from None
    if len(data) > MAX_BYTES:
        raise UserError(f"{path} is larger than 1 MiB; {_MAKE_SMALLER}")
    return data


def _decode(data: bytes, problems: Problems) -> str:
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        byte = f"0x{data[error.start]:02x}"
        problems.stop(line, f"byte {byte} is not {encoding.upper()}; save the file as UTF-8")
    # Files that were joined together keep a byte order mark at the start of each part.
    text = re.sub(r"(?m)^\ufeff+", "", re.sub(r"\r+\n?", "\n", text))
    if control := yaml.reader.Reader.NON_PRINTABLE.search(text):
        line = text.count("\n", 0, control.start()) + 1
        problems.stop(
            line, f"control character U+{ord(control[0]):04X}; remove it and save the file as UTF-8"
        )
    return text


@dataclass(frozen=True)
class _Anchored:
    node: Node
    values: int
    characters: int
    height: int


class _Builder:
    """Builds from the parser's events, so that a limit stops the work as soon as it is passed."""

    def __init__(self, events: Iterator[yaml.Event], problems: Problems) -> None:
        self._events = events
        self._problems = problems
        self._anchors: dict[str, _Anchored] = {}
        self._values = 0
        self._characters = 0

    def documents(self) -> list[Node]:
        return [self._node(event, 0)[0] for event in self._events if isinstance(event, yaml.NodeEvent)]

    def _node(self, event: yaml.NodeEvent, depth: int) -> tuple[Node, int]:
        """Return the node that starts at the event, and how many levels it has."""
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event.anchor or "", line, depth)
        values, characters = self._values, self._characters
        node: Node
        if isinstance(event, yaml.ScalarEvent):
            self._count(line, 1, len(event.value), depth)
            if has_misplaced_space(event):
                self._problems.warn(line, NO_BREAK_SPACE)
            plain = event.tag in TYPED_TAGS or (not event.style and event.tag is None)
            node, height = Scalar(line, _HIDDEN_VARIABLE.sub(r"${\1}", event.value), plain), 0
        else:
            self._count(line, 1, 0, depth + 1)
            children, height = self._children(depth + 1)
            is_list = isinstance(event, yaml.SequenceStartEvent)
            node = ListNode(line, tuple(children)) if is_list else self._mapping(line, children)
        if event.anchor:
            size = (self._values - values, self._characters - characters)
            self._anchors[event.anchor] = _Anchored(node, *size, height)
        return node, height

    def _children(self, depth: int) -> tuple[list[Node], int]:
        children, tallest = [], 0
        while isinstance(event := next(self._events), yaml.NodeEvent):
            child, height = self._node(event, depth)
            children.append(child)
            tallest = max(tallest, height)
        return children, tallest + 1

    def _alias(self, name: str, line: int, depth: int) -> tuple[Node, int]:
        if name not in self._anchors:
            self._problems.stop(
                line, f"*{name} names no finished anchor; define &{name} above it, or quote it"
            )
        anchored = self._anchors[name]
        self._count(line, anchored.values, anchored.characters, depth + anchored.height)
        return anchored.node, anchored.height

    def _count(self, line: int, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        if depth > MAX_DEPTH:
            self._problems.stop(line, _TOO_DEEP)
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS // MAX_BYTES} MiB of text"
            self._problems.stop(line, f"more than {limit}, with aliases written out; {_MAKE_SMALLER}")

    def _mapping(self, line: int, children: list[Node]) -> MapNode:
        merged: dict[str, tuple[Scalar, Node]] = {}
        own: dict[str, tuple[Scalar, Node]] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key, Scalar):
                self._problems.error(key.line, "a key must be text; quote a value that starts with `{{`")
            elif key.plain and key.text == "<<":
                merged = self._merged(value) | merged
            else:
                if key.text in own:
                    first = own[key.text][0].line
                    self._problems.warn(key.line, repeated_key(key.text, first))
                own[key.text] = (key, value)
        kept = [pair for name, pair in merged.items() if name not in own]
        return MapNode(line, (*kept, *own.values()), len(kept))

    def _merged(self, value: Node) -> dict[str, tuple[Scalar, Node]]:
        pairs: dict[str, tuple[Scalar, Node]] = {}
        for source in reversed(value.items) if isinstance(value, ListNode) else [value]:
            if isinstance(source, MapNode):
                pairs.update({pair[0].text: pair for pair in source.pairs})
            else:
                self._problems.error(source.line, "`<<` merges mappings; give it an alias such as *defaults")
        return pairs


def repeated_key(key: str, first_line: int) -> str:
    return f"{quote(key)} replaces the one on line {first_line}; remove one, or start a new entry with `- `"
