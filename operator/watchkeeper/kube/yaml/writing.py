"""Writes YAML that both Kubernetes and PyYAML read back as the same data."""

import re
from typing import Any

import yaml

from watchkeeper.kube.yaml.rules import scalar_value

# JSON allows these characters in a string. YAML refuses them, or takes them for line breaks.
_UNSAFE_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        # PyYAML would leave `y` and `1e3` bare. A bare no-break space is read as a typing error.
        is_misread = scalar_value(text) != text or "\u00a0" in text
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if is_misread else None)


class _FileDumper(_Dumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_lines(self, text: str) -> yaml.ScalarNode:
        node = self.represent_text(text)
        node.style = "|" if "\n" in text else node.style
        return node

    def represent_object(self, data: dict[str, Any]) -> yaml.Node:
        node = self.represent_dict(data)
        if "verbs" in data or "operations" in data:  # A rule reads best with each of its lists on one line.
            for _, value in node.value:
                if isinstance(value, yaml.SequenceNode):
                    value.flow_style = True
        return node


_Dumper.add_representer(str, _Dumper.represent_text)
_FileDumper.add_representer(str, _FileDumper.represent_lines)
_FileDumper.add_representer(dict, _FileDumper.represent_object)


def dump(*documents: Any) -> str:
    """Return the documents laid out as in a project's files."""
    return yaml.dump_all(documents, Dumper=_FileDumper, sort_keys=False, allow_unicode=True, width=120)


def dump_plain(*documents: Any, allow_unicode: bool = False, explicit_start: bool = False) -> str:
    """Return the documents with lists not indented, as kubectl prints them."""
    return yaml.dump_all(
        documents, Dumper=_Dumper, sort_keys=False, allow_unicode=allow_unicode, explicit_start=explicit_start
    )


def scalar(text: str) -> str:
    """Return the text as a YAML value on one line, quoted if it must be."""
    return dump([text])[2:].strip()


def json_as_yaml(text: str) -> str:
    """Escape JSON text so that it means the same to a YAML parser, such as Helm's."""
    return _UNSAFE_IN_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
