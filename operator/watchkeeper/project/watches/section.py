"""Typed access to one mapping. A bad value is recorded and the default given, so that reading goes on."""

import re
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from watchkeeper.kube.yaml.rules import BOOLEANS
from watchkeeper.project.watches.document import ListNode, MapNode, Node, Scalar, is_null, repeated_key
from watchkeeper.project.watches.problems import Problems, quote
from watchkeeper.project.watches.values import Expand, to_data
from watchkeeper.support.durations import parse_duration
from watchkeeper.support.errors import correction

T = TypeVar("T")

_LONGEST_DURATION = 40


class Section:
    """Keys match in any letter case. A key whose value is null counts as absent."""

    def __init__(self, node: MapNode, known: Collection[str], problems: Problems, expand: Expand) -> None:
        self.line = node.line
        self.problems = problems
        self.expand = expand
        self.usable = True  # Once an error makes this False, the mapping is left out of its list.
        self._pairs: dict[str, tuple[Scalar, Node]] = {}
        spellings = {name.lower(): name for name in known}
        written: set[str] = set()
        for position, (key, value) in enumerate(node.pairs):
            name = spellings.get(key.text.lower())
            if name is None:
                self._warn_unknown(key, known)
                continue
            if name in written:
                problems.warn(key.line, repeated_key(key.text, self.line_of(name)))
            if position >= node.merged:
                written.add(name)
            self._pairs[name] = (key, value)

    def __contains__(self, key: str) -> bool:
        return key in self._pairs and not is_null(self._pairs[key][1])

    @property
    def written(self) -> list[str]:
        """The known keys that are there, even with no value."""
        return list(self._pairs)

    @property
    def location(self) -> str:
        return self.problems.location(self.line)

    def line_of(self, key: str) -> int:
        return self._pairs[key][0].line if key in self._pairs else self.line

    def error(self, key: str, message: str) -> None:
        self.problems.error(self.line_of(key), f"{key}: {message}")

    def warn(self, key: str, message: str) -> None:
        self.problems.warn(self.line_of(key), message)

    def ignore(self, keys: Collection[str], reason: str) -> None:
        for key in keys:
            if key in self:
                self.warn(key, f"{key} is ignored: {reason}; remove it")
                del self._pairs[key]

    def node(self, key: str) -> Node | None:
        return self._pairs[key][1] if key in self else None

    def verbatim(self, key: str) -> str | None:
        node = self._get(key, Scalar, "a single value (quote it if it starts with `{` or `[`)")
        return self.expand(node.text) if node else None

    def text(self, key: str) -> str | None:
        """Return the value without the space around it, or None if it is absent or empty."""
        return (self.verbatim(key) or "").strip() or None

    def required(self, key: str, example: str) -> str:
        value = self.text(key)
        if value is None and (key not in self or isinstance(self._pairs[key][1], Scalar)):
            self.problems.error(self.line_of(key), f"{key} is missing; add it, as in `{key}: {example}`")
        return value or ""

    def choice(self, key: str, options: Mapping[str, T], shown: str | None = None) -> T | None:
        value = self.text(key)
        if value is None:
            return None
        for name, result in options.items():
            if name.lower() == value.lower():
                return result
        self.error(key, f"{quote(value)} is not allowed; use {shown or 'one of ' + ', '.join(options)}")
        return None

    def boolean(self, key: str, default: T) -> bool | T:
        value = self.choice(key, BOOLEANS, "true or false")
        return default if value is None else value

    def integer(self, key: str, low: int, high: int) -> int | None:
        value = self.text(key)
        if value is None:
            return None
        if re.fullmatch(r"\+?[0-9]{1,18}(\.0+)?", value) and low <= int(float(value)) <= high:
            return int(float(value))
        self.error(key, f"{quote(value)} is not allowed; give a whole number from {low} to {high:,}")
        return None

    def duration(self, key: str) -> float | None:
        """Return seconds, or None if the value is absent or zero."""
        value = self.text(key)
        if value and len(value) > _LONGEST_DURATION:
            value = value[:_LONGEST_DURATION] + "..."  # Refused below, without being quoted whole.
        try:
            return (parse_duration(value) or None) if value else None
        except ValueError as error:
            self.error(key, str(error))
            return None

    def data(self, key: str) -> dict[str, Any]:
        node = self._get(key, MapNode, "a mapping of `name: value` lines")
        data: dict[str, Any] = to_data(node, self.expand) if node else {}
        return data

    def text_map(self, key: str, expand: Expand | None = None) -> dict[str, str]:
        """Return a mapping whose values are taken as written, so `false` and `1.10` are text."""
        node = self._get(key, MapNode, "a mapping of `name: value` lines")
        result = {}
        for name, value in node.pairs if node else ():
            if isinstance(value, Scalar):
                result[self.expand(name.text)] = "" if is_null(value) else (expand or self.expand)(value.text)
            else:
                fix = "quote it, and write a nested key as `a.b: value`"
                self.problems.error(name.line, f"{key}: {quote(name.text)} must have a single value; {fix}")
        return result

    def texts(self, key: str) -> list[str]:
        items = self._items(key, "a list, such as [a, b]")
        if not all(isinstance(item, Scalar) for item in items):
            self.error(key, "must be a list of single values, such as [a, b]")
        return [self.expand(item.text) for item in items if isinstance(item, Scalar)]

    def section(self, key: str, known: Collection[str]) -> "Section | None":
        node = self._get(key, MapNode, f"a mapping with keys among {', '.join(known)}")
        return Section(node, known, self.problems, self.expand) if node else None

    def sections(self, key: str, known: Collection[str]) -> list["Section"]:
        found = []
        for item in self._items(key, "a list; start each item with `- `"):
            if isinstance(item, MapNode):
                found.append(Section(item, known, self.problems, self.expand))
            elif not is_null(item):
                self.problems.error(item.line, f"{key}: an item must have keys among {', '.join(known)}")
        return found

    def is_empty(self, key: str) -> bool:
        node = self.node(key)
        return node is None or (isinstance(node, ListNode) and all(map(is_null, node.items)))

    def _items(self, key: str, wanted: str) -> tuple[Node, ...]:
        node = self._get(key, ListNode, wanted)
        return node.items if node else ()

    def _get(self, key: str, shape: type[T], wanted: str) -> T | None:
        if key not in self:
            return None
        node = self._pairs[key][1]
        if isinstance(node, shape):
            return node
        self.error(key, f"must be {wanted}")
        return None

    def _warn_unknown(self, key: Scalar, known: Collection[str]) -> None:
        fix = (
            correction(key.text, () if self.problems.crowded else known)
            or "remove it, or check its indentation"
        )
        self.problems.warn(key.line, f"unknown key {quote(key.text)}; {fix}")
