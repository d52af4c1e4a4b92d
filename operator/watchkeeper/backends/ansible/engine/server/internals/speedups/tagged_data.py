"""Shortcuts for 2.19 and later, where each value carries tags and each use of one is audited."""

import inspect
import sys
import traceback
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from ansible._internal._datatag._tags import Origin, TrustedAsTemplate
from ansible._internal._templating._engine import TemplateEngine
from ansible.module_utils._internal import _datatag
from ansible.utils import vars as variables

from .plain_data import SCALARS, NotPlain, copy_plain

_INERT_TAGS = frozenset({Origin, TrustedAsTemplate})  # Using a value with these has no effect.
_UNTAGGED = SCALARS | {dict, list}
_Str = _datatag._AnsibleTaggedStr

_template = TemplateEngine.template
_transform = TemplateEngine.transform
_tag_copy = _datatag.AnsibleTagHelper.tag_copy
_to_native = variables.transform_to_native_types


def _is_inert_text(value: Any) -> bool:
    kind = type(value)
    return kind is str or (kind is _Str and _INERT_TAGS.issuperset(value._ansible_tags_mapping))


def template(self: Any, variable: Any, **how: Any) -> Any:
    if type(variable) in SCALARS and type(variable) is not str:
        return variable
    if _is_inert_text(variable) and "{" not in variable and not variable.startswith("#"):
        options = how.get("options")
        if options is None or options.overrides is type(options.overrides).DEFAULT:
            return variable
    return _template(self, variable, **how)


def transform(self: Any, variable: Any) -> Any:
    try:
        return copy_plain(variable)
    except (NotPlain, RecursionError):
        pass
    return _transform(self, variable)


def _stack() -> Iterator[inspect.FrameInfo]:
    """Like `inspect.stack`, but without the lines of source."""
    frames = traceback.walk_stack(sys._getframe(1))
    return (
        inspect.FrameInfo(f, f.f_code.co_filename, line, f.f_code.co_name, None, None) for f, line in frames
    )


INSPECT = SimpleNamespace(stack=_stack)


@staticmethod  # type: ignore[misc]
def tag_copy(src: Any, value: Any, *, value_type: Any = None) -> Any:
    if type(src) in _UNTAGGED:
        return value if value_type is None else value_type(value)
    return _tag_copy(src, value, value_type=value_type)


def to_native(value: Any, redact: bool = True) -> Any:
    kind = type(value)
    if kind is dict and all(type(key) is str for key in value):
        return {
            key: item if type(item) in SCALARS else to_native(item, redact) for key, item in value.items()
        }
    if kind is list:
        return [item if type(item) in SCALARS else to_native(item, redact) for item in value]
    return value if kind in SCALARS else _to_native(value, redact)
