"""Turns objects into Helm templates in which only the marked places are anything but text."""

import json
import re
import secrets
from dataclasses import dataclass
from typing import Any

from watchkeeper.kube.objects import Obj
from watchkeeper.kube.yaml.writing import dump

# The manifests are loaded for this namespace, and each mention of it becomes the release's.
OWN_NAMESPACE = f"release-{secrets.token_hex(8)}"
_RELEASE_NAMESPACE = "$.Release.Namespace"
_ERASED_BY_HELM = "<no value>"


@dataclass(frozen=True)
class Value:
    """A pipeline that prints YAML on one line."""

    pipeline: str


@dataclass(frozen=True)
class Block:
    """A pipeline that gives a map or a list. It can only be the value of a key."""

    pipeline: str


@dataclass(frozen=True)
class When:
    """An item of a list that is there only if the condition holds. It can't hold a Block."""

    condition: str
    item: Any


def documents(*objects: Obj) -> str:
    return "".join(f"---\n{_Renderer().text(obj)}" for obj in objects)


def action(opening: str, body: str, otherwise: str = "") -> str:
    """Put template text inside an `if` or a `range`."""
    rest = "{{- else }}\n" + otherwise if otherwise else ""
    return f"{{{{- {opening} }}}}\n{body}{rest}{{{{- end }}}}\n"


def literal(text: str) -> str:
    """Return the text as a string of Go's template language."""
    return json.dumps(text, ensure_ascii=False)


class _Renderer:
    """Writes a word in the place of each marked value, and swaps them once the rest has been escaped."""

    def __init__(self) -> None:
        self._stem = f"mark{secrets.token_hex(8)}x"
        self._marked: list[Value | Block | When] = []

    def text(self, value: Any) -> str:
        escaped = dump(self._plain(value)).replace("{{", '{{ "{{" }}')
        return re.sub(rf"(?m)^.*{self._stem}.*\n", lambda line: self._line(line[0]), escaped)

    def _plain(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._plain(key): self._plain(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._plain(item) for item in value]
        if isinstance(value, str) and (OWN_NAMESPACE in value or _ERASED_BY_HELM in value):
            value = _computed(value)
        if isinstance(value, Value | Block | When):
            self._marked.append(value)
            return f"{self._stem}{len(self._marked) - 1}"
        return value

    def _line(self, line: str) -> str:
        before, _, after = line.rpartition(self._stem)
        if not before:
            return line
        index = re.split(r"\D", after)[0]
        indent = len(before) - len(before.lstrip(" -"))
        match self._marked[int(index)]:
            case Block(pipeline):
                action_text = f"{{{{- toYaml {pipeline} | nindent {indent + 2} }}}}"
                return self._line(f"{before.rstrip()}\n") + f"{' ' * (indent + 2)}{action_text}\n"
            case When(condition, item):
                lines = _Renderer().text([item]).splitlines(keepends=True)
                return action(f"if {condition}", "".join(" " * (indent - 2) + each for each in lines))
            case Value(pipeline):
                return self._line(f"{before}{{{{ {pipeline} }}}}{after.removeprefix(index)}")


def _computed(text: str) -> Value:
    if text == OWN_NAMESPACE:
        return Value(f"{_RELEASE_NAMESPACE} | quote")
    parts = f" {_RELEASE_NAMESPACE} ".join(map(literal, text.split(OWN_NAMESPACE)))
    return Value(f"print {parts} | toJson")  # This escapes `<`, so Helm finds nothing to erase.
