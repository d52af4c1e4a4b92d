"""Reads YAML as sigs.k8s.io/yaml does, and so as kubectl, Helm and the API server do."""

import base64
import math
import re
from collections.abc import Iterator
from typing import Any, cast

import yaml

PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
BOOLEANS = dict.fromkeys(("true", "yes", "y", "on"), True) | dict.fromkeys(("false", "no", "n", "off"), False)
NULLS = frozenset({"", "~", "null", "Null", "NULL"})
TYPED_TAGS = frozenset(f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float"))
NO_BREAK_SPACE = "a no-break space (U+00A0), as web pages have; replace it with a plain space"

_MAX_DEPTH = 500
_MAX_ALIASED_VALUES = 1_000_000
_WORDS = dict.fromkeys(NULLS) | {
    spelling: value for word, value in BOOLEANS.items() for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(0x[0-9a-f]{1,16}|0o[0-7]{1,22}|0b[01]{1,64}|[1-9][0-9]{0,19})", re.IGNORECASE)
_OLD_OCTAL = re.compile(r"[-+]?0[0-7]{0,22}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NUMBER_START = re.compile(r"[-+0-9]|\.[0-9]")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_TAB_INDENT = re.compile(r"[ -]*\t")
_MISPLACED_SPACE = re.compile(r"-?\u00a0|[\w./-]+:\u00a0|\S+\u00a0+$")


class Unreadable(yaml.MarkedYAMLError):
    """Valid YAML that Kubernetes can't use. `problem` gives both the cause and the fix."""

    def __init__(self, event: yaml.Event, problem: str) -> None:
        super().__init__(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]


def scalar_value(text: str) -> Any:
    """Return what an unquoted scalar means. Dates and `22:22` are text, `y` is true, `1e3` is a number."""
    if text in _WORDS:
        return _WORDS[text]
    if not _NUMBER_START.match(text):
        return text
    digits = text.replace("_", "")
    if _OLD_OCTAL.fullmatch(digits) or _INTEGER.fullmatch(digits):
        number = int(digits, 8 if _OLD_OCTAL.fullmatch(digits) else 0)
        return number if -(2**63) <= number < 2**64 else float(number)
    if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)):
        return float(digits)
    return text


def documents(content: str | bytes, *, typed_by_hand: bool = False) -> Iterator[Any]:
    """Yield each document as data that JSON can hold. Raises YAMLError.

    In what is `typed_by_hand`, a no-break space that changes the meaning is an error too.
    """
    events = yaml.parse(content, PARSER)
    for event in events:
        if isinstance(event, yaml.NodeEvent):
            yield _Builder(events, typed_by_hand).value(event, 0)


def has_misplaced_space(event: yaml.Event) -> bool:
    """Tell whether this is unquoted text with a no-break space where YAML's own syntax has a space."""
    text = event.value if isinstance(event, yaml.ScalarEvent) and not event.style else ""
    return bool(_MISPLACED_SPACE.match(text))


def causes(error: yaml.MarkedYAMLError, lines: list[str]) -> list[tuple[int, str]]:
    """Return the lines that are to blame for an error, each with the cause and the fix."""
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    if isinstance(error, Unreadable):
        return [(line, str(error.problem))]
    line = min(line, len(lines))
    if _TAB_INDENT.match(lines[line - 1]):
        tabbed = [number for number, text in enumerate(lines[line - 1 :], line) if _TAB_INDENT.match(text)]
        return [(number, "a tab is used to indent; YAML needs spaces") for number in tabbed]
    if pasted := [n for n in (line, line - 1) if n and re.match(r"[^#]*\u00a0", lines[n - 1])]:
        return [(pasted[0], NO_BREAK_SPACE)]
    if lines[line - 1].startswith("```"):
        return [(line, "``` is Markdown, not YAML; remove the line")]
    start = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
    fix = "check the indentation, and quote a value that has `: ` or starts with a symbol"
    return [(line, f"not valid YAML: {error.problem}{start}; {fix}")]


class _Builder:
    """Builds one document. PyYAML's own composer refuses an anchor that is defined again, and Go does not."""

    def __init__(self, events: Iterator[yaml.Event], typed_by_hand: bool) -> None:
        self._events = events
        self._typed_by_hand = typed_by_hand
        self._anchors: dict[str | None, tuple[Any, int]] = {}  # Each with the number of values in it.
        self._written = self._aliased = 0

    def value(self, event: yaml.NodeEvent, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if depth > _MAX_DEPTH:
            raise Unreadable(event, f"nested more than {_MAX_DEPTH} levels deep; flatten it")
        before = self._written + self._aliased
        self._written += 1
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while isinstance(item := next(self._events), yaml.NodeEvent):
                value.append(self.value(item, depth + 1))
        else:
            value = {}
            while isinstance(key := next(self._events), yaml.NodeEvent):
                name = self.value(key, depth + 1)
                _set(value, key, name, self.value(cast(yaml.NodeEvent, next(self._events)), depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = value, self._written + self._aliased - before
        return value

    def _alias(self, event: yaml.AliasEvent) -> Any:
        if (name := event.anchor) not in self._anchors:
            raise Unreadable(event, f"*{name} names no finished anchor; define &{name} above it, or quote it")
        value, size = self._anchors[name]
        self._aliased += size
        if self._aliased > _MAX_ALIASED_VALUES:
            raise Unreadable(event, f"aliases stand for more than {_MAX_ALIASED_VALUES:,} values; use fewer")
        return value

    def _scalar(self, event: yaml.ScalarEvent) -> Any:
        text = event.value
        if event.tag == "tag:yaml.org,2002:binary":
            try:
                return base64.b64decode(text).decode(errors="replace")
            except ValueError:
                raise Unreadable(event, "the !!binary value is not base64; encode it again") from None
        if event.tag not in TYPED_TAGS and (event.style or event.tag):
            return text
        if self._typed_by_hand and has_misplaced_space(event):
            raise Unreadable(event, NO_BREAK_SPACE)
        if text.startswith((".", "+.", "-.")) and _NOT_FINITE.fullmatch(text):
            raise Unreadable(event, f"JSON has no number {text}; quote it")
        value = scalar_value(text)
        # Go writes 1.0 and 1e3 as whole numbers, so a field of integers takes them.
        return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**63 else value


def _set(mapping: dict[str, Any], key: yaml.NodeEvent, name: Any, value: Any) -> None:
    if name == "<<" and isinstance(key, yaml.ScalarEvent) and not key.style:
        # Unlike the YAML standard, Go lets a merge replace the keys above it.
        for source in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                raise Unreadable(key, "`<<` merges mappings; give it an alias such as *defaults")
            mapping.update(source)
    elif isinstance(name, str):
        mapping[name] = value
    elif isinstance(name, int | float):
        mapping[str(name).lower()] = value
    else:
        raise Unreadable(key, "a key must be text; quote `null`, or a value that starts with `{{`")
