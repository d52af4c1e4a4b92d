"""Makes `k8s: {template: ...}` of kubernetes.core before 5.3 work on ansible-core 2.19.

From 2.19 only text that is marked as trusted is rendered. Those releases don't mark the file that they read,
so its Jinja would reach the cluster as text.
"""

from functools import partial
from types import SimpleNamespace
from typing import Any

from ansible import template as templating

from ..compat import HAS_DATA_TAGS, Function

_SYNTAX = (
    *(f"{part}_{end}_string" for part in ("block", "variable") for end in ("start", "end")),
    *("newline_sequence", "trim_blocks", "lstrip_blocks"),
)


def fix(original: Function, *args: Any, **kwargs: Any) -> Any:
    handler, found = original(*args, **kwargs)
    is_k8s = hasattr(handler, "load_template") and hasattr(handler, "get_template_data")
    if HAS_DATA_TAGS and is_k8s and not handler.load_template.__globals__.get("trust_as_template"):
        handler.load_template = partial(_load_template, handler, handler.load_template)
    return handler, found


def _load_template(handler: Any, load: Function, *args: Any) -> Any:
    templar = handler._templar
    handler._templar = _OldTemplar(templar)
    try:
        return load(*args)
    finally:
        handler._templar = templar


class _OldTemplar:
    """As much of 2.18's Templar as `load_template` uses."""

    def __init__(self, templar: Any) -> None:
        self._templar = templar
        self.available_variables = templar.available_variables
        self.environment = SimpleNamespace(**dict.fromkeys(_SYNTAX))

    def do_template(self, text: str, **options: Any) -> Any:
        syntax = {name: value for name, value in vars(self.environment).items() if value is not None}
        templar = self._templar.copy_with_new_env(available_variables=self.available_variables)
        return templar.template(templating.trust_as_template(text), overrides=syntax, **options)
