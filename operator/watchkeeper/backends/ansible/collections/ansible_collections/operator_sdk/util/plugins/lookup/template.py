"""Ansible's own `template` lookup, kept as lenient as in ansible-core 2.18, which ansible-operator ships."""

import re
from pathlib import Path
from typing import Any

from ansible.plugins.loader import lookup_loader
from ansible.plugins.lookup import LookupBase

DOCUMENTATION = """
name: template
short_description: ansible.builtin.template, as it was before ansible-core 2.19
description:
  - A template that prints nothing gives the line ends that close its file, and not None.
  - The switches in a template's header may be quoted.
  - Options are passed on unchanged.
"""

_HEADER = re.compile(r"#jinja2:.*")
_QUOTED_SWITCH = re.compile(r"""\b(trim_blocks|lstrip_blocks|keep_trailing_newline)\s*:\s*(["'])(\w*)\2""")


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: Any = None, **options: Any) -> list[Any]:
        loader = _HeaderMendingLoader(self._loader)
        builtin = lookup_loader.get("ansible.builtin.template", loader=loader, templar=self._templar)
        results = builtin.run(terms, variables, **options)
        return [
            self._closing_line_ends(term, variables) if result is None else result
            for term, result in zip(terms, results, strict=True)
        ]

    def _closing_line_ends(self, term: str, variables: Any) -> str:
        source = Path(self.find_file_in_search_path(variables, "templates", term)).read_bytes()
        return "\n" * (len(source) - len(source.rstrip(b"\n")))


class _HeaderMendingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def get_text_file_contents(self, *args: Any, **kwargs: Any) -> str:
        text = self._loader.get_text_file_contents(*args, **kwargs)
        if not (header := _HEADER.match(text)) or not _QUOTED_SWITCH.search(header[0]):
            return text
        # In 2.18 any text turns a switch on, even "false".
        mended = _QUOTED_SWITCH.sub(lambda found: f"{found[1]}: {bool(found[3])}", header[0])
        return mended + text[header.end() :]
