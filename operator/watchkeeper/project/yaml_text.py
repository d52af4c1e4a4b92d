"""Edits YAML as text, so that the user's comments and layout stay as they are."""

import copy
import re
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any

import yaml

from watchkeeper.kube.yaml.documents import load_documents
from watchkeeper.kube.yaml.writing import dump
from watchkeeper.support.errors import UserError

KeyPath = Sequence[str | int]

_COMMENT = re.compile(r" +#.*")


class Document:
    """One document of a YAML file. Each edit is read back, and refused if it changed anything else."""

    def __init__(self, text: str, source: str, index: int = 0) -> None:
        self.text = text if text.endswith("\n") or not text else text + "\n"
        self._source = source
        self._index = index
        self._documents = load_documents(self.text, source) or [None]

    def get(self, *path: str | int) -> Any:
        return _at(self._documents[self._index], path)

    def items(self, *path: str | int) -> list[Any]:
        """Return a list, which may be missing."""
        present = self.get(*path) or []
        if not isinstance(present, list):
            raise UserError(f"{self._source}: {'.'.join(map(str, path)) or 'the file'} must be a list")
        return present

    def put(self, path: KeyPath, value: Any) -> None:
        if self.get(*path) != value:
            expected = self._with(path, value)
            self._accept(self._replaced(path, expected), expected)

    def update(self, path: KeyPath, value: Any) -> None:
        """Like `put`, but the comments inside the value stay, since only its changed parts are written."""
        if self.get(*path) != value and self._has_comment(path):
            with suppress(UserError):  # Where a part can't be edited alone, the whole is written again.
                self._update_parts(path, self.get(*path), value)
        self.put(path, value)

    def _update_parts(self, path: KeyPath, present: Any, value: Any) -> None:
        if isinstance(present, dict) and isinstance(value, dict):
            for key in value:
                self.update([*path, key], value[key])
            for key in [key for key in present if key not in value]:
                self.remove([*path, key])
        elif isinstance(present, list) and isinstance(value, list):
            for index, item in enumerate(value[: len(present)]):
                self.update([*path, index], item)
            for index in reversed(range(len(value), len(present))):
                self.remove([*path, index])
            if added := value[len(present) :]:
                self.append(path, added)

    def append(self, path: KeyPath, items: list[Any], *, written: str | None = None) -> None:
        """Add to a list, which may be missing. `written` is the items' text, if they come with comments."""
        present = self.items(*path)
        expected = self._with(path, [*present, *items])
        node, rest, _ = self._descend(path)
        if not rest and isinstance(node, yaml.SequenceNode) and not node.flow_style:
            end = self._end(node.end_mark.index, _indent_of(self.text, node))
            added = textwrap.indent(written or dump(items), " " * _indent_of(self.text, node))
            self._accept(self.text[:end] + added + self.text[end:], expected)
        else:
            whole = (dump(present) if present else "") + (written or dump(items))
            self._accept(self._replaced(path, expected, whole), expected)

    def remove(self, path: KeyPath) -> None:
        """Take a key out of its mapping, or an item out of its list."""
        rest = copy.copy(self.get(*path[:-1]))
        del rest[path[-1]]
        _, unreached, parents = self._descend(path)
        if unreached or not rest:
            self.put(path[:-1], rest)
            return
        parent, position = parents[-1]
        marks = [(each[0] if isinstance(each, tuple) else each).start_mark for each in parent.value]
        mark, following = marks[position], [*marks, parent.end_mark][position + 1]
        text = self.text[: mark.index - mark.column] + self.text[self._end(following.index, mark.column) :]
        self._accept(text, self._with(path[:-1], rest))

    def _has_comment(self, path: KeyPath) -> bool:
        node, unreached, parents = self._descend(path)
        if unreached or not parents or not isinstance(node, yaml.CollectionNode) or node.flow_style:
            return False
        parent, position = parents[-1]
        first = parent.value[position][0] if isinstance(parent, yaml.MappingNode) else node
        return "#" in self.text[first.start_mark.index : node.end_mark.index]

    def _with(self, path: KeyPath, value: Any) -> Any:
        if not path:
            return value
        # Each step is copied alone, so that an alias of it keeps the old value.
        root = parent = copy.copy(self._documents[self._index]) or {}
        try:
            for step in path[:-1]:
                if isinstance(parent, dict) and parent.get(step) is None:
                    parent[step] = {}
                parent[step] = copy.copy(parent[step])
                parent = parent[step]
            parent[path[-1]] = value
        except (LookupError, TypeError):
            raise UserError(
                f"{self._source} has no place for {'.'.join(map(str, path))}; correct it"
            ) from None
        return root

    def _descend(self, path: KeyPath) -> tuple[yaml.Node | None, KeyPath, list[tuple[yaml.Node, int]]]:
        """Follow the path through block collections as far as it goes.

        Return the last node, the steps left, and each node above it with the position of its child.
        """
        roots = list(yaml.compose_all(self.text, yaml.SafeLoader))
        node = roots[self._index] if roots else None
        parents: list[tuple[yaml.Node, int]] = []
        for step in path:
            if not isinstance(node, yaml.CollectionNode) or node.flow_style:
                break
            is_map = isinstance(node, yaml.MappingNode)
            steps = [key.value for key, _ in node.value] if is_map else list(range(len(node.value)))
            if step not in steps:
                break
            position = steps.index(step)
            parents.append((node, position))
            node = node.value[position][1] if is_map else node.value[position]
        return node, path[len(parents) :], parents

    def _replaced(self, path: KeyPath, expected: Any, written: str | None = None) -> str:
        """Return the text with the innermost block that holds the path written again from `expected`."""

        def pair(depth: int, column: int) -> str:
            key, is_whole = path[depth - 1], depth == len(path)
            text = f"{key}:\n{textwrap.indent(written, '  ')}" if written and is_whole else None
            return textwrap.indent(text or dump({key: _at(expected, path[:depth])}), " " * column)

        node, rest, parents = self._descend(path)
        if rest and isinstance(node, yaml.MappingNode) and not node.flow_style:
            column = node.value[0][0].start_mark.column
            end = self._end(node.end_mark.index, column)
            return self.text[:end] + pair(len(parents) + 1, column) + self.text[end:]
        if node is None or not parents:
            return self._root_replaced(node, written if written and not path else dump(expected))
        parent, position = parents[-1]
        if isinstance(parent, yaml.SequenceNode):
            start, column = node.start_mark.index, node.start_mark.column
            item = textwrap.indent(dump(_at(expected, path[: len(parents)])), " " * column).strip(" \n")
            return self.text[:start] + item + self.text[node.end_mark.index :]
        key = parent.value[position][0].start_mark
        following = parent.value[position + 1 :]
        end = self._end(following[0][0].start_mark.index if following else parent.end_mark.index, key.column)
        replacement = pair(len(parents), key.column).lstrip(" ")
        if node.end_mark.line == key.line and (comment := _COMMENT.match(self.text, node.end_mark.index)):
            replacement = replacement.replace("\n", comment[0] + "\n", 1)
        return self.text[: key.index] + replacement + self.text[end:]

    def _root_replaced(self, node: yaml.Node | None, text: str) -> str:
        if node is None:
            return self.text + text
        before, after = self.text[: node.start_mark.index], self.text[node.end_mark.index :]
        line_end = "" if before[-1:] in ("", "\n") else "\n"
        return before + line_end + text + after.lstrip(" ").removeprefix("\n")

    def _end(self, next_token: int, column: int) -> int:
        """Return where a block ends: before the blank lines and comments that lead to the next token."""
        lines = self.text[:next_token].split("\n")[:-1]
        while lines and re.fullmatch(rf"\s*| {{0,{column}}}#(?! END ).*", lines[-1]):
            lines.pop()
        return sum(len(line) + 1 for line in lines)

    def _accept(self, text: str, expected: Any) -> None:
        wanted = [*self._documents[: self._index], expected, *self._documents[self._index + 1 :]]
        try:
            is_right = load_documents(text, self._source) == wanted
        except UserError:
            is_right = False
        if not is_right:
            raise UserError(f"{self._source} can't be edited safely; write out its anchors and aliases")
        self.text, self._documents = text, wanted


def _at(value: Any, path: KeyPath) -> Any:
    try:
        return reduce(getitem, path, value)
    except (LookupError, TypeError):
        return None


def _indent_of(text: str, node: yaml.SequenceNode) -> int:
    """Return the column of a block list's dashes."""
    dash = re.compile(r"-\s").search(text, node.start_mark.index)
    position = dash.start() if dash else node.start_mark.index
    return position - text.rfind("\n", 0, position) - 1


def find_document(text: str, source: str, kind: str, name: str | None = None) -> Document | None:
    """Return the first object of that kind, and of that name if one is given."""
    for index, obj in enumerate(load_documents(text, source)):
        if isinstance(obj, dict) and obj.get("kind") == kind:
            document = Document(text, source, index)
            if name in (None, document.get("metadata", "name")):
                return document
    return None
