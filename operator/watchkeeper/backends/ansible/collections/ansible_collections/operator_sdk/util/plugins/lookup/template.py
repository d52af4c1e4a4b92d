"""Ansible's own `template` lookup, with ansible-core 2.18's result for a template that prints nothing.

From 2.19 that result is None, which `indent` and `sha1` can't take and which a `definition` treats
differently. Roles written for ansible-operator, such as AWX's, count on text.
"""

from pathlib import Path
from typing import Any

from ansible.plugins.loader import lookup_loader
from ansible.plugins.lookup import LookupBase

DOCUMENTATION = """
name: template
short_description: ansible.builtin.template, but a template that prints nothing gives text
description: Such a template gives the line ends that close its file. Options are passed on unchanged.
"""


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: Any = None, **options: Any) -> list[Any]:
        builtin = lookup_loader.get("ansible.builtin.template", loader=self._loader, templar=self._templar)
        results = builtin.run(terms, variables, **options)
        return [
            self._closing_line_ends(term, variables) if result is None else result
            for term, result in zip(terms, results, strict=True)
        ]

    def _closing_line_ends(self, term: str, variables: Any) -> str:
        source = Path(self.find_file_in_search_path(variables, "templates", term)).read_bytes()
        return "\n" * (len(source) - len(source.rstrip(b"\n")))
